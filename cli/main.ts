#!/usr/bin/env node
import { Command } from "commander";
import { SetupError } from "../shared/errors.js";
import { addAgentCoreCommand } from "./commands/agentcore.js";
import { addImageCommand } from "./commands/image.js";
import { addServeCommands } from "./commands/serve.js";
import { addUpCommand } from "./commands/up.js";

const program = new Command("turnkeep").description(
  "Claude Code and Codex in a private, durable computer per session.",
);
for (const add of [addUpCommand, addServeCommands, addImageCommand, addAgentCoreCommand]) add(program);

try {
  await program.parseAsync();
  process.exit();
} catch (error) {
  console.error(error instanceof SetupError ? `turnkeep: ${error.message}` : error);
  process.exit(1);
}
