// Each turn stores only what it changed, and can be read later with no computer.
import { session_id, turnkeep } from "./connect.mjs";

const shell = (message) => turnkeep.run({ agent_id: "shell", session_id, message });
const first = await shell("head -c 5M /dev/urandom > big; echo draft > note");
const second = await shell("echo final > note");
console.log("stored bytes:", first.metadata.sandbox.stored_bytes, "then", second.metadata.sandbox.stored_bytes);

const session = turnkeep.session(session_id);
console.log("note at first:", await (await session.read("note", { run_id: first.run_id })).text());
console.log(await session.patch({ from: first.run_id, to: second.run_id }));
await turnkeep.close();
