/**
 * Records that an attempt's harness may run, in one transaction with the run's event that says so. That record is
 * what tells a free retry from a second run.
 */
import type { AttemptStart, StartReply } from "../../schemas/internal.js";
import { callLine } from "../../shared/session/going-on.js";
import type { LockedSession } from "../../shared/session/ledger.js";
import { findTurn, holdsLease, leaseStanding } from "../../shared/session/state.js";
import { type CommitterParts, type Outgoing, publishRunEvents } from "./parts.js";
import { RunStream } from "./run-stream.js";
import type { EndingRows } from "./tables.js";

interface Recorded {
  readonly calls_since?: string[];
  readonly outgoing?: Outgoing;
}

export async function startAttempt(
  { tables, bus, handOver }: CommitterParts,
  { session_id, run_id, epoch, generation, resumed, model, model_provider }: AttemptStart,
): Promise<StartReply> {
  const record = async (locked: LockedSession, rows: EndingRows): Promise<Recorded> => {
    const events = locked.apply({ type: "start", run_id, epoch, generation, resumed }, run_id);
    const turn = findTurn(locked.session, run_id);
    if (!holdsLease(turn, epoch)) return {};
    // Also for a repeat, whose first answer may have been lost.
    const undone = turn.going_on ? await rows.readUndone(run_id, turn.saved?.event_index ?? null) : undefined;
    const calls_since = undone?.calls.map(callLine);
    if (events.length === 0) return { calls_since };

    const cursor = await rows.readCursor(run_id);
    const stream = new RunStream(session_id, turn, cursor, locked.now);
    stream.showAnswer(findTurn(locked.before, run_id)?.answered);
    if (undone) stream.goOn(undone.from, calls_since ?? []);
    else stream.start({ model, model_provider, attempt: turn.attempts });
    rows.addEvents(stream.events, new Map([[run_id, cursor]]));
    return { calls_since, outgoing: { events: stream.events, encoding: turn.encoding } };
  };
  const { locked, result } = await tables.transact({ session_id, run_id }, record, (rows) => rows.readCursor(run_id));
  if (result.outgoing) publishRunEvents(bus, result.outgoing);
  handOver.afterCommit(locked);
  return { ...leaseStanding(findTurn(locked.session, run_id), epoch), calls_since: result.calls_since };
}
