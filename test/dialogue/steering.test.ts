// A message to a running turn reaches the model once, at its next call, and is never dropped in silence.

import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { sleep } from "../../shared/base/async.js";
import { lines, probes, startWitness, THINK } from "../going-on/support.js";
import { openSocket } from "../http/support.js";
import { CORE_SERVICES, useDeployment } from "../support/deployment.js";
import { gate } from "../support/gate.js";
import { collect, newId } from "../support/http.js";
import { begin, timesTold } from "./support.js";

const witness = await startWitness();
afterAll(witness.stop);

const starting = gate();
const agents = {
  ...witness.agents,
  "claude-asks": { harness: "claude", permission_mode: "default" },
  "claude-serves": { harness: "claude", services: { slow: { command: "sleep 600", ready: starting.wait } } },
  "codex-asks": { harness: "codex", approval_mode: "ask" },
};
const deployment = useDeployment({
  start: CORE_SERVICES,
  settings: {
    agents,
    teams: { desk: { leader: "claude", members: { helper: { description: "Helps.", prompt: "Help." } } } },
    queue: { lease_seconds: 4 },
  },
});
const { saved, fileAt, noticesOf } = probes(deployment);

async function startWorker(options = {}) {
  const started = await deployment.start("sandbox-local", {}, options);
  onTestFinished(() => started.stop());
  return started;
}

const steer = ({ agent_id, run_id }, fields, headers = {}) =>
  deployment.request(`/agents/${agent_id}/runs/${run_id}/steer`, {
    method: "POST",
    body: new URLSearchParams(fields),
    headers,
  });

describe.each(["claude", "codex"])("%s", (agent_id) => {
  test("hears each message once and in order: one sent while it was queued, one in a call, one in its last words", async () => {
    const { session, step, hold } = witness.work();
    const first = hold("a");
    const message = lines(step("a"), step("b"), "@say Nearly done.", "@wait 1");
    const { run, until } = await begin(deployment, { agent_id, session_id: session, message }, "http");
    expect(await run.steer("early bird", { user_id: "ada" })).toEqual({ status: "PENDING", number: 1 });
    await startWorker();
    await first.reached;
    const twice = [1, 2].map(() => steer(run, { message: "use tabs" }, { "idempotency-key": "k" }));
    for (const response of await Promise.all(twice)) expect(await response.json()).toMatchObject({ number: 2 });
    first.open();
    await until(({ content }) => content?.includes("done."));
    await run.steer("one more thing");

    const result = await run;
    expect(result.content).toMatch(/said: early bird\nYou also said: use tabs\nYou also said: one more thing$/);
    for (const text of ["early bird", "use tabs", "one more thing"])
      expect(timesTold(deployment, session, text)).toBe(1);
    // The command ended just after the acknowledgement, and no call since then lacks the message.
    expect(deployment.model.requestsWith(session).filter(({ text }) => !text.includes("use tabs"))).toHaveLength(1);
    const steering = [
      { number: 1, message: "early bird", author: "ada", interrupt: false, delivered: true },
      { number: 2, author: null, delivered: true },
      { number: 3, delivered: true },
    ];
    expect([result, await deployment.poll(run)]).toMatchObject([{ steering }, { status: "COMPLETED", steering }]);

    await expect(run.steer("too late")).rejects.toMatchObject({ code: "turn_ended" });
    const repeat = await steer(run, { message: "use tabs" }, { "idempotency-key": "k" });
    expect(await repeat.json()).toEqual({ status: "COMPLETED", number: 2 });
  });

  test("with interrupt, ends the present command first, and denies a call that waits for its approval", async () => {
    await startWorker();
    const held = gate();
    const { run } = await begin(deployment, { agent_id, message: lines(`$ ${held.wait}`, "$ echo after") });
    await held.reached();
    await run.steer("stop that", { interrupt: true });
    const result = await run;
    expect(result).toMatchObject({
      status: "COMPLETED",
      content: expect.stringMatching(/after\s+You also said: stop that$/),
    });
    expect(result.tools[0].result).not.toBeNull();
    expect((await collect(run)).map(({ name }) => name)).not.toContain("processes_ended");

    const asking = await begin(deployment, { agent_id: `${agent_id}-asks`, message: "$ touch unwanted" });
    await asking.paused();
    await asking.run.steer("never mind", { interrupt: true });
    expect(await asking.run).toMatchObject({
      content: expect.stringMatching(/You also said: never mind$/),
      tools: [{ confirmed: false }],
      metadata: { sandbox: { changes: { total: 0 } } },
    });
  });

  test("after a crash has each message once: one that was saved, one that was heard and undone, one sent meanwhile", async () => {
    const worker = await startWorker({ apart: true });
    const { session, step, hold } = witness.work();
    const [a, c, d] = ["a", "c", "d"].map(hold);
    const message = lines(step("a"), THINK, step("b"), step("c"), step("d"));
    const { run } = await begin(deployment, { agent_id, session_id: session, message });
    await a.reached;
    await run.steer("first word");
    a.open();
    await c.reached;
    await saved(run, "a\nb\n");
    await run.steer("second word");
    c.open();
    await d.reached;
    await worker.kill();
    d.open();
    await run.steer("third word");
    await startWorker();
    expect(await run).toMatchObject({ status: "COMPLETED", metadata: { sandbox: { continued: 1 } } });
    for (const text of ["first word", "second word", "third word"])
      expect(timesTold(deployment, session, text), text).toBe(1);
  });
});

// In its code mode, a message ends the wait for a command, and the model is called while that still runs.
test.for(["as a command starts", "once a command is reported"])(
  "Codex, steered %s, knows after a crash what was cut off",
  async (when) => {
    const worker = await startWorker({ apart: true });
    const { session, step, hold, seen } = witness.work();
    const a = hold("a");
    const message = lines(THINK, step("a"), step("b"));
    const { run, until } = await begin(deployment, { agent_id: "codex", session_id: session, message });
    await a.reached;
    if (when.includes("reported")) await until(({ event }) => event === "ToolCallStarted");
    await run.steer("a word");
    await expect.poll(() => deployment.model.requestsWith(session).at(-1).text).toContain("a word");
    // No event says that a save point was passed over.
    await (when.includes("reported") ? saved(run, "a\n") : sleep(1500));
    await worker.kill();
    await startWorker();
    expect((await run).content).toMatch(/saw a\nsaw b\nYou also said: a word$/);
    expect(seen()).toEqual(["a", "a", "b"]);
    const isToldOfPart = noticesOf(session)[0].includes("may have done part of their work");
    expect(await fileAt(run, "log")).toBe(isToldOfPart ? "a\na\nb\n" : "a\nb\n");
  },
);

test("the scripted model waits for a command whose wait a message has ended", async () => {
  await startWorker();
  const { session, step, hold } = witness.work();
  const a = hold("a");
  const { run } = await begin(deployment, {
    agent_id: "codex",
    session_id: session,
    message: lines(step("a"), step("b")),
  });
  await a.reached;
  await run.steer("a word");
  await expect.poll(() => deployment.model.requestsWith(session).at(-1).text).toContain("a word");
  a.open();
  expect((await run).content).toMatch(/saw a\nsaw b\n/);
});

test("a message that comes while the services start is in Claude's first call", async () => {
  await startWorker();
  const session_id = newId();
  const { run } = await begin(deployment, { agent_id: "claude-serves", session_id, message: session_id });
  await starting.reached();
  await run.steer("in time");
  await starting.open();
  expect(await run).toMatchObject({ status: "COMPLETED", steering: [{ delivered: true }] });
  expect([deployment.model.requestsWith(session_id).length, timesTold(deployment, session_id, "in time")]).toEqual([
    1, 1,
  ]);
});

test("a team is steered over a socket, while a member works", async () => {
  await startWorker();
  const held = gate();
  const message = `@agent helper $ ${held.wait}`;
  const { run } = await begin(deployment, { agent_id: "desk", component_type: "team", message });
  await held.reached();
  const socket = await openSocket(deployment.url, "/teams/ws");
  const frame = { action: "steer", run_id: run.run_id, message: "come back", interrupt: true };
  expect(await socket.ask(frame, { event: "steered" })).toMatchObject({ number: 1 });
  expect(await run).toMatchObject({ status: "COMPLETED", content: expect.stringMatching(/You also said: come back$/) });
  expect(held.isWaiting()).toBe(false);
});

test("a paused run's stream still ends at the pause, after a message that waits for the answer", async () => {
  await startWorker();
  const { run, paused, answer } = await begin(deployment, { agent_id: "claude-asks", message: "$ touch a" });
  const tool = await paused();
  expect(await run.steer("by the way")).toMatchObject({ status: "PAUSED" });
  const replay = await deployment.request(`/agents/claude-asks/runs/${run.run_id}/resume`, {
    method: "POST",
    body: new URLSearchParams(),
  });
  expect(await replay.text()).toMatch(/RunPaused[\s\S]*turn_steered/);
  await answer(tool, { confirmed: true });
  expect((await run).content).toMatch(/You also said: by the way$/);
});

test("a turn that ends first says which messages the agent has not read", async () => {
  const { run } = await begin(deployment, { agent_id: "claude", message: "hello" });
  await run.steer("unheard");
  await run.cancel();
  expect(await run).toMatchObject({ status: "CANCELLED", steering: [{ message: "unheard", delivered: false }] });
  expect((await collect(run)).at(-2)).toMatchObject({ name: "steering_undelivered", details: { numbers: [1] } });
});

test("bad messages are refused with their cause", async () => {
  await startWorker();
  const held = gate();
  const { run } = await begin(deployment, { agent_id: "shell", message: held.wait });
  await held.reached();
  const refusal = async (target, message) => {
    const response = await steer(target, { message });
    return `${response.status} ${(await response.json()).detail}`;
  };
  expect(await refusal(run, " ")).toMatch(/^400 .*must not be empty/);
  expect(await refusal(run, "x".repeat(40_000))).toMatch(/^400 .*at most 32768 bytes/);
  expect(await refusal(run, "hello")).toMatch(/^400 Only the turn of a Claude or Codex/);
  expect(await refusal({ ...run, run_id: newId() }, "hello")).toMatch(/^404/);
  await held.open();
});
