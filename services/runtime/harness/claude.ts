/** Claude Code, through its SDK. One process takes every turn that this computer gives it. */
import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID, type UUID } from "node:crypto";
import { mkdirSync } from "node:fs";
import { relative } from "node:path";
import type { Options, SDKMessage, SDKResultMessage, SDKUserMessage } from "@anthropic-ai/claude-agent-sdk";
import { computerPaths, type TakeTurn } from "../../../schemas/frames.js";
import { Mailbox } from "../../../shared/async.js";
import { describeError, TurnFailure } from "../../../shared/errors.js";
import { conversationFolder } from "../files/trees.js";
import { TUNNEL_URL } from "../tunnel.js";
import { cannotResume, isRunning, tailOf, withHelpers } from "./child.js";
import { ClaudeOutput } from "./claude-output.js";
import { DUMMY_KEY, freshHarnessHome, packageManifest, packagePath, toolEnvironment } from "./environment.js";
import type { Harness, TurnIo, TurnOutcome, TurnPrompt } from "./harness.js";
import { composePrompt } from "./prompt.js";
import { awaitTranscript, sizeOfFile } from "./transcript.js";

const SDK = "@anthropic-ai/claude-agent-sdk";

export async function openClaude(request: TakeTurn): Promise<Harness> {
  const { query } = await import("@anthropic-ai/claude-agent-sdk");
  const { agent_id, conversation } = request;
  const version = packageManifest(SDK).claudeCodeVersion ?? "unknown";
  const nativeId = conversation?.native_id ?? randomUUID();
  const transcript = `${conversationFolder(agent_id)}/${computerPaths.workspace.replaceAll("/", "-")}/${nativeId}.jsonl`;
  const prompts = new Mailbox<SDKUserMessage>();
  let child: ChildProcess | undefined;
  let errors = (): string => "";
  let hasResumed = conversation === null;

  const messages = query({
    prompt: (async function* () {
      for (;;) yield (await prompts.take()) as SDKUserMessage;
    })(),
    options: {
      ...claudeOptions(request),
      ...(conversation ? { resume: nativeId } : { sessionId: nativeId }),
      spawnClaudeCodeProcess: ({ command, args, cwd, env }) => {
        const started = spawn(command, args, { cwd, env, detached: true });
        child = started;
        errors = tailOf(started.stderr);
        return started;
      },
    },
  });

  const nextMessage = async (): Promise<SDKMessage> => {
    const next = await messages.next().catch((error: unknown) => {
      throw new TurnFailure("harness_failed", `Claude Code failed: ${describeError(error)} ${errors()}`.trim());
    });
    if (next.done)
      throw new TurnFailure("turn_incomplete", `Claude Code ended before it had answered. ${errors()}`.trim());
    return next.value;
  };

  const turn = async (prompt: TurnPrompt, io: TurnIo): Promise<TurnOutcome> => {
    const promptId = randomUUID();
    const from = sizeOfFile(transcript);
    const output = new ClaudeOutput();
    prompts.put(userMessage(prompt, promptId));
    let result: SDKResultMessage | undefined;
    // A result alone does not mean that it is idle: it may go on to another by itself.
    for (let isIdle = false; !(result && isIdle); ) {
      const message = await nextMessage();
      for (const item of output.translate(message)) await io.emit(item);
      if (message.type === "system" && message.subtype === "session_state_changed") isIdle = message.state === "idle";
      if (message.type === "system" && message.subtype === "init") hasResumed = true;
      if (message.type !== "result") continue;
      result = message;
      if (!result.is_error) continue;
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
    if (!output.lastAnswerId) throw new TurnFailure("turn_incomplete", "Claude Code finished without an answer.");
    await awaitTranscript(() => transcript, from, output.lastAnswerId);
    const path = relative(conversationFolder(agent_id), transcript);
    return { spoke: { version, nativeId, path, marks: [promptId, output.lastAnswerId] } };
  };

  return { turn, canContinue: () => isRunning(child), ownProcesses: (all) => withHelpers(child, all) };
}

function claudeOptions({ agent_id, agent }: TakeTurn): Options {
  const home = freshHarnessHome("claude", agent_id, "projects");
  // Its own temporary files must outlive /tmp, which is emptied while it is stopped.
  mkdirSync(`${home}/tmp`);
  return {
    pathToClaudeCodeExecutable: `${packagePath(`${SDK}-linux-${process.arch}`)}/claude`,
    cwd: computerPaths.workspace,
    model: agent.model,
    settingSources: ["project"],
    // By default it deletes transcripts after 30 days, and a restored one keeps its date.
    settings: { cleanupPeriodDays: 365_000 },
    systemPrompt: { type: "preset", preset: "claude_code" },
    permissionMode: "bypassPermissions",
    allowDangerouslySkipPermissions: true,
    includePartialMessages: true,
    env: {
      ...toolEnvironment(),
      CLAUDE_CONFIG_DIR: home,
      CLAUDE_CODE_TMPDIR: `${home}/tmp`,
      ANTHROPIC_BASE_URL: `${TUNNEL_URL}/anthropic`,
      ANTHROPIC_API_KEY: DUMMY_KEY,
      CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: "1",
      CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS: "1",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1",
      DISABLE_TELEMETRY: "1",
      DISABLE_ERROR_REPORTING: "1",
      DISABLE_AUTOUPDATER: "1",
      ENABLE_CLAUDEAI_MCP_SERVERS: "false",
    },
  };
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
