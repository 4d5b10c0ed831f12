// Tries two ideas at once from the same point, then rewinds the original.
import { session_id, turnkeep } from "./connect.mjs";

const shell = (session, message) => turnkeep.run({ agent_id: "shell", session_id: session, message });
const { run_id } = await shell(session_id, "echo base > plan");
await shell(session_id, "echo mistake >> plan");

const original = turnkeep.session(session_id);
const tryIdea = async (idea) =>
  shell((await original.fork({ run_id })).session_id, `echo ${idea} >> plan; xargs < plan`);
for (const { content } of await Promise.all(["left", "right"].map(tryIdea))) console.log("fork:", content.trim());

await original.rewind(run_id);
console.log("original:", (await shell(session_id, "xargs < plan")).content);
await turnkeep.close();
