/**
 * A turn takes steering messages until its worker says that the harness is done, and that is only accepted once the
 * model has had them all. So a message that is accepted is delivered, unless the turn fails or is cancelled first.
 */
import type { Refusal } from "../../schemas/errors.js";
import { limits } from "../../schemas/limits.js";
import type { SessionFact } from "../../schemas/session-events.js";
import type { Steering } from "../../schemas/steering.js";
import { findTurn, type Session, type Turn, type TurnStatus } from "./state.js";

export interface SteerCommand {
  readonly type: "steer";
  readonly run_id: string;
  readonly steering: Omit<Steering, "number">;
}

const LISTENING: ReadonlySet<TurnStatus> = new Set(["queued", "starting", "running", "paused"]);

export const TURN_ENDED: Refusal = {
  code: "turn_ended",
  message: "The turn has ended, so the message was not delivered. Send it as the next turn.",
};

export const ID_REUSED: Refusal = {
  code: "run_conflict",
  message: "This id or Idempotency-Key was used for another message. Use a new one.",
};

export function decideSteering(session: Session, { run_id, steering }: SteerCommand): SessionFact[] | Refusal {
  const turn = findTurn(session, run_id);
  if (!turn) return TURN_ENDED;
  const earlier = turn.steering ?? [];
  const repeated = earlier.find(({ id }) => id !== null && id === steering.id);
  if (repeated) return repeated.message === steering.message ? [] : ID_REUSED;
  if (!hasModel(turn))
    return { code: "invalid_request", message: "Only the turn of a Claude or Codex agent or team can be steered." };
  if (!LISTENING.has(turn.status) || turn.cancel || turn.refuses_steering) return TURN_ENDED;
  const bytes = [...earlier, steering].reduce((sum, { message }) => sum + Buffer.byteLength(message), 0);
  if (earlier.length >= limits.steeringMessages || bytes > limits.steeringTotalBytes) {
    const most = `${limits.steeringMessages} steering messages, of ${limits.steeringTotalBytes} bytes in all`;
    return { code: "request_too_large", message: `A turn takes ${most}. Send this one as the next turn.` };
  }
  const steered: SessionFact = { type: "turn.steered", run_id, steering: { ...steering, number: earlier.length + 1 } };
  if (!steering.interrupt || !turn.pause) return [steered];
  // The present command is the one that waits for its approval.
  const answers = turn.pause.tools.map(({ tool_call_id }) => ({ tool_call_id, confirmed: false }));
  const continuation = { id: null, answers, answered_by: steering.author };
  return [steered, { type: "turn.continued", run_id, continuation }];
}

/** Until a turn is leased its harness is not known. If that is a script, the run's stream says that nothing was delivered. */
function hasModel({ cause, component, attempt }: Turn): boolean {
  return cause === "turn" && component.type !== "workflow" && (!attempt || attempt.terms.on_interruption !== undefined);
}
