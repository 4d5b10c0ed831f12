/** Ends a turn in one transaction: its recovery point, its run's record and last event, and the freeing of its session. */

import type { Failure } from "../../schemas/errors.js";
import type { CommitterWork } from "../../schemas/internal.js";
import type { InFlight } from "../../shared/base/async.js";
import type { Command } from "../../shared/session/decide.js";
import type { LockedSession } from "../../shared/session/ledger.js";
import { stepResultsOf, transcriptOf } from "../../shared/session/run-record.js";
import { findTurn, type Turn } from "../../shared/session/state.js";
import { steeringOf } from "../../shared/session/steering.js";
import { type CommitterParts, type Outgoing, publishRunEvents } from "./parts.js";
import { answerOf, recordOf, sandboxMetadata, stepMetrics } from "./record.js";
import { RunStream } from "./run-stream.js";
import { endsInSilence, NO_ANSWER } from "./silence.js";
import type { EndingRows } from "./tables.js";

const SET_ASIDE: Failure = {
  code: "internal_error",
  message:
    "The committer ended twice while it recorded this run, so the run was set aside. Its events can still be replayed, " +
    "and any files that it left are its stopped work, which you can keep. Give the committer more memory.",
};

/** Most endings are `plain`, and share transactions. That of a run with many events does not. */
type Manner = "plain" | "careful" | "set aside";

const NEEDS_CARE = Symbol("needs care");

/** `careful` holds the endings that are not plain. They go one at a time, which bounds memory. */
export async function endTurn(parts: CommitterParts, careful: InFlight, work: CommitterWork): Promise<void> {
  const { tables, bus, handOver, log, guard } = parts;
  const end = (manner: Manner) =>
    tables.transact(
      { ...work, alone: manner !== "plain" },
      (session, rows) => decideAndRecord(session, rows, work, manner),
      (rows) =>
        Promise.all([
          work.type === "checkpoint.verified" && rows.isIntact(work.checkpoint),
          rows.readRunSoFar(work.run_id),
        ]),
    );
  const endWithCare = () =>
    guard?.run(work.run_id, (isSetAside) => end(isSetAside ? "set aside" : "careful")) ?? end("careful");
  const first = await end("plain");
  const { locked, result } = first.result === NEEDS_CARE ? await careful.run(1, endWithCare) : first;
  if (result && result !== NEEDS_CARE) publishRunEvents(bus, result);
  handOver.afterCommit(locked);
  const ended = locked.events.find((event) => event.type === "run.ended");
  if (ended)
    log.info(
      { session_id: work.session_id, run_id: work.run_id, status: ended.status, error_type: ended.failure?.code },
      "a run has ended",
    );
}

async function decideAndRecord(
  locked: LockedSession,
  rows: EndingRows,
  work: CommitterWork,
  manner: Manner,
): Promise<Outgoing | typeof NEEDS_CARE | undefined> {
  const turn = findTurn(locked.session, work.run_id);
  if (!turn) return undefined;
  const [command, soFar] = await Promise.all([
    commandFor(rows, turn, work, manner === "set aside" ? SET_ASIDE : undefined),
    rows.readRunSoFar(turn.run_id),
  ]);
  if (manner === "plain" && !soFar.events) return NEEDS_CARE;
  const events = locked.apply(command, work.run_id);
  if (events.length === 0) return undefined;

  const stream = new RunStream(work.session_id, turn, soFar.cursor, locked.now);
  const verified = work.type === "checkpoint.verified" ? work : undefined;
  const said = manner === "set aside" ? [] : (soFar.events ?? (await rows.readStandingEvents(turn.run_id)));
  const transcript = transcriptOf(said);
  let writeEnd: (() => void) | undefined;
  for (const event of events) {
    if (event.type === "recovery_point.appended") rows.addRecoveryPoint(event);
    if (event.type === "turn.paused") stream.pause(event.tools);
    if (event.type !== "step.ended" && event.type !== "run.ended") continue;
    const sandbox = sandboxMetadata(locked, turn, event, verified);
    const isSilent = !event.failure && turn.report?.structured_output === undefined && endsInSilence(said);
    if (isSilent) stream.output(NO_ANSWER);
    if (turn.step && turn.attempt) {
      const metrics = stepMetrics(locked, turn, soFar.usage, said);
      stream.endStep(answerOf(turn, event.failure, transcript), event.failure?.message, sandbox, metrics);
    }
    if (event.type === "step.ended") continue;
    const step_results = stepResultsOf([...said, ...stream.events]);
    const steering = steeringOf(said);
    const warning = isSilent ? NO_ANSWER.message : undefined;
    const record = {
      ...recordOf(locked, turn, event, { ...soFar, transcript, sandbox }),
      step_results,
      steering,
      warning,
    };
    stream.tellUndelivered(steering);
    stream.end({ ...record, reason: event.failure?.message });
    writeEnd = () => rows.endRun(locked, record, event);
  }
  rows.addEvents(stream.events, new Map(writeEnd ? [] : [[turn.run_id, soFar.cursor]]));
  writeEnd?.();
  return { events: stream.events, encoding: turn.encoding };
}

async function commandFor(
  rows: EndingRows,
  turn: Turn,
  work: CommitterWork,
  failure: Failure | undefined,
): Promise<Command> {
  const { run_id } = turn;
  switch (work.type) {
    case "checkpoint.verified":
      return {
        type: "commit",
        run_id,
        epoch: work.epoch,
        checkpoint: work.checkpoint,
        changes: work.changes,
        failure,
        intact: await rows.isIntact(work.checkpoint),
      };
    case "checkpoint.rejected":
      return { type: "reject", run_id, epoch: work.epoch, failure: work.failure };
    case "turn.settle":
      return {
        type: "settle",
        run_id,
        failure,
        intact: !turn.adopt?.checkpoint || (await rows.isIntact(turn.adopt.checkpoint)),
      };
  }
}
