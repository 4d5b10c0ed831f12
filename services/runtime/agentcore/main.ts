/** The program that AgentCore starts in each microVM. */
import { startAgent } from "./agent-process.js";
import { createServer } from "./server.js";

const PORT = 8080;

// It kills every process of UID 1000. Outside its image, those would be the user's own.
if (process.env.TURNKEEP_AGENTCORE !== "1" || process.getuid?.() !== 0) {
  process.stderr.write("This server runs only as root in Turnkeep's AgentCore image.\n");
  process.exit(64);
}
createServer(startAgent).listen(PORT, "0.0.0.0");
