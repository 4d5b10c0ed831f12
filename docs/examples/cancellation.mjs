// A cancelled turn leaves the session as it was.
import { session_id, turnkeep } from "./connect.mjs";

const run = turnkeep.run({ agent_id: "shell", session_id, message: "touch half-done; echo started; sleep 600" });
for await (const event of run) if (event.content === "started\n") await run.cancel();
console.log((await run).status);
console.log("files:", (await turnkeep.run({ agent_id: "shell", session_id, message: "ls | wc -l" })).content);
await turnkeep.close();
