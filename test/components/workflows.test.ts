import { describe, expect, test } from "vitest";
import { CORE_SERVICES, startDeployment, useDeployment } from "../support/deployment.js";
import { api, complete, publish, run, script, startedSteps, submit } from "./support.js";

const retry = (goto, max_loops) => ({ on_failure: { goto, max_loops } });

describe("a workflow", () => {
  const workflows = {
    one: { name: "One", steps: [script("only", "echo hi")] },
    relay: {
      steps: [
        script("first", 'printf %s "$WORKFLOW_INPUT"'),
        script("second", 'printf %s "$WORKFLOW_PREVIOUS" > said; echo middle'),
        script("third", 'printf %s "$WORKFLOW_STEP_FIRST" | cmp - said && ls && cat said'),
      ],
    },
    loud: { steps: [script("say", "printf 'a\\0b'; seq 100000"), script("hear", 'echo "$WORKFLOW_PREVIOUS"')] },
    loop: {
      steps: [
        script("fix", 'echo x >> tries; echo "$WORKFLOW_PREVIOUS" > told'),
        script(
          "check",
          'ls scrap; touch scrap; echo short; echo why >&2; [ $(wc -l < tries) = "$WORKFLOW_INPUT" ]',
          retry("fix", 2),
        ),
        script("done", "cat told"),
      ],
    },
    gated: {
      steps: [script("plan", "echo a >> log", { confirm: true }), script("ship", "echo b >> log", { confirm: true })],
    },
    slow: {
      steps: [
        script("keep", "echo kept > log"),
        script("wait", "echo lost > log; echo up; sleep 600"),
        script("never", "true"),
      ],
    },
  };
  const deployment = useDeployment({ settings: { workflows } });

  test("has AgentOS's events, numbered without gaps", async () => {
    const { events, content } = await complete(deployment, "workflow", "one", "go");
    const names = ["WorkflowStarted", "StepStarted", "RunContent", "StepOutput", "StepCompleted", "WorkflowCompleted"];
    expect(events).toMatchObject(
      names.map((event, event_index) => ({ event, event_index, workflow_id: "one", workflow_name: "One" })),
    );
    expect(events[4]).toMatchObject({ step_name: "only", step_index: 0, content: "hi\n" });
    expect(content).toBe("hi\n");
  });

  test("hands output to a script as text, and commits a recovery point for each step", async () => {
    const text = `'; touch a; ' "$(touch b)" \`touch c\` \\' \\\n$& {{previous}} é🙂\r\t\\x27\n\n`;
    const { content, run_id } = await complete(deployment, "workflow", "relay", text);
    expect(content).toBe(`said\n${text}`);
    expect(await deployment.sql("select id from recovery_points where run_id = $1", [run_id])).toHaveLength(3);
    expect(await deployment.sql("select from run_blueprints where run_id = $1", [run_id])).toEqual([]);
  });

  test("hands on the start and the end of a long output that holds NUL", async () => {
    const { content } = await complete(deployment, "workflow", "loud", "go");
    expect([content.slice(0, 7), content.slice(-14)]).toEqual(["a\ufffdb1\n2\n", "99999\n100000\n\n"]);
    expect(content.includes("[cut: ")).toBe(true);
    expect(content.length).toBeLessThan(34_000);
  });

  test("loops back with the reason until the check passes, and drops what a failed check wrote", async () => {
    const ended = await complete(deployment, "workflow", "loop", "3");
    expect(startedSteps(ended)).toEqual(["fix", "check", "fix", "check", "fix", "check", "done"]);
    expect(ended.content).toMatch(/^short\nThe script exited with status 1\. ls: .*scrap.*\nwhy/);
  });

  test("fails once its loops are used up, and keeps the steps that had finished", async () => {
    const ended = await run(deployment, "workflow", "loop", "4");
    expect(ended).toMatchObject({ status: "ERROR", error_type: "command_failed", last: { event: "WorkflowError" } });
    expect(startedSteps(ended)).toHaveLength(6);
    expect(ended.step_results).toMatchObject([
      { step_name: "fix", success: true },
      { step_name: "check", success: false, content: "short\n" },
    ]);
    expect((await deployment.complete("shell", ended.session_id, "cat tries")).content).toBe("x\nx\nx\n");
  });

  test("waits for each confirmation without a lease, and a refusal ends it", async () => {
    const gated = await submit(deployment, "workflow", "gated", "go");
    const first = await gated.paused();
    expect(await deployment.sql("select lease_epoch from turns where run_id = $1", [gated.run_id])).toEqual([
      { lease_epoch: null },
    ]);
    await first(true);
    const second = await gated.paused();
    expect(await first(true)).toMatchObject({ refused: { code: "not_paused" } });
    await second(false, "Not today.");
    const ended = await gated.ended();
    expect(ended).toMatchObject({ error_type: "step_rejected", content: "Step ship was not confirmed. Not today." });
    expect(ended.events.map(({ event }) => event).slice(0, 5)).toEqual([
      "WorkflowStarted",
      "StepPaused",
      "WorkflowPaused",
      "WorkflowContinued",
      "StepStarted",
    ]);
    expect((await deployment.complete("shell", ended.session_id, "cat log")).content).toBe("a\n");
  });

  test("is cancelled in the middle of a step, back to the step before", async () => {
    const slow = await submit(deployment, "workflow", "slow", "go");
    await expect.poll(async () => (await slow.record()).content).toBe("up\n");
    await slow.cancel();
    const ended = await slow.ended();
    expect(ended.last.event).toBe("WorkflowCancelled");
    expect(startedSteps(ended)).toEqual(["keep", "wait"]);
    expect((await deployment.complete("shell", ended.session_id, "cat log")).content).toBe("kept\n");
  });

  test("leaves a session that can be forked", async () => {
    const { session_id, run_id } = await complete(deployment, "workflow", "relay", "plums");
    const fork = await (
      await deployment.request(`/sessions/${session_id}/fork`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({ run_id }),
      })
    ).json();
    expect((await deployment.complete("shell", fork.session_id, "cat said")).content).toBe("plums");
  });

  test("keeps its definition for all its steps, even where a draft is edited under it", async () => {
    const config = (word) => ({ steps: [script("a", "true"), script("b", `echo ${word}`, { confirm: true })] });
    await api(deployment, 201, "POST /components", {
      name: "draft",
      component_type: "workflow",
      config: config("old"),
    });
    const pinned = await submit(deployment, "workflow", "draft", "go", { version: 1 });
    const answer = await pinned.paused();
    expect(await pinned.record()).toMatchObject({
      step_results: [{ step_name: "a" }],
      metadata: { agno_component_version: 1 },
    });
    await api(deployment, 200, "PATCH /components/draft/configs/1", { config: config("new") });
    await answer(true);
    expect(await pinned.ended()).toMatchObject({ content: "old\n", metadata: { agno_component_version: 1 } });
  });

  test.each([
    [[script("a", "echo {{ previous }}")], 'Write "$WORKFLOW_PREVIOUS" instead'],
    [[{ name: "a", agent: "shell" }], "Give the script as its message"],
    [[{ name: "a", agent: "nobody" }], "names the agent nobody"],
    [[{ name: "a", agent: "claude", ...retry("a", 1) }], "only a script can set off"],
    [[{ name: "a", agent: "claude", message: "{{steps.b}}" }], "names no step"],
    [[script("a", "true", retry("b", 1)), script("b", "true")], "this step or an earlier one"],
    [[script("a", "true"), script("a", "true")], "another step is called a"],
  ])("is refused with the remedy: %#", async (steps, detail) => {
    const body = { name: "bad", component_type: "workflow", config: { steps } };
    expect((await api(deployment, 400, "POST /components", body)).detail).toContain(detail);
  });

  test("stops a scheduler from starting where it is configured wrongly", async () => {
    const broken = { workflows: { broken: { steps: [{ name: "a", agent: "nobody" }] } } };
    await expect(deployment.start("scheduler", broken)).rejects.toThrow(/workflows.broken is not valid.*nobody/);
  });

  test("gives each of its own agents a conversation of its own", async () => {
    const id = await publish(deployment, "workflow", {
      agents: { left: { harness: "claude" }, right: { harness: "claude" } },
      steps: [
        { name: "a", agent: "left", message: "left hears {{input}}" },
        { name: "b", agent: "right", message: "right hears nothing" },
        { name: "c", agent: "left", message: "recall" },
      ],
    });
    const { content } = await complete(deployment, "workflow", id, "plums {{previous}}");
    expect(content).toContain("left hears plums {{previous}}");
    expect(content).not.toContain("right hears");
  });
});

test("Claude writes, the shell tests and Codex reviews, with the worker killed between two steps", async () => {
  const steps = [
    { name: "write", agent: "claude", message: "$ echo 'echo $(($1 + $2))' > add.sh; echo once >> writes" },
    script("test", '[ "$(bash add.sh 2 3)" = 5 ] && echo passed', retry("write", 1)),
    { name: "review", agent: "codex", message: "The tests said: {{previous}}\n$ cat add.sh writes" },
  ];
  const deployment = await startDeployment({
    settings: { workflows: { ship: { steps } } },
    start: CORE_SERVICES.filter((name) => name !== "checkpointer"),
  });
  try {
    const worker = await deployment.start("sandbox-local", {}, { apart: true });
    const shipping = await submit(deployment, "workflow", "ship", "Add two numbers.");
    // With no checkpointer, the first step stays captured and the second cannot begin.
    await expect.poll(() => deployment.sql("select status from turns")).toEqual([{ status: "committing" }]);
    await worker.kill();
    await deployment.start("checkpointer");
    await expect.poll(async () => (await shipping.events()).at(-1).event).toBe("StepCompleted");
    await deployment.start("sandbox-local");

    const ended = await shipping.ended();
    expect(ended.status, ended.content).toBe("COMPLETED");
    expect(startedSteps(ended)).toEqual(["write", "test", "review"]);
    expect(ended.content).toContain("echo $(($1 + $2))\nonce");
    expect(ended.content).not.toContain("once\nonce");
    expect(deployment.model.requestsWith("The tests said: passed")[0].path).toContain("/responses");
    const workers = ended.events
      .filter(({ event }) => event === "StepCompleted")
      .map((e) => e.metadata.sandbox.worker_id);
    expect(workers[0]).not.toBe(workers[1]);
  } finally {
    await deployment.stop();
  }
});
