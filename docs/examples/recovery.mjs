// Files and conversation outlive the computer.
import { session_id, turnkeep } from "./connect.mjs";

const ask = (message) => turnkeep.run({ agent_id: "codex", session_id, message });
await ask("$ echo blue > colour.txt");
await turnkeep.http.request(`/sessions/${session_id}/computer`, { method: "DELETE" });

const { content, metadata } = await ask("$ cat colour.txt");
console.log(`generation ${metadata.sandbox.generation}:`, content);
console.log((await ask("recall")).content);
await turnkeep.close();
