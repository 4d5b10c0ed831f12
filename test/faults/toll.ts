// What the faults cost, which is the measure of the promise that work outlives its machinery.
import type { History } from "./history.js";
import { isMove, runsIn, type View } from "./view.js";

export const MACHINERY = /^(worker|computer|store|checkpoint)_/;
const requeuesSince = (facts, type) =>
  facts.slice(facts.findLastIndex((fact) => fact.type === type) + 1).filter((fact) => fact.type === "turn.requeued");

/** The stated limit that a failed run has met, if any. The fault that ended it is the third, or the sixth. */
function limitMetBy({ facts, record }) {
  if (!MACHINERY.test(record.error_type)) return undefined;
  if (requeuesSince(facts, "turn.saved").filter((fact) => fact.going_on).length >= 2) return "interruptions";
  const falseStarts = requeuesSince(facts, "turn.started").filter((fact) => /^computer_/.test(fact.failure.code));
  return falseStarts.length >= 5 ? "starts" : undefined;
}

/** The runs that the promise covers, and that failed through no fault of their own. */
export function* failuresOfMachinery({ runs }: View, { forgetful }: History) {
  for (const run of runs) {
    const { run_id, record, goes_on, starts, fails, adopts } = run;
    if (record?.status !== "ERROR" || (starts.length > 0 && !goes_on)) continue;
    const isItsOwn = {
      harness_failed: fails,
      native_state_missing: forgetful.has(run_id),
      // Retention may have let go of what a fork or a rewind names.
      checkpoint_damaged: adopts && adopts.save_point === undefined,
    };
    if (!isItsOwn[record.error_type]) yield { record, limit: limitMetBy(run) };
  }
}

/** Counts only, so that those of several histories can be added. */
export function tollOf(history: History, views: View[]) {
  const all = views.flatMap((view) => view.runs);
  const runs = all.filter((run) => run.goes_on && run.steps > 0);
  const failed = views.flatMap((view) => [...failuresOfMachinery(view, history)]);
  const starts = runs.flatMap((run) => run.starts.filter(({ after }) => after));
  const ids = new Set(runs.map((run) => run.run_id));
  const steps = history.executions.filter((mark) => ids.has(runsIn([mark])[0]));
  const steers = all.flatMap(({ record }) => record?.steering ?? []);
  return {
    runs: all.length,
    failed: failed.length,
    failed_after_three_interruptions: failed.filter(({ limit }) => limit === "interruptions").length,
    failed_after_six_false_starts: failed.filter(({ limit }) => limit === "starts").length,
    stopped_as_configured: all.filter(
      ({ goes_on, starts, record }) => !goes_on && starts.length > 0 && MACHINERY.test(record?.error_type ?? ""),
    ).length,
    turns_that_go_on: runs.length,
    save_points: runs.reduce((sum, run) => sum + run.held.size, 0),
    restarts: starts.length,
    from_save_points: starts.filter(({ held }) => held > 0).length,
    planned_moves: starts.filter(({ after }) => isMove(after)).length,
    steps: new Set(steps).size,
    steps_run_again: steps.length - new Set(steps).size,
    steering_delivered: steers.filter(({ delivered }) => delivered).length,
    steering_undelivered: steers.filter(({ delivered }) => !delivered).length,
    questions_answered: all.reduce((sum, run) => sum + (run.choices?.length ?? 0), 0),
  };
}

export function addCounts(total, counts) {
  for (const name in counts) total[name] = (total[name] ?? 0) + counts[name];
  return total;
}
