import { expect, test } from "vitest";
import { hasProgram } from "../support/needs.js";
import { stagesOf } from "./chaos/plans.js";
import { runStage } from "./chaos/stage.js";

const isRoot = process.getuid() === 0;
if (!isRoot && process.env.CI) throw new Error("The chaos run needs root, to mount a small file system.");
if (!isRoot) console.warn("\n*** NOT RUN: the chaos run needs root, to mount a small file system. ***\n");

// The other suites share the Docker engine, so only `npm run chaos` restarts one.
test.runIf(isRoot && hasProgram("weed") && hasProgram("gitea")).each(stagesOf({}))(
  "the promises hold under real faults: $name",
  { timeout: 600_000 },
  async (stage) => {
    const report = await runStage(stage);
    expect(report.problems, `The logs are in ${report.logs}`).toEqual([]);
    expect(report.faults).toBe(stage.faults.length);
  },
);
