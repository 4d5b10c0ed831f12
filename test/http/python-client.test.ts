// What agno's Python client needs in order to parse an answer, as read from its `from_dict` methods in version 2.9.0.
import { expect, test } from "vitest";
import { z } from "zod";
import { useDeployment } from "../support/deployment.js";
import { collect, newId, serverEvents } from "../support/http.js";

const StepMetrics = z.object({ step_name: z.string(), executor_type: z.string(), executor_name: z.string() });
const WorkflowMetrics = z.object({ steps: z.record(z.string(), StepMetrics) });
const Workflow = z.object({
  metrics: WorkflowMetrics.optional(),
  step_results: z.array(z.object({})).optional(),
  step_requirements: z.array(z.object({ step_id: z.string() })).optional(),
});
const File = z.object({ id: z.string().min(1), filename: z.string() });
/** It logs any other, and goes on. */
const KNOWN_EVENTS =
  /^(Workflow(Started|Paused|Completed|Cancelled|Error)|Step(Started|Output|Paused|Completed|Error)|RunContent)$/;

const steps = [
  { name: "first", agent: "shell", message: "echo one" },
  { name: "second", agent: "shell", message: "echo two", confirm: true },
];
const deployment = useDeployment({
  settings: { agents: { shell: { harness: "shell" } }, workflows: { two: { steps } } },
});

test("it can read a workflow that pauses and ends, streamed or fetched", async () => {
  const session_id = newId();
  const post = async (path, fields) => {
    const body = new URLSearchParams({ session_id, ...fields });
    return collect(serverEvents(await deployment.request(`/workflows/two/runs${path}`, { method: "POST", body })));
  };
  const before = await post("", { message: "go" });
  const { run_id, step_requirements } = before.at(-1);
  const fetchRun = async () =>
    (await deployment.request(`/workflows/two/runs/${run_id}?session_id=${session_id}`)).json();
  const paused = await fetchRun();
  const confirmed = step_requirements.map(({ step_id }) => ({ step_id, confirmed: true }));
  const after = await post(`/${run_id}/continue`, { step_requirements: JSON.stringify(confirmed) });
  const ended = await fetchRun();

  expect([paused.status, ended.status, after.at(-1).event]).toEqual(["PAUSED", "COMPLETED", "WorkflowCompleted"]);
  for (const shown of [paused, ended, ...before, ...after]) Workflow.parse(shown);
  const step = (step_name) => ({ step_name, executor_type: "agent", executor_name: "shell" });
  for (const { metrics } of [ended, after.at(-1)]) {
    const { first, second } = metrics.steps;
    expect([first, second]).toMatchObject([step("first"), step("second")]);
    expect(first.metrics.duration + second.metrics.duration).toBeCloseTo(metrics.duration, 2);
  }
  const unknown = [...before, ...after].map(({ event }) => event).filter((name) => !KNOWN_EVENTS.test(name));
  expect(unknown).toEqual(["WorkflowContinued"]);
});

test("it can read a run's files, each by an id of its own", async () => {
  const files = ["a.txt", "b.txt"].map((filename) => ({ filename, content: "text", mime_type: "text/plain" }));
  const { input } = await deployment.complete("shell", newId(), "true", { input_files: JSON.stringify(files) });
  expect(
    new Set(
      z
        .array(File)
        .parse(input.files)
        .map(({ id }) => id),
    ).size,
  ).toBe(2);
});
