// Reads what a deployment holds once the faults are over.
import { dropComputer } from "./computers.js";
import { runsNamedIn } from "./outside.js";

/** Read before anything else is sent to the session. */
export async function readSession({ insist }, { id, told }) {
  const column = async (name, rest) =>
    (await insist(`select ${name} as value from ${rest}`, [id])).map((row) => row.value);
  const run_events = new Map(told.map((run) => [run.run_id, []]));
  const stored = "run_events join admissions using (run_id) where session_id = $1 order by run_id, event_index";
  for (const event of await column("event", stored)) run_events.get(event.run_id).push(event);
  return {
    id,
    told,
    run_events,
    events: await column("event", "session_events where session_id = $1 order by seq"),
    row: (await column("state", "sessions where id = $1"))[0],
    recovery_points: await column("point", "recovery_points where session_id = $1 order by seq"),
    ended: await column("record", "runs where session_id = $1"),
    unfinished: await column("run_id", "turns where session_id = $1"),
  };
}

/** Restores the session in a new computer of the other provider, and looks around there. */
export async function restoreSession(cluster, { id: session_id, agent_id, usesModel }, { history, recalled }) {
  const take = async (agent, message) => {
    await dropComputer(cluster, session_id);
    const result = await cluster.overNats.run({ session_id, agent_id: agent, message });
    if (result.status !== "COMPLETED") throw new Error(`${result.error_type}: ${result.content}`);
    if (result.metadata.sandbox.resumed) throw new Error("The computer was not a new one.");
    return result.content;
  };
  try {
    const other = cluster.settings.agents[agent_id].provider === "docker" ? "shell-local-3" : "shell-docker-1";
    const look =
      "cat marks; echo ---; env; cat /proc/*/environ /proc/*/cmdline | tr '\\0' ' '; grep -rhIs made-up /runtime ~; true";
    const [file, ...surroundings] = (await take(other, look)).split("---\n");
    history.surroundings.push(...surroundings);
    if (!usesModel) return { file };
    const conversation = runsNamedIn(await take(agent_id, "recall"));
    return { file, conversation, steering: recalled.get(conversation.at(-1)) ?? [] };
  } catch (error) {
    return { error: error.message };
  }
}
