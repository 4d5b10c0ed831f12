import { expect, test } from "vitest";
import { useDeployment } from "../support/deployment.js";
import { collect, newId, serverEvents } from "../support/http.js";
import { api, publish } from "./support.js";

const members = (leader) => ({
  scribe: { description: "Writes things down.", prompt: `You are the scribe of ${leader}.` },
});
const deployment = useDeployment({ settings: { teams: { desk: { leader: "claude", members: members("claude") } } } });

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

test("a team needs members, and a leader that can delegate", async () => {
  const refusal = async (config) =>
    (await api(deployment, 400, "POST /components", { name: "t", component_type: "team", config })).detail;
  expect(await refusal({ leader: "shell", members: members("shell") })).toContain("A script cannot delegate");
  expect(await refusal({ leader: "claude", members: {} })).toContain("give 1 to 32 members");
});
