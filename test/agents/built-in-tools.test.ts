// Every tool that a harness offers its model is called here. An upgrade that brings a new one fails until it is tried too.
import { expect, onTestFinished, test } from "vitest";
import { useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { localCounter } from "./servers.js";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const NOTEBOOK = { cells: [{ cell_type: "code", id: "c", source: "1" }], metadata: {}, nbformat: 4, nbformat_minor: 5 };
/** They wait for a person, so they are tried with the questions and the plans. */
const ASKING = [
  "AskUserQuestion",
  "EnterPlanMode",
  "ExitPlanMode",
  "request_user_input",
  "request_user_input_async",
  "message_user__request_user_input",
];

const deployment = useDeployment({
  settings: {
    agents: {
      claude: { harness: "claude" },
      "in code mode": { harness: "codex", mcp_servers: { local: localCounter } },
      "with plain calls": { harness: "codex", model: "gpt-5.5" },
      shell: { harness: "shell" },
    },
  },
});

const namesOf = (list) =>
  [...new Set(list)].filter((name) => !ASKING.includes(name) && !name.startsWith("mcp__")).sort();

/** A harness that leaves an unknown file in its folder is ended, so that each next turn would wait for a new one. */
async function harnessProcess(agent, session) {
  const { content } = await deployment.complete(agent, session, "$ echo pid=$PPID", { questions: "true" });
  return /pid=\d+/.exec(content)[0];
}

test("Claude Code's tools all work, and its process takes the next turn", async () => {
  const session = newId();
  const skill = "---\nname: greet\ndescription: Greets\n---\n<greeting>Hello</greeting>";
  await deployment.complete(
    "shell",
    session,
    `mkdir -p .claude/skills/greet; echo '${skill}' > .claude/skills/greet/SKILL.md; echo '${JSON.stringify(NOTEBOOK)}' > n.ipynb`,
  );
  const notebook_path = "/workspace/n.ipynb";
  const calls = [
    ["ToolSearch", { query: "select:NotebookEdit,TodoWrite,WebFetch,WebSearch" }],
    ["Write", { file_path: "/workspace/a", content: "one" }],
    ["Edit", { file_path: "/workspace/a", old_string: "one", new_string: "two" }],
    // It tidies its folder some five seconds after its start.
    ["Bash", { command: "cat a; sleep 6" }, "two"],
    ["Read", { file_path: notebook_path }],
    ["NotebookEdit", { notebook_path, cell_id: "c", new_source: "2" }, "Updated"],
    ["TodoWrite", { todos: [{ content: "Try", status: "completed", activeForm: "Trying" }] }],
    ["ReportFindings", { findings: [] }],
    ["WebSearch", { query: "anything" }, "[scripted model]"],
    ["Agent", { subagent_type: "general-purpose", description: "Ask", prompt: "$ cat a" }, "two"],
    ["Skill", { skill: "greet" }],
  ];
  const before = await harnessProcess("claude", session);
  const probe = newId("probe");
  const prompt = [probe, ...calls.map(([name, args]) => `@tool ${name} ${JSON.stringify(args)}`)].join("\n");
  const { tools } = await deployment.complete("claude", session, prompt, { questions: "true" });
  for (const [name, , result = ""] of calls) {
    const call = tools.find(({ tool_name }) => tool_name === name);
    expect(call).toMatchObject({ tool_name: name, tool_call_error: false, result: expect.stringContaining(result) });
  }
  expect(await harnessProcess("claude", session)).toBe(before);

  // It always speaks https, so here it is only shown to meet the agent's network rules.
  const fetching = `@tool ToolSearch {"query":"select:WebFetch"}\n@tool WebFetch {"url":"https://docs.acme.test/","prompt":"Say"}`;
  let denied: unknown;
  for await (const event of await deployment.stream("claude", session, fetching))
    if (event.name === "network_denied") denied = event.details.host;
  expect(denied).toContain("docs.acme.test");

  const first = JSON.parse(deployment.model.requestsWith(probe)[0].text);
  const [, deferred] = /before calling them:\\n(.*?)\\n\\n/.exec(JSON.stringify(first.messages));
  const offered = [...first.tools.flatMap((tool) => (tool.defer_loading ? [] : tool.name)), ...deferred.split("\\n")];
  expect(namesOf(offered)).toEqual(namesOf([...calls.map(([name]) => name), "WebFetch"]));
});

/** Has the model make these calls one after another. Gives each one's output, and the tools that were offered. */
async function callInCodex(agent, items) {
  const probe = newId("probe");
  let made = 0;
  onTestFinished(
    deployment.model.intercept(({ text }) => {
      if (!text.includes(probe) || made === items.length) return undefined;
      const item = typeof items[made] === "function" ? items[made](text) : items[made];
      const events = [
        { type: "response.output_item.done", item: { ...item, call_id: `call_${made++}` } },
        { type: "response.completed", response: { id: `resp_${made}` } },
      ];
      const body = events.map((event) => `data: ${JSON.stringify(event)}\n\n`);
      return { status: 200, headers: { "content-type": "text/event-stream" }, body };
    }),
  );
  const session = newId();
  await deployment.complete("shell", session, `echo ${PIXEL} | base64 -d > pixel.png`);
  const before = await harnessProcess(agent, session);
  const run = await deployment.complete(agent, session, probe, { questions: "true" });
  const { input, tools } = JSON.parse(deployment.model.requestsWith(probe).at(-1).text);
  expect(await harnessProcess(agent, session)).toBe(before);
  const given = tools ?? input.filter(({ type }) => type === "additional_tools").flatMap((item) => item.tools);
  return {
    run,
    offered: given.flatMap((tool) => tool.tools ?? tool).map(({ name, type }) => name ?? type),
    outputs: input
      .filter(({ type, call_id }) => type?.endsWith("_output") && /^call_\d+$/.test(call_id))
      .map((item) => JSON.stringify(item.output ?? item.tools)),
  };
}

const call = (name, args, namespace = undefined) => ({
  type: "function_call",
  name,
  namespace,
  arguments: JSON.stringify(args),
});
const script = (input) => ({ type: "custom_tool_call", name: "exec", input });
const PATCH = "*** Begin Patch\n*** Add File: b\n+patched\n*** End Patch";
const PLAN = { plan: [{ step: "Try", status: "completed" }] };
const DELEGATING = [
  ["list_agent_models", call("list_agent_models", {}), /gpt-/],
  ...[
    ["spawn_agent", { task_name: "one", message: "$ true", fork_turns: "none" }, /root\/one/],
    ["wait_agent", {}, /timed_out\W+false/],
    ["list_agents", {}, /root\/one/],
    ["send_message", { target: "one", message: "Thanks" }, /^""$/],
    ["followup_task", { target: "one", message: "@wait 600" }, /^""$/],
    ["interrupt_agent", { target: "one" }, /previous_status/],
  ].map(([name, args, output]) => [name, call(name, args, "collaboration"), output]),
];

test("Codex's tools all work in code mode", async () => {
  const inside = (name, args, output) => [name, script(`text(await tools.${name}(${JSON.stringify(args)}))`), output];
  const calls = [
    ["exec", script('text("<" + ALL_TOOLS.map(({ name }) => name) + ">")'), /exec_command/],
    inside("apply_patch", PATCH, /Script completed/),
    inside("exec_command", { cmd: "cat b; cat", tty: true, yield_time_ms: 1000 }, /session_id/),
    [
      "write_stdin",
      (sent) =>
        script(`text(await tools.write_stdin({session_id: ${/session_id\W+(\d+)/.exec(sent)[1]}, chars: "typed\\n"}))`),
      /typed/,
    ],
    inside("view_image", { path: "/workspace/pixel.png" }, /data:/),
    inside("update_plan", PLAN, /Script completed/),
    inside("clock__curr_time", {}, /current_time/),
    inside("list_mcp_resources", {}, /resources/),
    inside("list_mcp_resource_templates", {}, /resourceTemplates/),
    inside("read_mcp_resource", { server: "local", uri: "counter://none" }, /resources\/read/),
    [
      "exec",
      script('// @exec: {"yield_time_ms": 0}\nawait new Promise((done) => setTimeout(done, 300)); text("late")'),
      /cell ID/,
    ],
    ["wait", (sent) => call("wait", { cell_id: [...sent.matchAll(/cell ID (\d+)/g)].at(-1)[1] }), /late/],
    ["sleep", call("sleep", { duration_ms: 1 }, "clock"), /completed/],
    ["send_message_to_user_async", call("send_message_to_user_async", { message: "TOLD" }), /accepted/],
    ...DELEGATING,
  ];
  const { run, offered, outputs } = await callInCodex(
    "in code mode",
    calls.map(([, item]) => item),
  );
  expect(outputs).toEqual(calls.map(([, , output]) => expect.stringMatching(output)));
  expect(run.content).toMatch(/^TOLD\n\n/);
  const nested = /<(.*)>/.exec(outputs[0])[1].split(",");
  expect(namesOf([...offered, ...nested])).toEqual(namesOf(calls.map(([name]) => name)));
});

test("Codex's tools all work with plain calls", async () => {
  const calls = [
    ["apply_patch", { type: "custom_tool_call", name: "apply_patch", input: PATCH }, /Success/],
    ["exec_command", call("exec_command", { cmd: "cat b; cat", tty: true, yield_time_ms: 1000 }), /session ID/],
    [
      "write_stdin",
      (sent) => call("write_stdin", { session_id: Number(/session ID (\d+)/.exec(sent)[1]), chars: "typed\n" }),
      /typed/,
    ],
    ["view_image", call("view_image", { path: "pixel.png" }), /input_image/],
    [
      "tool_search",
      { type: "tool_search_call", execution: "client", arguments: { query: "user input" } },
      /request_user_input/,
    ],
    ["update_plan", call("update_plan", PLAN), /Plan updated/],
    ...DELEGATING,
  ];
  const { run, offered, outputs } = await callInCodex(
    "with plain calls",
    calls.map(([, item]) => item),
  );
  expect(outputs).toEqual(calls.map(([, , output]) => expect.stringMatching(output)));
  expect(run.tools.map(({ tool_name }) => tool_name)).toEqual(expect.arrayContaining(["apply_patch", "view_image"]));
  expect(namesOf(offered)).toEqual(namesOf(calls.map(([name]) => name)));
});
