/** A steering message commits together with the run's event that shows it, and only then is it acknowledged. */
import type { Steered, Steering, SteerRequested } from "../../schemas/steering.js";
import { subjects } from "../../schemas/subjects.js";
import { RefusedError } from "../../shared/base/errors.js";
import { ID_REUSED, TURN_ENDED } from "../../shared/session/decide-steering.js";
import { activeLease, findTurn, runStatus } from "../../shared/session/state.js";
import { TURN_STEERED } from "../../shared/session/steering.js";
import { type CommitterParts, type Outgoing, publishRunEvents } from "./parts.js";
import { RunStream } from "./run-stream.js";

/** Past any event, so that only the run's status is read. */
const BEYOND = 2 ** 31;
/** Well below the time that a caller waits for its reply. */
const HARNESS_WAIT_MS = 3000;

export async function steerTurn(parts: CommitterParts, request: SteerRequested): Promise<Steered> {
  const { tables, bus, handOver } = parts;
  const { session_id, run_id, id = null, message, interrupt, author = null } = request;
  await statusOf(parts, request);
  const { locked, result } = await tables.transact(request, async (locked, rows): Promise<Outgoing | undefined> => {
    const turn = findTurn(locked.session, run_id);
    if (!turn) return undefined;
    const [event] = locked.apply({ type: "steer", run_id, steering: { id, message, interrupt, author } }, id ?? run_id);
    if (event?.type !== "turn.steered") return undefined;
    const cursor = await rows.readCursor(run_id);
    const stream = new RunStream(session_id, turn, cursor, locked.now);
    stream.steer(event.steering);
    rows.addEvents(stream.events, new Map([[run_id, cursor]]));
    return { events: stream.events, encoding: turn.encoding };
  });
  if (result) publishRunEvents(bus, result);
  handOver.afterCommit(locked);

  const turn = findTurn(locked.session, run_id);
  const stored = turn?.steering?.findLast((steering) => steering.id === id);
  if (!turn || !stored) return repeatAfterEnd(parts, request);
  // The reply waits for the harness, so that no model call begun after it lacks the message. Delivery needs no answer.
  const worker = activeLease(turn)?.worker_id;
  const news = { type: "steering.stored", v: 1, session_id, run_id, number: stored.number } as const;
  if (worker) await bus.call(subjects.steeringStored, { worker }, news, HARNESS_WAIT_MS).catch(() => {});
  return { status: runStatus(turn), number: stored.number };
}

async function statusOf({ tables }: CommitterParts, request: SteerRequested): Promise<Steered["status"]> {
  const page = await tables.readReplayPage(request, BEYOND);
  if (!page) throw new RefusedError("run_not_found", `Run ${request.run_id} was not found in this session.`);
  return page.status;
}

/** A caller whose first reply was lost must not be told that it came too late, or it would send the message again. */
async function repeatAfterEnd(parts: CommitterParts, request: SteerRequested): Promise<Steered> {
  const notices = request.id === undefined ? [] : await parts.tables.readNotices(request.run_id);
  const first = notices.find(({ name, details }) => name === TURN_STEERED && (details as Steering).id === request.id);
  const { code, message } = first ? ID_REUSED : TURN_ENDED;
  if (first?.message !== request.message) throw new RefusedError(code, message);
  return { status: await statusOf(parts, request), number: (first.details as Steering).number };
}
