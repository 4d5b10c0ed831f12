import { describe, expect, onTestFinished, test } from "vitest";
import { clientOf, factsOf } from "../support/client.js";
import { CORE_SERVICES, deleteStreams, startDeployment, useDeployment } from "../support/deployment.js";
import { gate } from "../support/gate.js";
import { newId } from "../support/http.js";

const agents = {
  shell: { harness: "shell" },
  patient: { harness: "shell", max_attempts: 2 },
  hasty: { harness: "shell", timeout_seconds: 0.3 },
  elsewhere: { harness: "shell", provider: "nowhere" },
};

async function own(options) {
  const deployment = await startDeployment(options);
  onTestFinished(() => deployment.stop());
  return deployment;
}

describe("with the sweep out of the way, so that only wake-ups move a queue", () => {
  const deployment = useDeployment({
    settings: { agents, queue: { redrive_seconds: 3600 }, worker: { max_concurrency: 2 } },
  });

  test("a session's turns wait in order, at no cost, while another session runs beside them", async () => {
    const [session, slow] = [newId(), gate()];
    const first = await deployment.submit("shell", session, `${slow.wait}; echo 1 >> log`);
    const waiting = [];
    for (const mark of [2, 3, 4])
      waiting.push(await deployment.submit("shell", session, `echo ${mark} >> log; cat log`));
    await slow.reached();
    await deployment.complete("shell", newId(), "true");
    expect(await deployment.poll(waiting[1])).toMatchObject({ status: "PENDING", waiting_on: first.run_id });
    expect(await factsOf(deployment, waiting[1])).toEqual(["turn.admitted"]);

    await slow.open();
    expect((await deployment.ended(waiting[2])).content).toBe("1\n2\n3\n4\n");
  });

  test("a worker runs no more than max_concurrency, and a freed slot starts the next turn", async () => {
    const gates = [gate(), gate(), gate()];
    const runs = [];
    for (const { wait } of gates) runs.push(await deployment.submit("shell", newId(), wait));
    await Promise.all([gates[0].reached(), gates[1].reached()]);
    expect(await factsOf(deployment, runs[2])).toEqual(["turn.admitted", "turn.readied"]);
    for (const held of [gates[0], gates[2], gates[1]]) await held.open();
    for (const run of runs) expect((await deployment.ended(run)).status).toBe("COMPLETED");
  });

  test("a turn that outlasts its agent's time ends as turn_timeout, with no process left", async () => {
    const endless = gate();
    const run = await deployment.run("hasty", newId(), endless.wait);
    expect(run).toMatchObject({
      status: "ERROR",
      error_type: "turn_timeout",
      content: expect.stringContaining("timeout_seconds"),
    });
    expect(endless.isWaiting()).toBe(false);
  });
});

test("one user's many turns do not starve another's one", async () => {
  const deployment = await own({ settings: { agents, worker: { max_concurrency: 1 } }, start: CORE_SERVICES });
  const client = await clientOf(deployment);
  const flood = Array.from({ length: 200 }, () => client.run({ agent_id: "shell", user_id: "busy", message: "true" }));
  await Promise.all(flood.map((run) => run.accepted));
  const single = client.run({ agent_id: "shell", user_id: "modest", message: "true" });
  await single.accepted;
  await deployment.start("sandbox-local");
  expect((await single).status).toBe("COMPLETED");
  const order = await deployment.sql("select user_id from runs order by ended_at");
  // Transactions that admit side by side can tie for first place.
  expect(order.findIndex((run) => run.user_id === "modest")).toBeLessThan(deployment.settings.postgres.pool_size);
});

test("requests that are admitted in one transaction count against the limit, and take their turns by user", async () => {
  // So small a pool admits in one transaction at a time.
  const settings = { queue: { max_queue_depth: 6 }, postgres: { pool_size: 2 } };
  const deployment = await own({ settings, start: ["scheduler"] });
  const client = await clientOf(deployment);
  const burst = Array.from({ length: 20 }, () => client.run({ agent_id: "shell", user_id: "one", message: "true" }));
  const answers = await Promise.allSettled(burst.map((run) => run.accepted));
  expect(answers.filter(({ reason }) => reason?.code === "queue_full")).toHaveLength(14);
  const turns = await deployment.sql("select fair_rank::integer from turns order by 1");
  expect(turns.map((turn) => turn.fair_rank)).toEqual([0, 1, 2, 3, 4, 5]);
});

test("a failed turn is tried again only where its agent allows, after the delay, and keeps its place", async () => {
  const deployment = await own({ settings: { agents, queue: { retry_delay_seconds: 0.5 } } });
  const [session, attempt] = [newId(), gate()];
  const marker = newId("second-try");
  const retried = await deployment.submit("patient", session, `echo a >> log; ${attempt.wait}; exit 1 # ${marker}`);
  const next = await deployment.submit("shell", session, "echo b >> log; cat log");
  await attempt.open();
  await expect
    .poll(async () => (await factsOf(deployment, retried)).filter((type) => type === "turn.started").length)
    .toBe(2);
  expect((await deployment.poll(next)).waiting_on).toBe(retried.run_id);
  await attempt.open();
  expect((await deployment.ended(retried)).error_type).toBe("command_failed");
  expect((await deployment.ended(next)).content).toBe("b\n");
  const times = await deployment.sql(
    "select (event->>'at')::float as at from session_events where event->>'run_id' = $1 and type in ('turn.requeued', 'turn.leased') order by seq",
    [retried.run_id],
  );
  expect(times).toHaveLength(3);
  expect(times[2].at - times[1].at).toBeGreaterThanOrEqual(500);
});

test("a full queue refuses at once, over HTTP and over NATS, and a run with no worker says so until it times out", async () => {
  const deployment = await own({ settings: { agents, queue: { max_queue_depth: 2 } }, start: CORE_SERVICES });
  const client = await clientOf(deployment);
  const request = { agent_id: "elsewhere", message: "true", run_id: newId("r"), session_id: newId() };
  const stranded = client.run(request);
  expect((await stranded.accepted).warning).toMatch(/No worker for the provider "nowhere"/);
  await deployment.submit("shell", newId(), "true");

  const refused = await deployment.post("shell", newId(), "true", { stream: "false" });
  expect([refused.status, (await refused.json()).detail]).toEqual([
    429,
    expect.stringContaining("queue.max_queue_depth"),
  ]);
  await expect(client.run({ agent_id: "shell", message: "true" }).accepted).rejects.toMatchObject({
    code: "queue_full",
  });
  expect(await client.run(request).accepted).toMatchObject({ session_seq: 1 });
  expect((await deployment.poll(stranded)).warning).toMatch(/No worker/);

  await deployment.service("scheduler").stop();
  await deployment.start("scheduler", { queue: { max_queue_depth: 10, wait_timeout_seconds: 0.2 } });
  expect(await client.run({ agent_id: "elsewhere", message: "true" })).toMatchObject({
    status: "ERROR",
    error_type: "no_worker",
  });
});

test.each([
  ["queue_timeout", { wait_timeout_seconds: 0.3 }],
  ["start_timeout", { start_timeout_seconds: 0.001 }],
  ["capture_timeout", { capture_timeout_seconds: 0.001 }],
  ["commit_timeout", { commit_timeout_seconds: 0.3 }],
])("a phase that runs out ends its run as %s, and moves nothing", async (code, queue) => {
  const deployment = await own({ settings: { agents } });
  const [session, slow] = [newId(), gate()];
  if (code === "commit_timeout") await deployment.service("checkpointer").stop();
  if (code === "queue_timeout") await deployment.submit("shell", session, slow.wait).then(slow.reached);
  await deployment.service("scheduler").stop();
  await deployment.start("scheduler", { queue });
  const run = await deployment.run("shell", session, "head -c 20M /dev/urandom > a");
  expect(run).toMatchObject({
    status: "ERROR",
    error_type: code,
    content: expect.stringContaining(Object.keys(queue)[0]),
  });
  expect(await deployment.sql("select from recovery_points")).toEqual([]);
});

test("a redelivered request runs once, and accepted runs finish after NATS has lost everything", async () => {
  const deployment = await own({ settings: { agents, queue: { redrive_seconds: 0.5 } } });
  const client = await clientOf(deployment);
  const [session_id, slow] = [newId(), gate()];
  const request = { agent_id: "shell", session_id, run_id: newId("r"), message: `echo A1 >> log; ${slow.wait}` };
  await client.run(request).accepted;
  const second = client.run({ agent_id: "shell", session_id, message: "echo A2 >> log; cat log" });
  await second.accepted;
  expect((await client.run({ agent_id: "shell", message: "echo B1" })).content).toBe("B1\n");
  expect(await client.run(request).accepted).toMatchObject({ session_seq: 1 });

  await deleteStreams(deployment.settings);
  await slow.open();
  expect((await second).content).toBe("A1\nA2\n");
  expect((await client.run({ agent_id: "shell", session_id, message: "echo A3 >> log; cat log" })).content).toBe(
    "A1\nA2\nA3\n",
  );
});
