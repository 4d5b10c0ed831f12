/** Codex, through `app-server`. One process takes every turn that this computer gives it. */

import { spawn } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { relative } from "node:path";
import { computerPaths, type TakeTurn } from "../../../../schemas/frames.js";
import { conversationFolder } from "../../files/trees.js";
import { environmentOf, executableOf } from "../../processes.js";
import { Family } from "../child.js";
import { DUMMY_KEY, type Environment, freshHarnessHome, packageManifest, packagePath } from "../environment.js";
import type { Harness, HarnessDriver, OpenConversation, TurnIo, TurnOutcome, TurnPrompt } from "../harness.js";
import { watchFiles } from "../instructions.js";
import { HELPER_VARIABLE, keepsConnections, mcpEndpoints } from "../mcp-servers.js";
import { composePrompt } from "../prompt.js";
import { awaitTranscript, sizeOfFile } from "../transcript.js";
import { TranscriptWatch } from "../transcript-watch.js";
import { workingFolderAndAbove } from "../working-folder.js";
import { answerCheck } from "./answer.js";
import { checkSandbox, KEY_VARIABLE, writeConfig } from "./config.js";
import { JsonRpc } from "./json-rpc.js";
import { endsInRunningScript } from "./running-script.js";
import { type OpenThread, openThread } from "./thread.js";
import { CodexTurn, textInput } from "./turn.js";

const PACKAGE = "@openai/codex";
const TURN_BEGAN = '"type":"task_started"';
const TURN_ENDED = '"type":"task_complete"';
const READ_AT_START = ["AGENTS.md", "AGENTS.override.md", ".codex", ".agents", `${computerPaths.home}/.agents`];

export const codex: HarnessDriver = { startsQuietly, open: openCodex };

/** A project's settings and hooks name programs. */
function startsQuietly(agent: TakeTurn["agent"]): boolean {
  return mcpEndpoints(agent).length === 0 && !workingFolderAndAbove().some((folder) => existsSync(`${folder}/.codex`));
}

async function openCodex(request: TakeTurn, environment: Environment): Promise<Harness> {
  const { agent_id, agent, output_schema } = request;
  const { version } = packageManifest(PACKAGE);
  const checkAnswer = output_schema ? await answerCheck(output_schema) : undefined;
  const home = freshHarnessHome("codex", agent_id, "sessions");
  writeConfig(home, request, environment);
  const areFilesUnchanged = watchFiles(READ_AT_START);
  const vendor = `${packagePath(`${PACKAGE}-linux-${process.arch}`)}/vendor`;
  const programs = `${vendor}/${readdirSync(vendor)[0]}`;
  checkSandbox(agent, programs);
  const child = spawn(`${programs}/bin/codex`, ["app-server"], {
    cwd: computerPaths.workspace,
    env: { ...environment, CODEX_HOME: home, [KEY_VARIABLE]: DUMMY_KEY },
    detached: true,
  });
  const server = new JsonRpc(child, "Codex");
  await server.call("initialize", {
    clientInfo: { name: "turnkeep", version: "1" },
    capabilities: { experimentalApi: true },
  });
  server.send({ method: "initialized" });

  // Servers that the workspace's own configuration names cannot be told from commands left running, so they are started anew.
  let isReusable =
    !request.plan && !keepsConnections(agent) && !existsSync(`${computerPaths.workspace}/.codex/config.toml`);

  const folder = conversationFolder(agent_id);
  let thread: OpenThread | undefined;
  let latest: OpenConversation | undefined;

  const turn = async (prompt: TurnPrompt, io: TurnIo): Promise<TurnOutcome> => {
    // Not sooner, since that may write to the transcript, and the process may have been started ahead of any turn.
    thread ??= await openThread(server, request, version);
    const { findTranscript } = thread;
    const sizeBefore = sizeOfFile(findTranscript());
    const watch = new TranscriptWatch(folder, findTranscript, sizeBefore);
    const { text, inline } = composePrompt(prompt, (type) => type !== "application/pdf");
    const images = inline.map(({ mediaType, base64 }) => ({
      type: "image",
      url: `data:${mediaType};base64,${base64}`,
    }));
    const taking = new CodexTurn({ ...thread, server, request, checkAnswer }, io, watch);
    const { output } = taking;
    // Codex reports a command only some time after it has started it.
    const hidesCall = (): boolean => !output.hasOpenCall && endsInRunningScript(findTranscript(), sizeBefore);
    latest = { version, nativeId: thread.id, watch, hidesCall };
    let from = 0;
    const id = await taking.run([textInput(text), ...images], () => {
      from = sizeOfFile(findTranscript());
    });
    isReusable &&= !output.hasBusySubagent;
    const path = await awaitTranscript(findTranscript, from, TURN_ENDED);
    const marks = [TURN_BEGAN, id, TURN_ENDED];
    const structuredOutput = output_schema ? JSON.parse(output.lastMessage) : undefined;
    return { structuredOutput, spoke: { version, nativeId: thread.id, path: relative(folder, path), marks } };
  };

  // A command that it has stopped waiting for is its child too, and must not be kept.
  const family = new Family(
    () => child,
    (other) =>
      executableOf(other).startsWith(`${programs}/bin/codex-`) ||
      environmentOf(other).some((entry) => entry.startsWith(`${HELPER_VARIABLE}=`)),
  );
  return {
    turn,
    conversation: () => latest,
    canContinue: () => isReusable && family.isWhole() && areFilesUnchanged(),
    ownProcesses: (all) => family.members(all),
  };
}
