// Runs in a process of its own, because it takes over the clocks. It reads its order as JSON and answers in JSON.
import "zod/compile";
import { setMaxListeners } from "node:events";
import { writeSync } from "node:fs";
import { addCounts } from "../toll.js";
import { simulate } from "./scenario.js";

const MAX_FAILURES = 10;
const KEPT_DIGESTS = 5;
const { from = 1, seeds, everyStep, stopAt, trace, crashAt, progress, pressure } = JSON.parse(process.argv[2]);
const say = (line) => writeSync(2, `${line}\n`);
const total = { histories: 0, endings: {}, fired: {}, seen: {}, toll: {}, failures: [], digests: [] };
let seed = from;
// Errors are made by the thousand, and their stacks would take most of the time.
if (!trace) Error.stackTraceLimit = 0;
// While answers are lost, many retries wait on one signal.
setMaxListeners(100);
process.on("uncaughtExceptionMonitor", () => say(`Seed ${seed} threw. Replay it: npm run simulate -- --seed ${seed}`));

async function run(step) {
  const outcome = await simulate(seed, { crashAt: step, pressure, print: trace ? say : undefined });
  total.histories++;
  if (!everyStep && seed >= from + seeds - KEPT_DIGESTS) total.digests.push(outcome.digest());
  for (const ending of outcome.endings) addCounts(total.endings, { [ending]: 1 });
  for (const tally of ["fired", "seen", "toll"]) addCounts(total[tally], outcome[tally]);
  if (outcome.problems.length > 0) total.failures.push({ seed, crashAt: step, problems: outcome.problems });
  return outcome;
}

const hasSeenEnough = () =>
  stopAt
    ? total.failures.at(-1)?.problems.some((problem) => problem.startsWith(stopAt))
    : total.failures.length >= MAX_FAILURES;

for (; seed < from + seeds && !hasSeenEnough(); seed++) {
  if (everyStep) for (let step = 0; (await run(step)).fired["service crashes"]; step++);
  else await run(crashAt);
  if (progress && total.histories % 2500 === 0)
    say(`Seeds ${from} to ${seed}; failed: ${total.failures.map((each) => each.seed).join(" ") || "none"}`);
}
console.log(JSON.stringify(total));
