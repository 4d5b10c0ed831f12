// Each setting, as the real harness shows it to the model or acts on it.
import { afterAll, describe, expect, test } from "vitest";
import { useDeployment } from "../support/deployment.js";
import { collect, newId } from "../support/http.js";
import { localCounter, needsToken, remoteCounter, serve } from "./servers.js";

const remote = await serve(needsToken(() => "made-up-mcp-token", remoteCounter()));
const open = await serve(remoteCounter());
afterAll(remote.stop);
afterAll(open.stop);

/** Beside this server, a process waits in vfork for a child that waits to open a pipe. */
const SPAWN =
  'import os; os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "/tmp/gate", 0, 0)])';
const spawningServer = {
  command: "bash",
  args: [
    "-c",
    `mkfifo /tmp/gate; /usr/bin/python3 -c '${SPAWN}' & exec "$0" "$@"`,
    localCounter.command,
    ...localCounter.args,
  ],
};

const kinds = {
  tuned: {
    system_prompt: "You are OWN-PROMPT.",
    instructions: "Mind ADDED-RULE.",
    reasoning_effort: "low",
    max_turns: 2,
    skills: ["wanted"],
  },
  equipped: {
    charts: true,
    mcp_servers: { local: localCounter, remote: { upstream: "counter" } },
    subagents: { poet: { description: "Writes verse", prompt: "You are THE-POET." } },
  },
  linked: { mcp_servers: { open: { url: `${open.url}/mcp` } }, allowed_hosts: [`127.0.0.1:${open.port}`] },
  spawning: { mcp_servers: { local: spawningServer } },
  plain: {},
  unread: { setting_sources: [] },
};
const agents = Object.fromEntries(
  ["claude", "codex"].flatMap((harness) =>
    Object.entries(kinds).map(([kind, own]) => [`${harness}-${kind}`, { harness, ...own }]),
  ),
);
agents["claude-tuned"].model = "claude-sonnet-4-6";
agents["claude-tuned"].tools = ["Bash", "Read", "Edit", "Skill"];
agents["claude-tuned"].disallowed_tools = ["Edit"];
agents["codex-tuned"].model = "gpt-5.5";
agents.shell = { harness: "shell" };
agents.reader = { harness: "codex", sandbox: "read-only" };
agents.strict = { harness: "claude" };
agents.lenient = { harness: "claude", require_native_resume: false };

const deployment = useDeployment({
  settings: { agents, upstreams: { counter: { kind: "mcp", url: `${remote.url}/mcp`, token: "made-up-mcp-token" } } },
});

/** What the model was last sent in a turn. */
async function sent(agent, session, fields = {}) {
  const probe = newId("probe");
  await deployment.complete(agent, session, probe, fields);
  return deployment.model.requestsWith(probe).at(-1).text;
}

async function reconfigure(changes) {
  await deployment.service("scheduler").stop();
  await deployment.start("scheduler", { agents: changes });
}

describe.each([
  ["claude", "CLAUDE.md", ".claude/skills"],
  ["codex", "AGENTS.md", ".agents/skills"],
])("%s", (harness, instructionFile, skillFolder) => {
  const writeSkills = `for s in wanted other; do mkdir -p ${skillFolder}/$s
    printf -- '---\\nname: %s\\ndescription: A skill\\n---\\nDo it.\\n' $s > ${skillFolder}/$s/SKILL.md; done`;
  const listsSkill = (text, name) => new RegExp(`- ${name}\\b`).test(text);

  test("takes its model, prompts, effort, tools, skills and turn limit from the agent", async () => {
    const [agent, session] = [`${harness}-tuned`, newId()];
    await deployment.complete("shell", session, writeSkills);
    const text = await sent(agent, session);
    const request = JSON.parse(text);
    expect(request.model).toBe(agents[agent].model);
    expect((request.output_config ?? request.reasoning).effort).toBe("low");
    expect(JSON.stringify(request.system ?? request.instructions ?? request.input)).toContain("OWN-PROMPT");
    expect(text).toContain("ADDED-RULE");
    expect([listsSkill(text, "wanted"), listsSkill(text, "other")]).toEqual([true, false]);
    if (harness === "claude") expect(request.tools.map(({ name }) => name).sort()).toEqual(["Bash", "Read", "Skill"]);

    const looping = await deployment.run(agent, session, "$ true\n$ true\n$ true\n$ true");
    expect(looping).toMatchObject({ error_type: "turn_incomplete", content: expect.stringContaining("max_turns") });
  });

  test("gives a conversation that has begun the agent's changed instructions", async () => {
    const [agent, session] = [`${harness}-tuned`, newId()];
    await sent(agent, session);
    await reconfigure({ [agent]: { instructions: "Mind LATER-RULE." } });
    expect((await sent(agent, session)).includes("LATER-RULE")).toBe(true);
    await reconfigure({});
  });

  test("reads the workspace's instructions and skills, and sees a change to them in a warm computer", async () => {
    const [agent, session] = [`${harness}-plain`, newId()];
    await deployment.complete("shell", session, `echo FIRST-RULE > ${instructionFile}; ${writeSkills}`);
    const first = await sent(agent, session);
    expect([first.includes("FIRST-RULE"), listsSkill(first, "other")]).toEqual([true, true]);
    await deployment.complete("shell", session, `echo SECOND-RULE > ${instructionFile}`);
    expect((await sent(agent, session)).includes("SECOND-RULE")).toBe(true);
    expect((await sent(`${harness}-unread`, session)).includes("SECOND-RULE")).toBe(false);
  });

  test("keeps its conversation through /clear, and starts one on the same files only when asked", async () => {
    const [agent, session] = [`${harness}-plain`, newId()];
    await deployment.complete(agent, session, "$ echo kept > file");
    await deployment.complete(agent, session, "/clear");
    expect((await deployment.complete(agent, session, "recall")).content).toContain("echo kept > file");
    const fresh = await deployment.complete(agent, session, "$ cat file", { new_conversation: "true" });
    expect(fresh.content).toBe("[scripted model]\nkept");
    expect((await deployment.complete(agent, session, "recall")).content).toBe(
      "[scripted model] Earlier prompts:\n$ cat file",
    );
  });

  test("after it has compacted, sends the same history cold as warm", async () => {
    const history = async (isCold) => {
      const [agent, session, probe] = [`${harness}-plain`, newId(), newId("probe")];
      await deployment.complete(agent, session, "hello");
      await deployment.complete(agent, session, "$ true\n@fill\n$ echo BEFORE-$((6*7))\n$ echo AFTER-$((6*7))");
      if (isCold) await deployment.dropComputer(session);
      await deployment.complete(agent, session, probe);
      return deployment.model.requestsWith(probe)[0].text.match(/\[scripted summary |(BEFORE|AFTER)-42/g);
    };
    const [warm, cold] = [await history(false), await history(true)];
    expect(warm).toEqual(expect.arrayContaining(["[scripted summary ", "AFTER-42"]));
    expect(cold).toEqual(warm);
  });

  test("uses an MCP server on an allowed host", async () => {
    const run = await deployment.complete(`${harness}-linked`, newId(), "@tool mcp__open__count {}");
    expect(run.content).toMatch(/^\[scripted model\]\ncall \d$/);
  });

  test("keeps a turn that ends while a helper is starting a program", async () => {
    // The child opens the path anew once it has been stopped, and then finds a file.
    const script = "until [ $(pgrep -cx python3) = 2 ]; do :; done; rm /tmp/gate; touch /tmp/gate; echo open";
    const run = await deployment.complete(`${harness}-spawning`, newId(), `$ ${script}`);
    expect(run.content).toContain("open");
  });

  test("answers in the shape of output_schema", async () => {
    const properties = { said: { type: "string" }, sure: { type: "boolean" } };
    const output_schema = JSON.stringify({
      type: "object",
      properties,
      required: ["said", "sure"],
      additionalProperties: false,
    });
    const run = await deployment.complete(`${harness}-plain`, newId(), "$ echo hi", { output_schema });
    expect(run.structured_output ?? run.content).toEqual({ said: "[scripted model]\nhi", sure: true });
  });

  describe("with tools of its own", () => {
    const [agent, session] = [`${harness}-equipped`, newId()];

    test("keeps its MCP servers between warm turns, and nothing that a command left running", async () => {
      const calls = "@tool mcp__local__count {}\n@tool mcp__remote__count {}";
      const events = await collect(
        await deployment.stream(
          agent,
          session,
          `${calls}\n$ setsid sleep 600 >/dev/null 2>&1 & until pgrep -x sleep >/dev/null; do :; done`,
        ),
      );
      const [, remoteCalls] = /^\[scripted model\]\ncall 1\ncall (\d+)/.exec(events.at(-1).content) ?? [];
      expect(remoteCalls, events.at(-1).content).toBeDefined();
      expect(events.find(({ name }) => name === "processes_ended")?.details.commands).toEqual(["sleep 600"]);
      const warm = await deployment.complete(agent, session, calls);
      expect(warm.content).toBe(`[scripted model]\ncall 2\ncall ${Number(remoteCalls) + 1}`);
    });

    test("draws a chart, and is told what to fix", async () => {
      const chart = { chart_type: "bar", data: [{ month: "May", sales: "3" }], config: { sales: "Sales" } };
      const lines = [chart, { ...chart, x_key: "month" }].map((args) => `@tool create_chart ${JSON.stringify(args)}`);
      const { content, tools } = await deployment.complete(agent, session, lines.join("\n"));
      expect(tools.map(({ tool_name }) => tool_name)).toEqual(["create_chart", "create_chart"]);
      expect(content).toContain("Chart validation failed: a bar chart needs x_key.");
      expect(JSON.parse(/```chart\n(.*)\n```/s.exec(content)[1]).data).toEqual([{ month: "May", sales: 3 }]);
      expect(deployment.model.requests.at(-1).text).toContain("copy that into your answer exactly");
    });

    test("delegates to a sub-agent, which has its own prompt and the same files, and resumes afterwards", async () => {
      const run = await deployment.complete(agent, session, "@agent poet $ echo $((6*7))-verses | tee poem");
      expect(run.content).toContain("42-verses");
      const delegation = run.tools.find(({ tool_name }) => /^(Agent|spawn_agent)$/.test(tool_name));
      expect(delegation.result).toContain("42-verses");
      expect(deployment.model.requestsWith("THE-POET").some(({ text }) => text.includes("42-verses"))).toBe(true);
      await deployment.dropComputer(session);
      expect((await deployment.complete(agent, session, "$ cat poem")).content).toBe("[scripted model]\n42-verses");
    });
  });
});

test("Codex's old sandbox setting holds, with a warning", async () => {
  const events = await collect(await deployment.stream("reader", newId(), "$ touch file 2>&1; echo status $?"));
  expect(events.find(({ name }) => name === "deprecated_setting").message).toContain("sandbox_mode: read-only");
  // Where the machine allows no namespace within a namespace, it must say so and not pretend.
  expect(events.at(-1).content).toMatch(/Read-only file system\s+status 1|needs user namespaces/);
});

test("an agent that changes harness fails, or where it allows that starts a new conversation and says so", async () => {
  const session = newId();
  for (const agent of ["strict", "lenient"]) await deployment.complete(agent, session, "hello");
  await reconfigure({ strict: { harness: "codex" }, lenient: { harness: "codex" } });
  expect((await deployment.run("strict", session, "recall")).error_type).toBe("native_state_missing");
  const events = await collect(await deployment.stream("lenient", session, "recall"));
  expect(events.map(({ name }) => name)).toContain("conversation_restarted");
  expect(events.at(-1)).toMatchObject({
    event: "RunCompleted",
    content: "[scripted model] There are no earlier prompts.",
  });
});

test("a warm turn finds shared memory as empty as a cold one would", async () => {
  const session = newId();
  await deployment.complete("shell", session, "echo x > /dev/shm/left");
  const warm = await deployment.complete("shell", session, "ls -A /dev/shm | wc -l");
  expect([warm.metadata.sandbox.resumed, warm.content]).toEqual([true, "0\n"]);
});
