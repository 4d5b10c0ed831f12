// Streams one turn of Claude Code. The scripted model runs each line that starts with "$ ".
import { turnkeep } from "./connect.mjs";

const run = turnkeep.run({ agent_id: "claude", message: "$ echo hello > hello.txt; ls" });
for await (const event of run) console.log(event.event, event.content ?? event.tool?.tool_name ?? "");
console.log("provider:", (await run).metadata.sandbox.provider);
await turnkeep.close();
