import { describe, expect, onTestFinished, test } from "vitest";
import { connect, RefusedError } from "../../shared/client/index.js";
import { clientOf } from "../support/client.js";
import { useDeployment } from "../support/deployment.js";
import { gate } from "../support/gate.js";
import { collect, newId } from "../support/http.js";

const workflows = {
  careful: { steps: [{ name: "deploy", agent: "shell", confirm: true, message: "echo first >> log" }] },
};
const deployment = useDeployment({ settings: { workflows } });
const indexes = (events) => events.map((event) => event.event_index);

describe.each(["nats", "http"])("the client over %s", (over) => {
  test("gives a handle that is iterated for events and awaited for the result, here or anywhere", async () => {
    const client = await clientOf(deployment, over);
    const attachments = [{ name: "notes.txt", content: Buffer.from([0xff, 0x0a]) }];
    const run = client.run({
      agent_id: "shell",
      message: "cat <<E\nline\nE\nod -An -tx1 .agno/uploads/*/notes.txt",
      attachments,
      metadata: { ticket: 7 },
    });
    expect((await collect(run)).map((event) => event.event).join()).toMatch(/^RunStarted(,RunContent)+,RunCompleted$/);
    expect(await run).toMatchObject({
      status: "COMPLETED",
      content: "line\n ff 0a\n",
      metadata: { ticket: 7, sandbox: { provider: "local" } },
    });

    const { run_id, session_id, agent_id } = run;
    const elsewhere = (await clientOf(deployment, over)).attach({ run_id, session_id, agent_id });
    expect((await collect(elsewhere.events(1)))[0].event_index).toBe(1);
    expect(await collect(elsewhere.events(99))).toEqual([]);
  });

  test("returns a failed run, and throws a refusal", async () => {
    const client = await clientOf(deployment, over);
    expect(await client.run({ agent_id: "shell", message: "exit 9" })).toMatchObject({
      status: "ERROR",
      error_type: "command_failed",
    });
    await expect(client.run({ agent_id: "nobody", message: "" }).result()).rejects.toMatchObject({
      code: "unknown_agent",
    });
    await expect(client.run({ agent_id: "shell", session_id: "a\0", message: "" }).result()).rejects.toThrow(
      RefusedError,
    );
    await expect(
      client.attach({ run_id: "none", session_id: "none", agent_id: "shell" }).result(),
    ).rejects.toMatchObject({ code: "run_not_found" });
  });

  test("returns the whole of an answer that no one message could hold, even to a slow reader", async () => {
    const run = (await clientOf(deployment, over)).run({
      agent_id: "shell",
      message: "head -c 3000000 /dev/zero | tr '\\0' x",
    });
    const seen = [];
    for await (const event of run) {
      if (seen.push(event) === 1) await deployment.ended(run);
    }
    expect(indexes(seen)).toEqual([...seen.keys()]);
    expect((await run).content).toBe("x".repeat(3_000_000));
  });

  test("cancels the run when its signal fires", async () => {
    const [slow, abort] = [gate(), new AbortController()];
    const run = (await clientOf(deployment, over)).run({ agent_id: "shell", message: slow.wait, signal: abort.signal });
    const outcome = run.result().catch((error) => error);
    await slow.reached();
    abort.abort(new Error("enough"));
    expect((await outcome).message).toBe("enough");
    expect((await deployment.ended(run)).status).toBe("CANCELLED");
  });

  test("follows a run through a pause, which holds the session, and can answer or cancel it", async () => {
    const client = await clientOf(deployment, over);
    const session_id = newId();
    const start = () => client.run({ agent_id: "careful", component_type: "workflow", session_id, message: "go" });
    const run = start();
    let behind: unknown;
    for await (const event of run) {
      if (event.event !== "WorkflowPaused") continue;
      behind = client.run({ agent_id: "shell", session_id, message: "cat log" });
      expect((await behind.accepted).waiting_on).toBe(run.run_id);
      await run.continue(event.tools.map(({ tool_call_id }) => ({ tool_call_id, confirmed: true })));
    }
    expect((await behind).content).toBe("first\n");

    const unwanted = start();
    for await (const event of unwanted) if (event.event === "WorkflowPaused") await unwanted.cancel();
    expect(
      await deployment.sql("select status, record->>'cancellation_stage' as stage from runs where run_id = $1", [
        unwanted.run_id,
      ]),
    ).toEqual([{ status: "CANCELLED", stage: "PAUSED" }]);
  });
});

test("a request is sent again until a scheduler accepts it, and runs once", async () => {
  const client = await clientOf(deployment);
  const nats = await deployment.nats();
  onTestFinished(() => nats.close());
  const { streams } = await nats.jetstreamManager();
  const stream = `TURNKEEP_${deployment.settings.namespace}_REQUESTS`;
  await deployment.service("scheduler").stop();
  const run = client.run({ agent_id: "shell", message: "echo once >> log; cat log" });
  await expect.poll(async () => (await streams.info(stream)).state.messages).toBeGreaterThan(0);
  await streams.purge(stream);
  await deployment.start("scheduler");
  expect((await run).content).toBe("once\n");
});

test("a stream goes on at another gateway when its own is killed, with no gap and no repeat", async () => {
  const doomed = await deployment.start("gateway", {}, { apart: true });
  const client = await connect({ http: [doomed.url, deployment.url] });
  onTestFinished(() => client.close());
  const slow = gate();
  const seen = [];
  for await (const event of client.run({ agent_id: "shell", message: `echo before; ${slow.wait}; echo after` })) {
    seen.push(event);
    if (event.content === "before\n") await doomed.kill().then(slow.open);
  }
  expect(indexes(seen)).toEqual([0, 1, 2, 3]);
  expect(seen.at(-1).content).toBe("before\nafter\n");
});
