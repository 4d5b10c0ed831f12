/** What a step back of the database's clock means for a turn: it waits no longer, and is given no longer, than it was to. */
import type { SessionFact } from "../../schemas/session-events.js";
import { activeLease, findTurn, type Session } from "./state.js";

/** What was timed within `recent_ms` before now was timed by the new clock, and stays as it is. */
export type ClockCommand = { type: "retime"; run_id: string; step_ms: number; recent_ms: number };

export function decideClock(
  session: Session,
  { run_id, step_ms, recent_ms }: ClockCommand,
  now: number,
): SessionFact[] {
  const turn = findTurn(session, run_id);
  if (!turn) return [];
  const timedAt = turn.timed_at ?? turn.since;
  const facts: SessionFact[] = [];
  // A worker keeps a leased turn's deadline on its own clock. Ours is only its backstop, and must never come early.
  const isOld = timedAt > now || timedAt < now - recent_ms;
  // One that would have been overdue before the step was timed between two steps, which have been seen as one.
  const fitsStep = (turn.deadline_at ?? 0) - step_ms >= now - recent_ms;
  const back_ms = Math.max(timedAt - now, isOld && fitsStep && !activeLease(turn) ? step_ms : 0);
  if (turn.deadline_at !== null && back_ms > 0) facts.push({ type: "turn.retimed", run_id, back_ms });
  const { ready_at, provider } = turn;
  if (ready_at !== null && ready_at > now) facts.push({ type: "turn.readied", run_id, provider, ready_at: now });
  return facts;
}
