import { expect, onTestFinished, test } from "vitest";
import { subjects } from "../../schemas/subjects.js";
import { clientOf, factsOf } from "../support/client.js";
import { CORE_SERVICES, useDeployment } from "../support/deployment.js";
import { gate } from "../support/gate.js";
import { collect, newId } from "../support/http.js";

const LEASE_SECONDS = 4;
const deployment = useDeployment({
  settings: {
    agents: { shell: { harness: "shell" }, patient: { harness: "shell", max_attempts: 2 } },
    queue: { lease_seconds: LEASE_SECONDS, retry_delay_seconds: 0 },
  },
  start: CORE_SERVICES,
});

async function worker(settings = {}) {
  const started = await deployment.start("sandbox-local", settings, { apart: true });
  onTestFinished(() => started.stop());
  return started;
}

test("a silent turn outlives its lease and every acknowledgement wait; when its worker dies, it ends as worker_lost and is not run again", async () => {
  const first = await worker();
  const [session, slow] = [newId(), gate()];
  const run = await deployment.submit("shell", session, `echo once >> log; ${slow.wait}`);
  await slow.reached();
  const heldFor = "select lease_expires_at - created_at as ms from turns where run_id = $1";
  await expect
    .poll(async () => (await deployment.sql(heldFor, [run.run_id]))[0].ms)
    .toBeGreaterThan((LEASE_SECONDS + 5.5) * 1000);
  await worker();
  await first.kill();

  expect(await deployment.ended(run)).toMatchObject({
    status: "ERROR",
    error_type: "worker_lost",
    metadata: { retryable: true },
  });
  expect((await factsOf(deployment, run)).filter((type) => type === "turn.leased")).toHaveLength(1);
  expect(slow.isWaiting()).toBe(false);
  expect((await deployment.complete("shell", session, "ls")).content).toBe("");
});

test("a worker that was frozen past its lease is never heard again, while another takes the turn", async () => {
  const frozen = await worker();
  const client = await clientOf(deployment);
  const [session_id, slow] = [newId(), gate()];
  const run = client.run({ agent_id: "patient", session_id, message: `${slow.wait}; echo done | tee -a log` });
  await slow.reached();
  await expect
    .poll(async () => (await deployment.sql("select from run_events where run_id = $1", [run.run_id])).length)
    .toBe(1);
  frozen.child.kill("SIGSTOP");
  await slow.open();
  await worker();
  await slow.reached();
  frozen.child.kill("SIGCONT");

  const stale = { v: 1, session_id, run_id: run.run_id, epoch: 1 };
  const output = [{ event: "RunContent", content: "stale" }];
  expect(
    await deployment.bus.call(
      subjects.output,
      {},
      { type: "output.batch", ...stale, n: 1, output, usage: null, want_spend: false },
    ),
  ).toMatchObject({ accepted: false });
  const report = {
    failure: { code: "harness_failed", message: "stale" },
    capture: null,
    kept_warm: false,
    timings_ms: {},
  };
  expect(
    await deployment.bus.call(
      subjects.progress,
      {},
      { type: "lease.progress", ...stale, progress: { phase: "finish", report } },
    ),
  ).toMatchObject({ held: false });

  await slow.open();
  expect(await run).toMatchObject({
    status: "COMPLETED",
    content: "done\n",
    metadata: { sandbox: { epoch: 2, generation: 2 } },
  });
  expect((await collect(run)).map(({ event, attempt }) => attempt ?? event)).toEqual([
    1,
    2,
    "RunContent",
    "RunCompleted",
  ]);
  expect((await deployment.complete("shell", session_id, "cat log")).content).toBe("done\n");
});

test("a turn whose worker died before starting it moves to another at no cost", async () => {
  const run = await deployment.submit("shell", newId(), "echo ran");
  const { session_id, run_id } = run;
  const claim = {
    type: "lease.requested",
    v: 1,
    session_id,
    run_id,
    worker_id: "about-to-die",
    provider: "local",
    directed: true,
  };
  expect((await deployment.bus.call(subjects.lease, {}, claim)).lease).toMatchObject({ epoch: 1, attempt: 1 });
  await worker();
  expect(await deployment.ended(run)).toMatchObject({
    status: "COMPLETED",
    content: "ran\n",
    metadata: { sandbox: { epoch: 2, generation: 2 } },
  });
});

test("on SIGTERM a worker takes nothing new, finishes what it can, and ends the rest within its limit", async () => {
  const leaving = await worker({ worker: { drain_seconds: 5 } });
  const [quick, endless] = [gate(), gate()];
  const runs = [
    await deployment.submit("shell", newId(), quick.wait),
    await deployment.submit("shell", newId(), endless.wait),
  ];
  await Promise.all([quick.reached(), endless.reached()]);
  const stopped = leaving.stop();
  await quick.open();
  expect((await deployment.ended(runs[0])).status).toBe("COMPLETED");
  const late = await deployment.submit("shell", newId(), "true");

  expect(await stopped).toEqual([0, null]);
  expect((await deployment.ended(runs[1])).error_type).toBe("worker_stopped");
  expect(await factsOf(deployment, late)).not.toContain("turn.leased");
  await worker();
  expect((await deployment.ended(late)).status).toBe("COMPLETED");
});
