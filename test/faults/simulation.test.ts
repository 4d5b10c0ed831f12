import { expect, test } from "vitest";
import { runSimulation } from "./simulation/launch.mjs";
import { FAULTS } from "./simulation/rates.js";

const REACHED = [
  "collections",
  "forks",
  "interruptions",
  "parked approvals",
  "planned moves",
  "rewinds",
  "save points",
];

test("the promises hold for 200 seeds, in which every fault fires and most runs still complete", async () => {
  const { histories, failures, fired, endings, seen, toll } = await runSimulation({ seeds: 200 });
  expect(failures).toEqual([]);
  expect(histories).toBe(200);
  expect(Object.keys(fired).sort()).toEqual(Object.keys(FAULTS).sort());
  expect(endings.completed).toBeGreaterThan(histories * 2);
  expect(Object.keys(seen).sort()).toEqual(REACHED);
  expect(seen.collections).toBeGreaterThan(0);
  for (const count of ["steering_delivered", "steering_undelivered", "questions_answered", "steps_run_again"])
    expect(toll[count], count).toBeGreaterThan(0);
});

test("a seed replays step for step, alone or after others", async () => {
  const [several, alone] = await Promise.all([runSimulation({ seeds: 20 }), runSimulation({ from: 16, seeds: 5 })]);
  expect(alone.digests).toEqual(several.digests.slice(-5));
  expect(new Set(alone.digests).size).toBe(5);
});

test.each([
  ["epoch-fence", "one writer"],
  ["cancel-check", "all or nothing"],
  ["warm-tag", "warm is only a shortcut"],
  ["verification", "what commits, restores"],
  ["sweep", "accepted means kept"],
  ["clock-watch", "accepted means kept"],
  ["attempt-limit", "never twice by accident"],
  ["going-on", "work outlives its machinery"],
  ["save-point-fence", "one writer"],
  ["save-point-roots", "what commits, restores"],
  ["save-point-restore", "never twice by accident"],
  ["save-before-move", "never twice by accident"],
  ["notice", "never twice by accident"],
  ["spent-approval", "never twice by accident"],
  ["steering-close", "accepted means kept"],
  ["steering-count", "never twice by accident"],
  ["steering-report", "accepted means kept"],
])("without the %s, the checker finds a breach of: %s", async (without, promise) => {
  const { failures } = await runSimulation({ without, seeds: 2000, stopAt: promise });
  expect(failures.at(-1)?.problems).toContainEqual(expect.stringContaining(`${promise}: `));
});
