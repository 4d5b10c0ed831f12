import { describe, expect, test } from "vitest";
import { onlyReads } from "../../services/runtime/harness/codex/only-reads.js";
import { shellQuote } from "../../shared/base/text.js";
import { boundRequest } from "../../shared/channel/bound-output.js";
import { scopeOf } from "../../shared/session/answers.js";
import {
  answer,
  cancel,
  GOES_ON,
  given,
  grant,
  leaseRunsOut,
  pause,
  progress,
  resume,
  run_id,
  running,
  save,
  start,
  tool,
} from "./given.js";

const steer = (message, changes = {}) => ({
  type: "steer",
  run_id,
  steering: { id: null, message, interrupt: false, author: null, ...changes },
});
const done = (steered) => progress(1, "capture", { steered });

describe("steering", () => {
  test("a message and the harness's end cannot pass each other", () => {
    expect(given(running(GOES_ON), steer("a")).when(done(0))).toEqual([]);
    expect(given(running(GOES_ON), steer("a")).when(done(1))).toMatchObject([{ type: "turn.capturing" }]);
    expect(() => given(running(GOES_ON), done(0)).when(steer("a"))).toThrow(/turn has ended/);
    expect(() => given(running(GOES_ON), cancel).when(steer("a"))).toThrow(/turn has ended/);
  });

  test("a turn that goes on after it had stopped listening does not take the late copy of a refused message", () => {
    const wentOn = given(running(GOES_ON), done(0), leaseRunsOut);
    expect(wentOn.turn.status).toBe("queued");
    expect(() => wentOn.when(steer("a"))).toThrow(/turn has ended/);
  });

  test("a repeat is the same message, and an id cannot be used for another", () => {
    const history = [running(GOES_ON), steer("a", { id: "k" }), done(1)];
    expect(given(history).when(steer("a", { id: "k" }))).toEqual([]);
    expect(() => given(history).when(steer("b", { id: "k" }))).toThrow(/used for another message/);
  });

  test("a turn takes a bounded number, and a bounded size", () => {
    for (const earlier of [Array(64).fill(steer("a")), Array(4).fill(steer("é".repeat(16_384)))])
      expect(() => given(running(GOES_ON), earlier).when(steer("a"))).toThrow(/Send this one as the next turn/);
  });

  test("a call that an interrupt has overtaken does not pause the turn, and one made after it does", () => {
    const history = [running(GOES_ON), steer("a", { interrupt: true }), steer("b")];
    const asks = (steered) => progress(1, "pause", { tools: [tool], steered });
    expect(given(history).when(asks(0))).toEqual([]);
    expect(given(history).when(asks(1))).toMatchObject([{ type: "turn.paused" }]);
  });

  test("an interrupt wakes a turn that has given up its computer, and a plain message waits", () => {
    const parked = [running(GOES_ON), pause(1), progress(1, "park")];
    expect(given(parked, steer("a")).turn.status).toBe("paused");
    expect(given(parked, steer("a", { interrupt: true })).turn).toMatchObject({
      status: "queued",
      answered: { call: { confirmed: false } },
    });
  });
});

describe("a question", () => {
  const options = [];
  const user_feedback_schema = [
    { question: "One?", header: "", options, multi_select: false },
    { question: "Many?", header: "", options, multi_select: true },
  ];
  const asked = [
    running(GOES_ON),
    save(1, "a"),
    progress(1, "pause", { tools: [{ tool_call_id: "q", tool_name: "Ask", tool_args: {}, user_feedback_schema }] }),
  ];
  const reply = (fields) => ({
    ...answer,
    continuation: { ...answer.continuation, answers: [{ tool_call_id: "q", ...fields }] },
  });
  const whole = reply({
    user_feedback_schema: [
      { question: "Many?", selected_options: ["x", "y"] },
      { question: "One?", selected_options: ["z"] },
    ],
  });

  test("is answered by its selections, in any order, and not by a yes", () => {
    expect(given(asked, whole).turn.answered.call.user_feedback_schema).toMatchObject([
      { selected_options: ["z"] },
      { selected_options: ["x", "y"] },
    ]);
    expect(() => given(asked).when(reply({ confirmed: true }))).toThrow(/"One\?" needs an answer/);
  });

  test("is not what an approval is, so selections approve nothing", () => {
    const selections = reply({
      tool_call_id: "call",
      confirmed: true,
      user_feedback_schema: [{ selected_options: ["x"] }],
    });
    expect(() => given(running(GOES_ON), pause(1)).when(selections)).toThrow(/is no question/);
  });

  test("keeps its answer through a crash, until a save point holds it", () => {
    const heard = [asked, whole, resume(1)];
    expect(given(heard).when(resume(1))).toEqual([]);
    expect(given(heard, leaseRunsOut, grant(2, GOES_ON), start(2)).turn.answered.call.confirmed).toBe(true);
    expect(given(heard, save(1, "b", "a")).turn.answered).toBeNull();
  });
});

test("an approval of edits for the session covers no file outside the workspace, and none that configures a tool", () => {
  const covers = (tool_name, tool_args) => scopeOf({ tool_name, tool_args }).key === "edits";
  expect(covers("Edit", { file_path: "/workspace/src/.gitignore" })).toBe(true);
  for (const path of [
    "/workspace/../home/agent/.bashrc",
    "/workspace/.git/hooks/pre-commit",
    "/workspace/a/.claude/x",
    "/workspace2/a",
  ]) {
    expect(covers("Write", { file_path: path }), path).toBe(false);
    expect(covers("apply_patch", { changes: [{ path: "/workspace/a", move_path: path }] }), path).toBe(false);
  }
});

test("an approval for the session covers no call that differs in the part that was too long to show", () => {
  const keyOf = (tool_name, tool_args) =>
    scopeOf(boundRequest(boundRequest({ tool_call_id: "1", tool_name, tool_args }))).key;
  const long = "x".repeat(100_000);
  for (const tool of ["Bash", "WebFetch"]) {
    const [approved, again, other] = ["ls", "ls", "rm"].map((end) => keyOf(tool, { command: `: ${long}; ${end} a` }));
    expect([again === approved, other === approved]).toEqual([true, false]);
  }
  expect(keyOf("Write", { file_path: "/workspace/a", content: long })).toBe("edits");
  expect(keyOf("Write", { file_path: `/workspace/${long}/../.git/config` })).not.toBe("edits");
});

test("while Codex plans, only commands that are known to read need no approval", () => {
  const reading = [
    "rg -n 'a|b > c' src/*.ts 2>/dev/null | head -20",
    "cd src && sed -n '1,200p' a.ts; sed -n '9,$p' b.ts",
    "git status --short && git log -3",
    "find . -name '*.py' | sort",
  ];
  const others = [
    "cat a > b",
    "ls; touch a",
    "ls\ntouch a",
    "ls & touch a",
    'echo "$(touch a)"',
    "echo `touch a`",
    "cat <(touch a)",
    "ls a#b; touch a",
    "sed -n 1p -i a",
    "find . -delete",
    "find . $'-\\x64elete'",
    "git diff --output=a",
    "git checkout .",
    "npm test",
  ];
  expect([...reading, ...others].filter((script) => onlyReads(`/bin/bash -lc ${shellQuote(script)}`))).toEqual(reading);
});
