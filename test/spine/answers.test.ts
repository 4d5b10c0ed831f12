// However much a run says, it ends, and its answer is kept.

import { describe, expect, onTestFinished, test } from "vitest";
import { limits, MiB } from "../../schemas/limits.js";
import { writeMessage } from "../../shared/scripted-model/anthropic.js";
import { OutputAllowance } from "../../shared/worker/output-allowance.js";
import { complete, script, submit } from "../components/support.js";
import { useDeployment } from "../support/deployment.js";
import { collect, newId } from "../support/http.js";
import { withoutLastWords } from "../support/silence.js";

const LOUD = "head -c 700K /dev/zero | tr '\\0' x; printf '\\0'";
const deployment = useDeployment({
  settings: {
    agents: {
      shell: { harness: "shell" },
      claude: { harness: "claude", limits: { runtime_mb: 64 } },
      codex: { harness: "codex" },
    },
    workflows: {
      loud: {
        steps: [
          script("first", `${LOUD}; echo; echo round >> rounds; wc -l < rounds`),
          script("check", `${LOUD}; test $(wc -l < rounds) = 3`, { on_failure: { goto: "first", max_loops: 2 } }),
          script("last", 'echo "${WORKFLOW_STEP_FIRST: -2}"'),
        ],
      },
    },
  },
});

describe("an attempt's allowance", () => {
  const streamed = (allowance, outputs) =>
    outputs.flatMap((output) =>
      [...allowance.admit(output)].map((admitted) => {
        allowance.count(output, JSON.stringify(admitted).length, 1);
        return admitted;
      }),
    );
  const text = (content) => ({ event: "RunContent", content });
  const call = (content) => ({
    event: "ToolCallStarted",
    tool: { tool_name: "Write", tool_args: { path: "a", content } },
  });
  const thought = { event: "RunContent", content: "", reasoning_content: "t".repeat(30_000) };

  test("for tool calls and reasoning takes nothing from that for text", () => {
    const outputs = [...Array(400).fill(call("x".repeat(30_000))), ...Array(400).fill(thought), text("the answer")];
    const all = streamed(new OutputAllowance(true), outputs);
    expect(all.at(-1)).toEqual(text("the answer"));
    expect(all.filter(({ name }) => name === "output_cut")).toHaveLength(2);
    const calls = all.filter(({ tool }) => tool);
    expect([calls.length, calls.at(-1).tool.tool_args]).toEqual([
      400,
      { path: "a", content: expect.stringContaining("[cut: ") },
    ]);
    expect(JSON.stringify(all).length).toBeLessThan(2 * limits.turnOutputBytes + MiB);
  });

  test("for text still lets a model's last message through", () => {
    const outputs = [...Array(limits.turnOutputEvents + 10).fill(text("a")), call("x"), text("the "), text("answer")];
    const [ofModel, ofScript] = [new OutputAllowance(true), new OutputAllowance(false)];
    for (const allowance of [ofModel, ofScript])
      expect(streamed(allowance, outputs).at(-2).content).toContain("[cut: ");
    expect([ofModel.takeAnswer(), ofScript.takeAnswer()]).toEqual(["\n\nthe answer", ""]);
  });
});

test("a workflow whose steps say much has each step's latest result, in the order of the steps", async () => {
  const run = await complete(deployment, "workflow", "loud", "go");
  expect(run.content).toBe("3\n\n");
  expect(run.step_results.map(({ step_name, success, content }) => [step_name, success, content.slice(-2)])).toEqual([
    ["first", true, "3\n"],
    ["check", true, "x\0"],
    ["last", true, "\n\n"],
  ]);
});

describe("work that has crashed its service", () => {
  /** As a service leaves it that has died at the work, after `earlier` crashes. */
  const leaveMark = (service, key, earlier) =>
    deployment.sql("insert into work_marks values ($1, $2, 'a dead process', 0, $3)", [service, key, earlier]);

  test.each([
    [0, { status: "COMPLETED" }],
    [1, { status: "ERROR", error_type: "internal_error", content: expect.stringContaining("set aside") }],
  ])("%d times before is tried again or set aside, and the session goes on", async (earlier, expected) => {
    const [run_id, session_id] = [newId("r"), newId()];
    await leaveMark("committer", run_id, earlier);
    const run = await submit(deployment, "agent", "shell", `echo kept > a; ${LOUD}`, { run_id, session_id });
    expect(await run.ended()).toMatchObject(expected);
    expect(await (await deployment.request(`/sessions/${session_id}/files/a?run_id=${run_id}`)).text()).toBe("kept\n");
    await deployment.complete("shell", session_id, "true");
    await expect.poll(() => deployment.sql("select from work_marks")).toEqual([]);
  });

  test("twice in verification is rejected, and the session goes on", async () => {
    await deployment.service("checkpointer").stop();
    const run = await deployment.submit("shell", newId(), "head -c 9M /dev/urandom > large");
    const captured = async () => (await deployment.sql("select state from turns"))[0].state.report?.capture.checkpoint;
    await expect.poll(captured).toBeDefined();
    await leaveMark("checkpointer", await captured(), 1);
    await deployment.start("checkpointer");
    expect(await deployment.ended(run)).toMatchObject({
      error_type: "checkpoint_rejected",
      content: expect.stringContaining("set aside"),
    });
    await deployment.complete("shell", run.session_id, "true");
  });
});

test.each(["claude", "codex"])("%s, saying nothing after a tool call, completes with a notice", async (agent) => {
  const session = newId();
  const speakAgain = deployment.model.intercept(withoutLastWords);
  const events = await collect(await deployment.stream(agent, session, "@say First.\n$ touch a")).finally(speakAgain);
  expect(events.slice(-2)).toMatchObject([{ name: "no_answer" }, { event: "RunCompleted" }]);
  expect((await deployment.poll(events.at(-1))).warning).toContain("without an answer");
  expect(await deployment.complete(agent, session, "$ ls")).not.toHaveProperty("warning");
});

test("Claude's saved outputs never fill its folder, and a new conversation drops the old one", async () => {
  const session = newId();
  const print = "$ head -c 9M /dev/zero | tr '\\0' x";
  const files = async () =>
    (await deployment.complete("shell", session, "find /runtime/conversations -type f")).content;
  const first = await deployment.complete(
    "claude",
    session,
    `${`${print}\n`.repeat(8)}$ head -c 1M /dev/zero | tr '\\0' y`,
  );
  expect((await files()).match(/tool-results/g)).toHaveLength(1);
  const filled = await deployment.run("claude", session, "$ cd /runtime/conversations/*/ && head -c 33M /dev/zero > a");
  expect([filled.error_type, filled.content]).toEqual([
    "checkpoint_too_large",
    expect.stringContaining("Send new_conversation"),
  ]);
  await deployment.complete("claude", session, "hello", { new_conversation: "true" });
  expect(await files()).not.toContain(first.metadata.sandbox.native_metadata.session_id);
});

test("Claude's answer is kept after it has written 150 files of 30 KB", async () => {
  const write = (_, at) => ({ tool: "Write", args: { file_path: `/workspace/${at}`, content: "x".repeat(30_000) } });
  const writes = [{ calls: Array.from({ length: 150 }, write) }];
  onTestFinished(
    deployment.model.intercept(({ text }) => {
      const { events } = writeMessage(
        JSON.parse(text),
        { leads: [], move: writes.pop() ?? { text: "All are written." } },
        1000,
      );
      const body = events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
      return { status: 200, headers: { "content-type": "text/event-stream" }, body };
    }),
  );
  const events = await collect(await deployment.stream("claude", newId(), "Write them."));
  const run = await deployment.poll(events.at(-1));
  expect(events.filter(({ name }) => name === "output_cut")).toHaveLength(1);
  expect([events.at(-1).content, run.content]).toEqual(Array(2).fill("All are written."));
  expect([run.status, run.tools.length, run.metadata.sandbox.changes.total]).toEqual(["COMPLETED", 150, 150]);
});
