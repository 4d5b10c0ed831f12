// Questions, plans, and approvals that last.
import { describe, expect, test } from "vitest";
import { lines } from "../going-on/support.js";
import { factsOf } from "../support/client.js";
import { useDeployment } from "../support/deployment.js";
import { collect, newId } from "../support/http.js";
import { begin } from "./support.js";

const agents = {
  claude: { harness: "claude" },
  codex: { harness: "codex" },
  "claude-asks": { harness: "claude", permission_mode: "default" },
  "codex-asks": { harness: "codex", approval_mode: "ask" },
  "older-codex": { harness: "codex", model: "gpt-5.5", questions: true },
  planner: { harness: "claude", permission_mode: "plan" },
  shell: { harness: "shell" },
};
const ASK = "@ask Which database? | Postgres | SQLite";
const choose = (...selected_options) => ({ user_feedback_schema: [{ selected_options }] });

describe("in a computer that waits", () => {
  const deployment = useDeployment({ settings: { agents } });
  const goCold = (session) =>
    expect
      .poll(async () => (await deployment.request(`/sessions/${session}/computer`, { method: "DELETE" })).status)
      .toBe(204);

  describe.each(["claude", "codex"])("%s", (agent_id) => {
    test("is offered its question tool only if somebody is there, and takes a choice, or free text", async () => {
      const session_id = newId();
      const offered = () =>
        /"name":"(AskUserQuestion|request_user_input\w*)"/.test(deployment.model.requests.at(-1).text);
      const listed = await deployment.complete(agent_id, session_id, "@todo [x] Read | [>] Write | Test");
      expect(listed.tools).toMatchObject([
        {
          tool_name: "TodoWrite",
          tool_call_error: false,
          tool_args: { todos: [{ content: "Read" }, { status: "in_progress" }, { status: "pending" }] },
        },
      ]);
      expect(offered()).toBe(false);

      const asked = await deployment.stream(agent_id, session_id, lines(ASK, "@ask And its name?"), {
        questions: "true",
      });
      const { tools, run_id } = (await collect(asked)).at(-1);
      expect(offered()).toBe(true);
      const options = [{ label: "Postgres", description: expect.any(String) }, { label: "SQLite" }];
      expect(tools).toMatchObject([
        { user_feedback_schema: [{ question: "Which database?", options, multi_select: false }] },
      ]);

      // As AgentOS's clients do, it sends back all that it was given.
      const answer = (tool, ...selected_options) => {
        const user_feedback_schema = [{ ...tool.user_feedback_schema[0], selected_options }];
        const body = new URLSearchParams({
          stream: "false",
          tools: JSON.stringify([{ ...tool, user_feedback_schema }]),
        });
        return deployment.request(`/agents/${agent_id}/runs/${run_id}/continue`, { method: "POST", body });
      };
      const refused = await answer(tools[0], "Postgres", "SQLite");
      expect([refused.status, (await refused.json()).detail]).toEqual([400, expect.stringContaining("one label")]);
      const second = await (await answer(tools[0], "SQLite")).json();
      const done = await (await answer(second.requirements[0].tool_execution, "Call it ledger")).json();
      expect(done).toMatchObject({
        status: "COMPLETED",
        content: expect.stringMatching(/SQLite[\s\S]*Call it ledger/),
      });
      expect(done.tools[0]).toMatchObject({ answered: true, user_feedback_schema: [{ selected_options: ["SQLite"] }] });
    });

    test("proposes a plan, revises it, carries it out once it is approved, and plans no more", async () => {
      const message = lines("@plan # Plan\\n\\n1. Write it", "@write done.txt yes");
      const { run, client, paused, answer } = await begin(deployment, { agent_id, message, plan: true });
      const first = await paused();
      expect(first).toMatchObject({
        tool_name: "ExitPlanMode",
        tool_args: { plan: expect.stringContaining("# Plan\n\n1. Write it") },
      });
      await answer(first, { confirmed: false, confirmation_note: "Add tests." });
      const second = await paused();
      expect(second.tool_args.plan).toContain("Add tests.");
      await answer(second, { confirmed: true });
      expect(await run).toMatchObject({
        status: "COMPLETED",
        metadata: { sandbox: { changes: { files: [{ path: "done.txt" }] } } },
      });
      const next = await client.run({ agent_id, session_id: run.session_id, message: "@write more.txt yes" });
      expect(next).toMatchObject({ status: "COMPLETED", metadata: { sandbox: { changes: { total: 1 } } } });
    });

    test("reads freely while it plans, and asks before an edit, though it otherwise would not", async () => {
      const message = lines("$ ls -a | grep -v 'a b'", "@write early.txt");
      const { run, paused } = await begin(deployment, { agent_id, message, plan: true });
      expect((await paused()).diff).toContain("+++ b/early.txt");
      await run.cancel();
    });

    test("shows an edit as a diff, and asks no more for what was approved for the session", async () => {
      const asks = { agent_id: `${agent_id}-asks`, session_id: newId() };
      const first = await begin(deployment, {
        ...asks,
        message: lines("@write a.txt one", "@write b.txt two", "$ touch c"),
      });
      const edit = await first.paused();
      expect(edit).toMatchObject({
        diff: "--- /dev/null\n+++ b/a.txt\n@@ -0,0 +1,1 @@\n+one\n",
        for_session_covers: "all edits in the workspace",
      });
      await first.answer(edit, { confirmed: true, for_session: true });
      const command = await first.paused();
      expect(command.tool_args.command).toContain("touch c");
      await first.answer(command, { confirmed: true, for_session: true });
      await first.run;

      await goCold(asks.session_id);
      const second = await begin(deployment, { ...asks, message: lines("@write d.txt", "$ touch c", "$ touch other") });
      expect((await second.paused()).tool_args.command).toContain("touch other");
      await second.run.cancel();
    });
  });

  test("an agent may be set to ask, and its question may be declined, also where Codex waits for the answer", async () => {
    const { run, paused, answer } = await begin(deployment, { agent_id: "older-codex", message: lines(ASK, ASK) });
    const first = await paused();
    expect(first.user_feedback_schema).toMatchObject([
      { header: "Choice", options: [{ description: "Choose Postgres." }, {}] },
    ]);
    await answer(first, choose("SQLite"));
    await answer(await paused(), { confirmed: false });
    expect((await run).content).toMatch(/SQLite[\s\S]*declined to answer/);
  });

  test("an agent that always plans keeps its plan's file and its approval, in a cold computer too", async () => {
    const { run, client, paused, answer } = await begin(deployment, {
      agent_id: "planner",
      message: "@plan Sow the beans",
    });
    const plan = await paused();
    await answer(plan, { confirmed: true });
    await run;
    await goCold(run.session_id);
    const read = `@tool Read ${JSON.stringify({ file_path: plan.tool_args.planFilePath })}`;
    const next = await client.run({
      agent_id: "planner",
      session_id: run.session_id,
      message: lines(read, "@tool ExitPlanMode {}"),
    });
    expect(next.tools).toMatchObject([
      { result: expect.stringContaining("Sow the beans") },
      { result: expect.stringContaining("not in plan mode") },
    ]);
  });

  test("Codex is told when it plans, and in the next turn that it no longer does, though no plan was approved", async () => {
    const session = newId();
    const mode = () => [...deployment.model.requests.at(-1).text.matchAll(/<collaboration_mode>(#.{40})/g)].at(-1)[1];
    await deployment.complete("codex", session, "hello", { plan: "true" });
    expect(mode()).toContain("Plan");
    await deployment.complete("codex", session, "@write unasked.txt");
    expect(mode()).toContain("Default");
  });

  test("a script cannot plan, and is not run", async () => {
    const { run } = await begin(deployment, { agent_id: "shell", message: "touch ran", plan: true });
    expect(await run).toMatchObject({ status: "ERROR", content: expect.stringContaining("cannot plan") });
  });
});

describe("with no computer", () => {
  const deployment = useDeployment({ settings: { agents, worker: { paused_computer_seconds: 0 } } });

  test.each(["claude", "codex"])(
    "%s gets the answer to its question and to its plan, and asks neither again",
    async (agent_id) => {
      const message = lines(ASK, "@plan Use it", "@write done.txt yes");
      const { run, paused, answer } = await begin(deployment, { agent_id, message, plan: true, questions: true });
      const replies = [choose("SQLite"), { confirmed: true }];
      for (const [at, reply] of replies.entries()) {
        const tool = await paused();
        await expect
          .poll(async () => (await factsOf(deployment, run)).filter((type) => type === "turn.parked").length)
          .toBe(at + 1);
        await answer(tool, reply);
      }
      expect(await run).toMatchObject({
        status: "COMPLETED",
        content: expect.stringContaining("SQLite"),
        metadata: { sandbox: { continued: 2, changes: { files: [{ path: "done.txt" }] } } },
      });
    },
  );
});
