import { join } from "node:path";
import { expect, test } from "vitest";
import { indexes, outcome, range, sendForm } from "../http/support.js";
import { useDeployment } from "../support/deployment.js";
import { gate } from "../support/gate.js";
import { collect, newId, serverEvents } from "../support/http.js";
import { api, publish } from "./support.js";

const members = (leader) => ({
  scribe: { description: "Writes things down.", prompt: `You are the scribe of ${leader}.` },
});
const deployment = useDeployment({
  settings: {
    teams: { desk: { leader: "claude", members: members("claude") } },
    factories: {
      crew: { type: "team", module: join(import.meta.dirname, "factories/crew.mjs"), timeout_seconds: 120 },
    },
  },
});

test.each(["claude", "codex"])("a %s leader's member works in the same computer and checkpoint", async (harness) => {
  const team_id =
    harness === "claude"
      ? "desk"
      : await publish(deployment, "team", { leader: { harness }, members: members(harness) });
  const session_id = newId();
  const ask = async (message) => {
    const body = new URLSearchParams({ session_id, message });
    return collect(serverEvents(await deployment.request(`/teams/${team_id}/runs`, { method: "POST", body })));
  };
  const events = await ask("@agent scribe $ echo noted > minutes");
  expect(events.at(-1), events.at(-1).content).toMatchObject({ event: "TeamRunCompleted", team_id });
  expect(events.map(({ event }) => event)).toEqual(
    expect.arrayContaining(["TeamRunStarted", "TeamToolCallStarted", "TeamRunContent"]),
  );
  const asMember = deployment.model.requestsWith(`You are the scribe of ${harness}.`);
  expect(asMember.some(({ text }) => text.includes("echo noted > minutes"))).toBe(true);
  expect(await deployment.sql("select from recovery_points where session_id = $1", [session_id])).toHaveLength(1);

  await deployment.dropComputer(session_id);
  expect((await ask("recall")).at(-1).content).toContain("@agent scribe");
  expect((await deployment.complete("shell", session_id, "cat minutes")).content).toBe("noted\n");
});

test("a team's run is started once for one key, resumed and cancelled", async () => {
  const [held, session_id] = [gate(), newId()];
  const start = (message) => {
    const fields = { session_id, message, stream: "false", background: "true" };
    return outcome(sendForm(deployment, "/teams/desk/runs", fields, { "idempotency-key": session_id }));
  };
  const [first, retry] = await Promise.all([start(`$ ${held.wait}`), start(`$ ${held.wait}`)]);
  expect([first.status, retry.status, retry.body.run_id]).toEqual([202, 202, first.body.run_id]);
  expect((await start("another message")).status).toBe(409);

  const run = `/teams/desk/runs/${first.body.run_id}`;
  const resume = async (fields) => serverEvents(await sendForm(deployment, `${run}/resume`, fields));
  await held.reached();
  const live = await resume({ last_event_index: "0" });
  await api(deployment, 200, `POST ${run}/cancel`);
  const events = await collect(live);
  expect(events.at(-1)).toMatchObject({ event: "TeamRunCancelled", team_id: "desk" });
  expect(indexes(events)).toEqual(range(1, events.at(-1).event_index + 1));
  expect((await collect(await resume({}))).slice(0, 2)).toMatchObject([
    { event: "replay", status: "CANCELLED" },
    { event: "TeamRunStarted" },
  ]);
  expect(await api(deployment, 200, `GET /teams/desk/runs?session_id=${session_id}`)).toMatchObject([
    { run_id: first.body.run_id, status: "CANCELLED" },
  ]);
});

test("a factory builds a team from its input", async () => {
  const town = newId("town");
  const fields = { message: "@agent scribe $ echo noted", factory_input: JSON.stringify({ town }), stream: "false" };
  const { body } = await outcome(sendForm(deployment, "/teams/crew/runs", fields));
  expect(body, body.content).toMatchObject({ status: "COMPLETED", team_id: "crew" });
  expect(deployment.model.requestsWith(`You are the scribe of ${town}.`)).not.toEqual([]);
  expect((await api(deployment, 200, `GET /teams/crew/runs/${body.run_id}`)).status).toBe("COMPLETED");
});

test("a team needs members, and a leader that can delegate", async () => {
  const refusal = async (config) =>
    (await api(deployment, 400, "POST /components", { name: "t", component_type: "team", config })).detail;
  expect(await refusal({ leader: "shell", members: members("shell") })).toContain("A script cannot delegate");
  expect(await refusal({ leader: "claude", members: {} })).toContain("give 1 to 32 members");
});
