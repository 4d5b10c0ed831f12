#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command, CommanderError } from "commander";
import { RefusedError, SetupError } from "../shared/base/errors.js";
import { packageRoot } from "../shared/base/programs.js";
import { GatewayError } from "../shared/client/http.js";
import { addAgentCoreCommand } from "./commands/agentcore.js";
import { addApplyCommand } from "./commands/apply.js";
import { addCompareCommand } from "./commands/attempts.js";
import { addBookCommands } from "./commands/books.js";
import { addChatCommand, withDefaultCommand } from "./commands/chat.js";
import { addDemoCommand } from "./commands/demo.js";
import { addDoctorCommand } from "./commands/doctor.js";
import { addExecCommand } from "./commands/exec.js";
import { addFileCommands } from "./commands/files.js";
import { addHistoryCommands } from "./commands/history.js";
import { addImageCommand } from "./commands/image.js";
import { addLaptopCommands } from "./commands/laptop.js";
import { addLoginCommands } from "./commands/login.js";
import { addMcpCommand } from "./commands/mcp.js";
import { addPreviewCommands } from "./commands/preview.js";
import { addPublishCommand } from "./commands/publish.js";
import { addRunCommands } from "./commands/run.js";
import { addServeCommands } from "./commands/serve.js";
import { addShellCommand } from "./commands/shell.js";
import { addSteerCommand } from "./commands/steer.js";
import { addStorageCommands } from "./commands/storage.js";
import { addTaskCommands } from "./commands/tasks.js";
import { addTeamCommands } from "./commands/team.js";
import { addUpCommand } from "./commands/up.js";
import { CommandError, exitCodes } from "./exit.js";
import { plain } from "./user/terminal.js";

const program = new Command("turnkeep")
  .description("Claude Code and Codex in a private, durable computer per session.")
  .version(JSON.parse(readFileSync(join(packageRoot, "package.json"), "utf8")).version)
  .showHelpAfterError("Add --help to see how it is used.")
  .enablePositionalOptions()
  .exitOverride()
  .addHelpText(
    "after",
    `
Example:
  turnkeep up &
  turnkeep                   # a conversation, in this repository
  turnkeep run --dir . "fix the failing test"
  turnkeep diff
  turnkeep apply

Exit codes: 0 done; 1 could not; 2 a failed run, conflict or check; 3 waiting for an approval; 64 usage; 130 cancelled.`,
  );
program.commandsGroup("Work:");
for (const add of [
  addChatCommand,
  addRunCommands,
  addSteerCommand,
  addExecCommand,
  addShellCommand,
  addPreviewCommands,
  addFileCommands,
  addApplyCommand,
  addPublishCommand,
  addCompareCommand,
  addHistoryCommands,
  addLaptopCommands,
  addMcpCommand,
])
  add(program);
program.commandsGroup("Team:");
for (const add of [addLoginCommands, addTeamCommands, addTaskCommands, addBookCommands]) add(program);
program.commandsGroup("Operate:");
for (const add of [
  addUpCommand,
  addDemoCommand,
  addServeCommands,
  addDoctorCommand,
  addStorageCommands,
  addImageCommand,
  addAgentCoreCommand,
])
  add(program);

/** The gateway speaks to programs. */
function inOwnTerms(message: string): string {
  return message
    .replace(", or send the header Authorization: Bearer <token>.", ".")
    .replace("Send the header Authorization: Bearer <token>.", "Set TURNKEEP_TOKEN to its key or a token.");
}

function exitCodeOf(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : exitCodes.usage;
  const isExpected = [CommandError, SetupError, RefusedError, GatewayError].some((kind) => error instanceof kind);
  console.error(isExpected ? `turnkeep: ${plain(inOwnTerms((error as Error).message))}` : error);
  return error instanceof CommandError ? error.exitCode : exitCodes.failure;
}

// A reader such as `head` may close the pipe. A service carries on without it, and a command has nothing left to say.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
await program.parseAsync(withDefaultCommand(process.argv.slice(2)), { from: "user" }).catch((error: unknown) => {
  process.exitCode = exitCodeOf(error);
});
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
process.exit();
