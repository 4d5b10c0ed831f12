// What users get under overload, at a small size. `npm run overload` has the full size, with times and memory.

import { afterAll, beforeAll, expect, test } from "vitest";
import { dockerLimits, flood, longQueue, startOverloadCluster, subscribers } from "./overload/scenarios.js";
import { loudWorkflow, stalledReaders } from "./overload/stored.js";

const SIZES = { floodMb: 24, readers: 40, stalled: 4, queued: 200, stepMb: 2, loudSteps: 4, stalledEach: 2 };
let cluster: Awaited<ReturnType<typeof startOverloadCluster>>;

beforeAll(async () => {
  cluster = await startOverloadCluster(SIZES);
});
afterAll(() => cluster?.stop());

test("a flood of output is cut, and its turn is still kept", async () => {
  expect((await flood(cluster, SIZES)).streamed_mb).toBe(8);
});

test("subscribers that never read hold up no other, and no turn", async () => {
  await expect(subscribers(cluster, SIZES)).resolves.toBeDefined();
});

test("a loud workflow completes, and stalled readers of stored values hold up no other", async () => {
  const { loud_steps, stored_mb } = await loudWorkflow(cluster, SIZES);
  expect(loud_steps).toBe(4);
  // The events' own fields come on top, and their number depends on how the output was batched.
  expect(stored_mb).toBeGreaterThanOrEqual(8);
  expect(await stalledReaders(cluster, SIZES)).toMatchObject({ stalled: 12 });
});

test("a turn that hits its process or memory limit fails alone", async () => {
  expect(await dockerLimits(cluster)).toMatchObject({ at_process_limit: "command_failed" });
});

test("a full queue refuses its user, and lets another's turn through", async () => {
  expect((await longQueue(cluster, SIZES)).accepted).toBeGreaterThanOrEqual(SIZES.queued);
});
