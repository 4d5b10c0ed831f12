// Measures the named rows, or all, and prints them. With --write it also draws the chart for the docs.

import { writeFileSync } from "node:fs";
import { cpus, totalmem } from "node:os";
import { join } from "node:path";
import { root } from "../../scripts/prepare.mjs";
import { drawChart } from "./chart.mjs";
import { machineCpuMs, stolenCpuMs } from "./cpu.mjs";
import { Report } from "./report.mjs";
import { keystroke, preview } from "./rows/beside.mjs";
import { clone, resend } from "./rows/git.mjs";
import { long, moved, paced } from "./rows/going-on.mjs";
import { files, queued, stored, subscribers, turns } from "./rows/growth.mjs";
import { large } from "./rows/large.mjs";
import { memory } from "./rows/memory.mjs";
import { floor, shell, workers } from "./rows/queue.mjs";
import { base, cold, readied, spareless, unseen } from "./rows/starts.mjs";
import { warm } from "./rows/turns.mjs";
import { openBench } from "./stack.mjs";

const usual = {
  warm,
  large,
  cold,
  spareless,
  base,
  unseen,
  readied,
  paced,
  moved,
  clone,
  resend,
  floor,
  shell,
  workers,
  files,
  turns,
  queued,
  stored,
  subscribers,
  keystroke,
  preview,
  memory,
};
const rows = { ...usual, long };
const named = process.argv.slice(2).filter((arg) => !arg.startsWith("--"));
const unknown = named.filter((name) => !(name in rows));
if (unknown.length > 0) {
  console.error(`There is no row ${unknown.join(", ")}. The rows are: ${Object.keys(rows).join(", ")}`);
  process.exit(2);
}

console.log(
  `${cpus().length} cores (${cpus()[0].model}), ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`,
);
const report = new Report();
const bench = await openBench();
try {
  for (const name of named.length > 0 ? named : Object.keys(usual)) {
    console.log(`\n== ${name}`);
    const [usedBefore, stolenBefore] = [machineCpuMs(), stolenCpuMs()];
    await rows[name](bench, report).catch((error) => {
      console.error(error);
      process.exitCode = 1;
    });
    const [used, stolen] = [machineCpuMs() - usedBefore, stolenCpuMs() - stolenBefore];
    report.figure("processor time withheld by the host", (100 * stolen) / (used + stolen), "%");
    await bench.tidy();
  }
} finally {
  await bench.close();
}
report.printVerdicts();
if (process.argv.includes("--write"))
  writeFileSync(join(root, "docs/images/benchmarks.svg"), drawChart(report.comparisons));
process.exit();
