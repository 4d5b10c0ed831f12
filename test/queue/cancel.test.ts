import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { clientOf, factsOf } from "../support/client.js";
import { useDeployment } from "../support/deployment.js";
import { gate } from "../support/gate.js";
import { collect, newId } from "../support/http.js";

const agents = {
  claude: { harness: "claude", max_attempts: 3 },
  codex: { harness: "codex", max_attempts: 3 },
  shell: { harness: "shell" },
};
const deployment = useDeployment({ settings: { agents } });

test("a pending run is cancelled where it stands, and those behind it go on", async () => {
  const client = await clientOf(deployment);
  const [session_id, slow] = [newId(), gate()];
  const runs = [];
  for (const message of [slow.wait, "echo cancelled >> log", "echo kept >> log; cat log"]) {
    runs.push(client.run({ agent_id: "shell", session_id, message }));
    await runs.at(-1).accepted;
  }
  await runs[1].cancel();
  expect((await collect(runs[1])).map((event) => event.event)).toEqual(["RunCancelled"]);
  expect(await deployment.poll(runs[1])).toMatchObject({
    status: "CANCELLED",
    cancellation_stage: "PENDING",
    input: { input_content: "echo cancelled >> log" },
  });
  await slow.open();
  expect((await runs[2]).content).toBe("kept\n");
});

test("cancelling a running turn ends even a detached child that ignores SIGTERM, and keeps none of its writes", async () => {
  const client = await clientOf(deployment);
  const [session_id, child] = [newId(), gate()];
  const message = `echo partial; setsid bash -c 'trap "" TERM; echo stray >> log; ${child.wait}' & wait`;
  const run = client.run({ agent_id: "shell", session_id, message });
  for await (const event of run) if (event.event === "RunContent") await child.reached().then(() => run.cancel());
  expect(child.isWaiting()).toBe(false);
  expect(await deployment.poll(run)).toMatchObject({
    status: "CANCELLED",
    cancellation_stage: "EXECUTING",
    content: "partial\n",
  });
  expect((await deployment.complete("shell", session_id, "ls")).content).toBe("");
});

test.each(["claude", "codex"])(
  "a first turn of %s that is cancelled after a tool's result is not retried, and leaves no conversation",
  async (agent_id) => {
    const client = await clientOf(deployment);
    const [session_id, mark] = [newId(), newId("mark")];
    const stopStalling = deployment.model.intercept(({ text }) =>
      text.includes(mark.toUpperCase()) ? new Promise(() => {}) : undefined,
    );
    const run = client.run({ agent_id, session_id, message: `$ echo ${mark} | tr a-z A-Z` });
    for await (const event of run) if (event.event === "ToolCallCompleted") await run.cancel();
    stopStalling();
    expect((await run).status).toBe("CANCELLED");
    expect((await factsOf(deployment, run)).filter((type) => type === "turn.started")).toHaveLength(1);
    expect((await deployment.complete(agent_id, session_id, "recall")).content).toContain("no earlier prompts");
  },
);

test("a committing run is cancelled without waiting for its checkpointer, whose late verdict changes nothing", async () => {
  const client = await clientOf(deployment);
  const session_id = newId();
  await deployment.service("checkpointer").stop();
  const run = client.run({ agent_id: "shell", session_id, message: "touch a" });
  await expect.poll(() => factsOf(deployment, run)).toContain("checkpoint.captured");
  await run.cancel();
  expect((await run).status).toBe("CANCELLED");
  await deployment.start("checkpointer");
  expect(await deployment.complete("shell", session_id, "ls")).toMatchObject({
    content: "",
    metadata: { sandbox: { resumed: false } },
  });
});

test("a cancel that races the claim or the commit gives one outcome, and the files agree with it", async () => {
  const client = await clientOf(deployment);
  const session_id = newId();
  const results = [];
  // The delay homes in on the moment of the commit, wherever that lies on this machine.
  for (let turn = 0, delayMs = 0; turn < 24 || new Set(results.map((result) => result.status)).size < 2; turn++) {
    const run = client.run({ agent_id: "shell", session_id, message: `echo ${turn} >> log` });
    await run.accepted;
    await sleep(delayMs);
    await run.cancel();
    const events = await collect(run);
    expect(events.filter(({ event }) => /Completed|Cancelled|Error/.test(event))).toHaveLength(1);
    results.push({ turn, ...(await run) });
    delayMs = results[turn].status === "COMPLETED" ? delayMs / 3 : delayMs * 2 + 4;
  }
  const completed = results.filter((result) => result.status === "COMPLETED");
  expect(new Set(results.map((result) => result.status))).toEqual(new Set(["COMPLETED", "CANCELLED"]));
  expect((await deployment.complete("shell", session_id, "cat log")).content).toBe(
    completed.map(({ turn }) => `${turn}\n`).join(""),
  );
});
