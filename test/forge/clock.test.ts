import { expect, test } from "vitest";
import { claimThreads, noteDelivery, retimeThreads } from "../../services/forge/threads.js";
import { setClockBack } from "../support/clock.js";
import { useDeployment } from "../support/deployment.js";

const deployment = useDeployment({ start: ["scheduler"] });
const HOUR_MS = 3_600_000;

test("after the clock has stepped back, a thread with news is due, and a claim on another still holds", async () => {
  const db = { query: deployment.sql };
  const deliver = (number) =>
    noteDelivery(db, { trigger: "t", repository: "acme/app", thread: { kind: "issue", number }, called_at: 1 });
  const claim = async () => (await claimThreads(db, ["t"], 10, HOUR_MS)).map(({ number }) => number);
  await deliver(1);
  await expect.poll(claim).toEqual([1]);
  await deliver(2);
  await setClockBack(deployment, 5 * HOUR_MS);
  expect(await claim()).toEqual([]);

  await retimeThreads(db, HOUR_MS);
  expect(await claim()).toEqual([2]);
  await setClockBack(deployment, 4 * HOUR_MS - 60_000);
  expect(await claim()).toContain(1);
});
