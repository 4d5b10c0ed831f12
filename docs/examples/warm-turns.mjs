// The second turn reuses the first one's computer.
import { session_id, turnkeep } from "./connect.mjs";

for (const message of ["echo one > log", "echo two >> log"]) {
  const { resumed, timings_ms } = (await turnkeep.run({ agent_id: "shell", session_id, message })).metadata.sandbox;
  console.log(resumed ? "warm" : "cold", timings_ms.total, "ms");
}
await turnkeep.close();
