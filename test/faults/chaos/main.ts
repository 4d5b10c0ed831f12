// `npm run chaos`
import { program } from "commander";
import { headline } from "../headline.mjs";
import { addCounts } from "../toll.js";
import { stagesOf } from "./plans.js";
import { runStage } from "./stage.js";
import { describeSeconds } from "./standstills.js";

const SHOWN_PROBLEMS = 30;
const LONG_MINUTES = 11;

const {
  long,
  minutes = long ? LONG_MINUTES : undefined,
  stage: only,
} = program
  .name("npm run chaos --")
  .option("--long", `the same as --minutes ${LONG_MINUTES}`)
  .option("--minutes <number>", "deal every fault, round after round, for this long; at least one round", Number)
  .option("--stage <number>", "run only the first or the second stage", Number)
  .option("--keep-engine", "use the Docker engine that answers, and leave out its restart")
  .parse()
  .opts();

if (minutes !== undefined && !(minutes >= 0)) program.error("--minutes takes a number, such as 30.");
const interruption = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => interruption.abort());
const mayRestartEngine = Boolean(process.env.TURNKEEP_TEST_ENGINE_RESTARTER);
if (!mayRestartEngine) console.log("The Docker engine is not this run's own, so it is not restarted.");
const stages = stagesOf({ minutes, mayRestartEngine }).filter((_, at) => only === undefined || only === at + 1);
if (stages.length === 0) program.error("--stage is 1 or 2.");

const total = { turns: 0, faults: 0, problems: 0, toll: {} };
const silences = { interrupted: [], others: [] };
for (const stage of stages) {
  if (interruption.signal.aborted) process.exit(1);
  console.log(`\n${stage.name}: ${stage.faults.length} faults in a round`);
  const { problems, standstills, ...report } = await runStage(stage, { say: console.log, signal: interruption.signal });
  console.log({ ...report, fired: Object.fromEntries(Object.entries(report.fired).sort()) });
  for (const problem of problems.slice(0, SHOWN_PROBLEMS)) console.log(`PROBLEM ${problem}`);
  total.turns += report.turns;
  total.faults += report.faults;
  total.problems += problems.length;
  addCounts(total.toll, report.toll);
  for (const kind in silences) silences[kind].push(...standstills[kind]);
}
console.log(`\n${headline(total.toll)}`);
console.log(
  `A turn's longest standstill, if it went on in another computer: ${describeSeconds(silences.interrupted)}.`,
);
console.log(`  If it did not: ${describeSeconds(silences.others)}.`);
const verdict = total.problems === 0 ? "Every promise held, and nothing is left over." : `${total.problems} problems.`;
console.log(`\n${total.turns} turns, ${total.faults} faults. ${verdict}`);
process.exit(total.problems === 0 ? 0 : 1);
