// Deals a stage's faults: in a random order, paced by the turns that end, and several at once where they hit different things.
import { sleep } from "../../../shared/base/async.js";
import { until } from "../cluster/waiting.js";

const FAULTS_AT_ONCE = 3;
/** For a fault that finds nothing to hit, because another has stopped the turns. */
const TRIES = 8;
/** With no fault at work, a run that has not ended after this long is stuck. */
export const STUCK_MS = 120_000;

const shuffled = (faults) =>
  faults
    .map((fault) => ({ ...fault, targets: [fault.target].flat(), tries: 0, place: Math.random() }))
    .sort((a, b) => a.place - b.place);

/** Gives up if no turn has ended for a long time. */
export async function reach(load, turns, signal) {
  for (let before = -1; load.ended < turns && load.ended > before && !signal.aborted; ) {
    before = load.ended;
    await until(() => load.ended > before || signal.aborted, STUCK_MS, 100);
  }
  return load.ended >= turns;
}

/** The first round is always dealt whole. Later ones are dealt only while there is time. */
export async function dealFaults(cluster, load, { faults, turnsPerFault, seconds }, report, signal) {
  const owed = shuffled(faults);
  const further = [];
  const endAt = Date.now() + seconds * 1000;
  const deck = () => {
    if (owed.length > 0 || Date.now() >= endAt) return owed;
    if (further.length === 0) further.push(...shuffled(faults));
    return further;
  };
  const busy = new Set();
  const isFree = ({ targets }) => !targets.some((target) => busy.has(target));
  let dealt = 0;
  const lane = async () => {
    while (deck().length > 0 && !signal.aborted) {
      if (!(await reach(load, ++dealt * turnsPerFault, signal))) return;
      while (deck().length > 0 && !deck().some(isFree)) await sleep(50);
      const from = deck();
      if (from.length === 0) return;
      const [fault] = from.splice(from.findIndex(isFree), 1);
      for (const target of fault.targets) busy.add(target);
      const hasFired = await fault.strike(cluster).catch((error) => {
        report.problems.push(`The fault "${fault.name}" broke: ${error.message}`);
      });
      for (const target of fault.targets) busy.delete(target);
      if (hasFired) report.fired[fault.name] = (report.fired[fault.name] ?? 0) + 1;
      else if (++fault.tries < TRIES) from.push(fault);
      else report.problems.push(`The fault "${fault.name}" never fired.`);
    }
  };
  await Promise.all(Array.from({ length: FAULTS_AT_ONCE }, lane));
  if (deck().length > 0) report.problems.push(`${deck().length} faults were not dealt, since no turn ended.`);
}
