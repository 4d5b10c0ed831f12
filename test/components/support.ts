// Runs of any type of component, and the /components routes, as a user reaches them.
import { expect } from "vitest";
import { TurnRequested } from "../../schemas/requests.js";
import { finalStatus } from "../../schemas/run-events.js";
import { subjects } from "../../schemas/subjects.js";
import { RunFeed } from "../../shared/bus/run-feed.js";
import { readReplayPage, readRun } from "../../shared/db/reads.js";
import { newId } from "../support/http.js";

/** Submits over NATS, and resolves once the run is accepted. */
export async function submit(deployment, component_type, agent_id, message, fields = {}) {
  const ids = { run_id: fields.run_id ?? newId("r"), session_id: fields.session_id ?? newId() };
  const db = { query: deployment.sql };
  const request = TurnRequested.parse({
    type: "turn.requested",
    v: 1,
    ...ids,
    component_type,
    agent_id,
    message,
    ...fields,
  });
  const feed = new RunFeed(deployment.bus, ids, (from) => readReplayPage(db, ids, from));
  await feed.submit(request, AbortSignal.timeout(60_000)).finally(() => feed.close());
  const events = async () => (await readReplayPage(db, ids, 0)).events;
  const record = () => readRun(db, ids.run_id);
  const call = (subject, type, rest) =>
    deployment.bus.call(subject, { session: ids.session_id }, { type, v: 1, ...ids, ...rest });
  return {
    ...ids,
    events,
    record,
    ended: async () => {
      await expect.poll(async () => (await record()).status, { timeout: 150_000 }).toMatch(/COMPLETED|ERROR|CANCELLED/);
      const all = await events();
      return { ...(await record()), events: all, last: all.find(finalStatus) };
    },
    /** Waits for a step to ask, and returns how to answer it. */
    paused: async () => {
      await expect.poll(async () => (await record()).status).toBe("PAUSED");
      const [{ step_id }] = (await events()).at(-1).step_requirements;
      return (confirmed, confirmation_note = undefined) =>
        call(subjects.continue, "continue.requested", {
          answers: [{ tool_call_id: step_id, confirmed, confirmation_note }],
        });
    },
    cancel: () => call(subjects.cancel, "cancel.requested", {}),
  };
}

export async function run(deployment, type, id, message, fields = {}) {
  return (await submit(deployment, type, id, message, fields)).ended();
}

export async function complete(deployment, type, id, message, fields = {}) {
  const ended = await run(deployment, type, id, message, fields);
  expect(ended.status, `${ended.error_type}: ${ended.content}`).toBe("COMPLETED");
  return ended;
}

export const startedSteps = ({ events }) =>
  events.filter(({ event }) => event === "StepStarted").map((e) => e.step_name);

/** Sends JSON, checks the status and returns the answer. */
export async function api(user, status, line, body = undefined) {
  const [method, path] = line.split(" ");
  const headers = body && { "content-type": "application/json" };
  const response = await user.request(path, { method, headers, body: JSON.stringify(body) });
  const text = await response.text();
  expect(response.status, `${line}: ${text}`).toBe(status);
  return text && JSON.parse(text);
}

/** Stores and publishes a component, and returns its id. */
export async function publish(user, component_type, config) {
  const body = { name: newId("c"), component_type, config, stage: "published" };
  return (await api(user, 201, "POST /components", body)).component_id;
}

export const script = (name, message, rest = {}) => ({ name, agent: "shell", message, ...rest });
