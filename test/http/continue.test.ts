// Answering a paused run, over HTTP and on a socket. A workflow pauses without a harness, so these are quick.
import { expect, test } from "vitest";
import { useDeployment } from "../support/deployment.js";
import { collect, newId, serverEvents } from "../support/http.js";
import { got, indexes, openSocket, outcome, range, sendForm } from "./support.js";

const step = (name) => ({ name, agent: "shell", message: `printf ${name}`, confirm: true });
const deployment = useDeployment({ settings: { workflows: { gated: { steps: [step("one"), step("two")] } } } });
const RUNS = "/workflows/gated/runs";
const approve = ({ step_requirements }) => step_requirements.map((asked) => ({ ...asked, confirmed: true }));
const answer = (paused, fields) =>
  sendForm(deployment, `${RUNS}/${paused.run_id}/continue`, {
    step_requirements: JSON.stringify(approve(paused)),
    ...fields,
  });
const read = async (response) => collect(serverEvents(await response));

test("each stream ends at a pause, and the next carries only what is new", async () => {
  const first = await read(sendForm(deployment, RUNS, { message: "go" }));
  const paused = first.at(-1);
  expect(paused.event).toBe("WorkflowPaused");
  const resume = (fields) => read(sendForm(deployment, `${RUNS}/${paused.run_id}/resume`, fields));
  expect(await resume({ last_event_index: paused.event_index })).toMatchObject([{ event: "replay", status: "PAUSED" }]);

  const second = await read(answer(paused));
  expect([second[0].event, second.at(-1).event]).toEqual(["WorkflowContinued", "WorkflowPaused"]);
  expect((await answer(paused)).status).toBe(409);
  // A pause that has been answered does not end a replay.
  expect((await resume()).slice(1)).toEqual([...first, ...second]);

  const third = await read(answer(second.at(-1), { background: "true" }));
  expect(third.at(-1)).toMatchObject({ event: "WorkflowCompleted", content: "two" });
  const all = [...first, ...second, ...third];
  expect(indexes(all)).toEqual(range(0, all.length));
});

test("without a stream, a request waits for the next pause or the end, or answers 202", async () => {
  const { body: first } = await outcome(
    sendForm(deployment, RUNS, { message: "go", stream: "false", user_id: "alice" }),
  );
  expect(first).toMatchObject({ status: "PAUSED", workflow_id: "gated" });
  expect((await answer(first, { user_id: "bob" })).status).toBe(404);
  const { body: second } = await outcome(answer(first, { stream: "false" }));
  expect(second.status).toBe("PAUSED");
  expect(second.step_requirements).not.toEqual(first.step_requirements);
  expect(await outcome(answer(second, { stream: "false", background: "true" }))).toMatchObject({
    status: 202,
    body: { run_id: first.run_id, session_id: first.session_id },
  });
  await expect.poll(async () => (await got(deployment, `${RUNS}/${first.run_id}`)).status).toBe("COMPLETED");
});

test("a socket starts and continues a workflow", async () => {
  const socket = await openSocket(deployment.url, "/workflows/ws");
  const ids = { workflow_id: "gated", session_id: newId() };
  const proceed = (paused) => ({
    action: "continue-workflow",
    ...ids,
    run_id: paused.run_id,
    step_requirements: approve(paused),
  });
  const first = await socket.ask({ action: "start-workflow", ...ids, message: "go" }, { event: "WorkflowPaused" });
  const second = await socket.ask(proceed(first), { event: "WorkflowPaused" });
  const last = await socket.ask(proceed(second), { event: "WorkflowCompleted" });
  expect(indexes(socket.frames)).toEqual(range(0, last.event_index + 1));
});
