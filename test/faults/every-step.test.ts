import { expect, test } from "vitest";
import { runSimulation } from "./simulation/launch.mjs";

test("the promises hold with a crash at every step", async () => {
  const { histories, failures, fired } = await runSimulation({ seeds: 1, everyStep: true });
  expect(failures).toEqual([]);
  expect(histories).toBeGreaterThan(100);
  expect(fired).toEqual({ "service crashes": histories - 1 });
});
