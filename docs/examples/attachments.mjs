// An attachment is put in the workspace, and stays there for later turns.
import { session_id, turnkeep } from "./connect.mjs";

const attachments = [{ name: "sales 2026.csv", content: Buffer.from("month,total\njan,12\n") }];
await turnkeep.run({ agent_id: "shell", session_id, message: "true", attachments });
console.log((await turnkeep.run({ agent_id: "shell", session_id, message: "cat .agno/uploads/*/*.csv" })).content);
await turnkeep.close();
