/** Claude Code, through its SDK. One process takes every turn that this computer gives it. */

import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID, type UUID } from "node:crypto";
import { relative } from "node:path";
import { setImmediate as nextLoop } from "node:timers/promises";
import type { CanUseTool, SDKMessage, SDKResultMessage, SDKUserMessage } from "@anthropic-ai/claude-agent-sdk";
import type { TakeTurn } from "../../../../schemas/frames.js";
import type { JsonObject } from "../../../../schemas/ids.js";
import { Mailbox } from "../../../../shared/base/async.js";
import { describeError, TurnFailure } from "../../../../shared/base/errors.js";
import { Tail } from "../../../../shared/base/tail.js";
import { conversationFolder } from "../../files/trees.js";
import { cannotResume, Family } from "../child.js";
import { type Environment, packageManifest } from "../environment.js";
import type { Harness, HarnessDriver, TurnIo, TurnOutcome, TurnPrompt } from "../harness.js";
import { watchFiles } from "../instructions.js";
import { keepsConnections, shownToolName } from "../mcp-servers.js";
import { PlanMode } from "../plan-mode.js";
import { composePrompt } from "../prompt.js";
import { awaitTranscript, readFrom, sizeOfFile } from "../transcript.js";
import { TranscriptWatch } from "../transcript-watch.js";
import { askPerson } from "./asking.js";
import { claudeOptions, PROJECT_FOLDER, SDK, workingMode } from "./options.js";
import { ClaudeOutput } from "./output.js";
import { startsQuietly } from "./quiet-start.js";
import { ClaudeSteering } from "./steering.js";

const READ_AT_START = [
  "CLAUDE.md",
  "CLAUDE.local.md",
  "AGENTS.md",
  ".mcp.json",
  ...["CLAUDE.md", "settings.json", "settings.local.json", "rules", "skills", "agents", "commands"].map(
    (name) => `.claude/${name}`,
  ),
];

/** It takes a quarter of a first turn, and runs nothing. */
function loadClaudeSdk(): Promise<typeof import("@anthropic-ai/claude-agent-sdk")> {
  return import("@anthropic-ai/claude-agent-sdk");
}

export const claude: HarnessDriver = { preload: loadClaudeSdk, startsQuietly, open: openClaude };

async function openClaude(request: TakeTurn, environment: Environment): Promise<Harness> {
  const { query } = await loadClaudeSdk();
  const { agent_id, agent, conversation, output_schema } = request;
  const version = packageManifest(SDK).claudeCodeVersion ?? "unknown";
  const nativeId = conversation?.native_id ?? randomUUID();
  const transcript = `${conversationFolder(agent_id)}/${PROJECT_FOLDER}/${nativeId}.jsonl`;
  const prompts = new Mailbox<SDKUserMessage>();
  let child: ChildProcess | undefined;
  let errors = new Tail();
  /** Whether a command has left its shell in another folder than a new process would start in. */
  let hasMoved = false;
  let hasResumed = conversation === null;
  let current: { io: TurnIo; output: ClaudeOutput; watch: TranscriptWatch } | undefined;
  const areFilesUnchanged = watchFiles(READ_AT_START);

  const planMode = new PlanMode(request, nativeId);
  const canUseTool: CanUseTool = async (name, input, { toolUseID, signal }) => {
    // The message that holds the call came first. This lets the turn pass it on before the pause.
    await nextLoop();
    if (!current || signal.aborted) return { behavior: "deny", message: "The call was interrupted." };
    const { io, output } = current;
    const tool = { tool_call_id: toolUseID, tool_name: shownToolName(name), tool_args: input as JsonObject };
    for (const item of output.start(tool)) await io.emit(item);
    return askPerson(tool, { io, planMode, workingMode: workingMode(agent) });
  };
  const options = claudeOptions(request, environment, planMode.isOn);
  if (options.maxTurns) options.maxTurns = Math.max(1, options.maxTurns - (request.earlier_model_calls ?? 0));

  const messages = query({
    prompt: (async function* () {
      for (;;) yield (await prompts.take()) as SDKUserMessage;
    })(),
    options: {
      ...options,
      canUseTool: options.permissionMode === "bypassPermissions" && !request.questions ? undefined : canUseTool,
      ...(conversation ? { resume: nativeId } : { sessionId: nativeId }),
      spawnClaudeCodeProcess: ({ command, args, cwd, env }) => {
        const started = spawn(command, args, { cwd, env, detached: true });
        child = started;
        errors = new Tail(started.stderr);
        return started;
      },
    },
  });

  const nextMessage = async (): Promise<SDKMessage> => {
    const next = await messages.next().catch((error: unknown) => {
      throw new TurnFailure("harness_failed", `Claude Code failed: ${describeError(error)} ${errors.text}`.trim());
    });
    if (next.done)
      throw new TurnFailure("turn_incomplete", `Claude Code ended before it had answered. ${errors.text}`.trim());
    return next.value;
  };

  const turn = async (prompt: TurnPrompt, io: TurnIo): Promise<TurnOutcome> => {
    const promptId = randomUUID();
    const from = sizeOfFile(transcript);
    const output = new ClaudeOutput();
    const watch = new TranscriptWatch(conversationFolder(agent_id), () => transcript, from);
    watch.promptMark = promptId;
    current = { io, output, watch };
    let result: SDKResultMessage | undefined;
    const send = (message: SDKUserMessage): void => prompts.put(message);
    const steering = new ClaudeSteering({ send, interrupt: () => messages.interrupt() }, io.inbox, watch);
    send(userMessage({ ...prompt, message: steering.completePrompt(prompt.message) }, promptId));
    // A result alone does not mean that it is idle: it may go on to another by itself.
    for (let isIdle = false; !(result && isIdle && (await io.inbox.close())); ) {
      const message = await nextMessage();
      if (message.type === "assistant" && message.parent_tool_use_id === null && !message.error)
        watch.expect(message.uuid);
      for (const item of output.translate(message)) {
        if (item.event === "ToolCallCompleted") watch.expect(`"tool_use_id":${JSON.stringify(item.tool.tool_call_id)}`);
        await io.emit(item);
      }
      if (message.type === "system" && message.subtype === "session_state_changed") isIdle = message.state === "idle";
      if (message.type === "system" && message.subtype === "init") hasResumed = true;
      if (await steering.follow(message)) [result, isIdle] = [undefined, false];
      if (message.type !== "result") continue;
      if (steering.isInterruption(message)) {
        if (io.inbox.undelivered.length === 0) steering.carryOn();
        continue;
      }
      result = message;
      if (!result.is_error) continue;
      if (result.subtype === "error_max_turns") {
        throw new TurnFailure(
          "turn_incomplete",
          `The turn reached its limit of ${agent.max_turns} model calls. Raise the agent's max_turns.`,
        );
      }
      const reason = result.subtype === "success" ? result.result : result.errors.join(" ") || result.subtype;
      throw conversation && !hasResumed
        ? cannotResume(conversation, version, reason)
        : new TurnFailure("harness_failed", reason);
    }
    if (result.session_id !== nativeId) {
      throw new TurnFailure(
        "native_state_missing",
        "Claude Code left its conversation for another. Send new_conversation for that.",
      );
    }
    // A turn that goes on from a save point may have said and done all before it.
    const lastMark = output.lastAnswerId ?? (prompt.goesOn ? promptId : undefined);
    if (!lastMark) throw new TurnFailure("turn_incomplete", "Claude Code finished without an answer.");
    const structuredOutput = (
      result.subtype === "success" ? result.structured_output : undefined
    ) as TurnOutcome["structuredOutput"];
    if (output_schema && structuredOutput === undefined)
      throw new TurnFailure("turn_incomplete", "Claude Code gave no answer that fits output_schema.");
    await awaitTranscript(() => transcript, from, lastMark);
    hasMoved = !endsIn(options.cwd, readFrom(transcript, from));
    const path = relative(conversationFolder(agent_id), transcript);
    return { structuredOutput, spoke: { version, nativeId, path, marks: [promptId, lastMark] } };
  };

  // Once it is idle, its tools' shells have ended and what they left has another parent. Its children are its MCP servers.
  const family = new Family(
    () => child,
    () => true,
  );
  // Whether the next turn plans is settled as a process starts.
  const isReusable =
    !keepsConnections(agent) && options.maxTurns === agent.max_turns && !planMode.isOn && !request.plan;
  return {
    started: () => messages.initializationResult(),
    turn,
    conversation: () => current && { version, nativeId, watch: current.watch },
    canContinue: () => isReusable && !hasMoved && family.isWhole() && areFilesUnchanged(),
    ownProcesses: (all) => family.members(all),
  };
}

/** Each message of a transcript names the folder that the shell was in. */
function endsIn(folder: string | undefined, lines: Buffer | undefined): boolean {
  return lines?.lastIndexOf('"cwd":') === lines?.lastIndexOf(`"cwd":${JSON.stringify(folder)}`);
}

function userMessage(prompt: TurnPrompt, uuid: UUID): SDKUserMessage {
  const { text, inline } = composePrompt(prompt, () => true);
  const media = inline.map(({ mediaType: media_type, base64: data }) =>
    media_type === "application/pdf"
      ? ({ type: "document", source: { type: "base64", media_type, data } } as const)
      : ({ type: "image", source: { type: "base64", media_type, data } } as const),
  );
  return {
    type: "user",
    uuid,
    parent_tool_use_id: null,
    message: { role: "user", content: media.length > 0 ? [...media, { type: "text", text }] : text },
    // As a command, a prompt such as /clear would start a new conversation without a word.
    ...(text.trimStart().startsWith("/") ? { client_composed: true } : {}),
  };
}
