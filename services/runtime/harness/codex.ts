/** Codex, through `app-server`. One process takes every turn that this computer gives it. */
import { spawn } from "node:child_process";
import { readdirSync, writeFileSync } from "node:fs";
import { relative } from "node:path";
import { computerPaths, type TakeTurn } from "../../../schemas/frames.js";
import { TurnFailure } from "../../../shared/errors.js";
import { conversationFolder } from "../files/trees.js";
import { TUNNEL_URL } from "../tunnel.js";
import { cannotResume, isRunning, withHelpers } from "./child.js";
import { CodexOutput } from "./codex-output.js";
import { DUMMY_KEY, freshHarnessHome, packageManifest, packagePath, toolEnvironment } from "./environment.js";
import type { Harness, TurnIo, TurnOutcome, TurnPrompt } from "./harness.js";
import { JsonRpc } from "./json-rpc.js";
import { composePrompt } from "./prompt.js";
import { awaitTranscript, sizeOfFile } from "./transcript.js";

const PACKAGE = "@openai/codex";
const TURN_BEGAN = '"type":"task_started"';
const TURN_ENDED = '"type":"task_complete"';

// The computer is the sandbox. Codex's own needs user namespaces, and without them its commands fail unnoticed.
const CONFIG = `
model_provider = "turnkeep"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", trace_exporter = "none", metrics_exporter = "none" }
model_providers.turnkeep = { name = "turnkeep", base_url = "${TUNNEL_URL}/openai/v1", wire_api = "responses", env_key = "TURNKEEP_MODEL_KEY" }
[features]
plugins = false
remote_plugin = false
apps = false
daemon_auto_start = false
daemon_updates = false
api_key_model_discovery = false
unbounded_connection_retries = false
shell_snapshot = false
`;

interface CodexTurn {
  readonly id: string;
  readonly status: string;
  readonly error: { message: string } | null;
}

export async function openCodex({ agent_id, agent, conversation }: TakeTurn): Promise<Harness> {
  const { version } = packageManifest(PACKAGE);
  const home = freshHarnessHome("codex", agent_id, "sessions");
  writeFileSync(`${home}/config.toml`, CONFIG);
  const vendor = `${packagePath(`${PACKAGE}-linux-${process.arch}`)}/vendor`;
  const child = spawn(`${vendor}/${readdirSync(vendor)[0]}/bin/codex`, ["app-server"], {
    cwd: computerPaths.workspace,
    env: { ...toolEnvironment(), CODEX_HOME: home, TURNKEEP_MODEL_KEY: DUMMY_KEY },
    detached: true,
  });
  const server = new JsonRpc(child, "Codex");
  await server.call("initialize", {
    clientInfo: { name: "turnkeep", version: "1" },
    capabilities: { experimentalApi: true },
  });
  server.send({ method: "initialized" });

  const settings = { cwd: computerPaths.workspace, model: agent.model };
  type Opened = { thread: { id: string } };
  const { thread } = conversation
    ? await server
        .call<Opened>("thread/resume", { ...settings, threadId: conversation.native_id, excludeTurns: true })
        .catch((error: unknown) => Promise.reject(cannotResume(conversation, version, error)))
    : await server.call<Opened>("thread/start", settings);
  if (conversation && thread.id !== conversation.native_id)
    throw cannotResume(conversation, version, "It opened another.");

  const folder = conversationFolder(agent_id);
  let transcript = conversation ? `${folder}/${conversation.path}` : undefined;
  const findTranscript = (): string | undefined => {
    if (transcript) return transcript;
    const found = readdirSync(folder, { recursive: true, encoding: "utf8" }).find((path) =>
      path.endsWith(`${thread.id}.jsonl`),
    );
    transcript = found && `${folder}/${found}`;
    return transcript;
  };

  const turn = async (prompt: TurnPrompt, io: TurnIo): Promise<TurnOutcome> => {
    const from = sizeOfFile(transcript);
    const { text, inline } = composePrompt(prompt, (type) => type !== "application/pdf");
    const images = inline.map(({ mediaType, base64 }) => ({
      type: "image",
      url: `data:${mediaType};base64,${base64}`,
    }));
    const input = [{ type: "text", text, text_elements: [] }, ...images];
    const { id } = (await server.call<{ turn: CodexTurn }>("turn/start", { threadId: thread.id, input })).turn;

    const output = new CodexOutput(thread.id);
    for (;;) {
      const message = await server.next();
      if (message.id !== undefined)
        server.send({ id: message.id, error: { code: -32601, message: "Nobody can answer this." } });
      for (const item of output.translate(message)) await io.emit(item);
      const ended = message.method === "turn/completed" ? (message.params as { turn: CodexTurn }).turn : undefined;
      if (ended?.id !== id) continue;
      if (ended.status === "completed") break;
      throw new TurnFailure("harness_failed", ended.error?.message ?? `Codex's turn was ${ended.status}.`);
    }
    const path = await awaitTranscript(findTranscript, from, TURN_ENDED);
    const marks = [TURN_BEGAN, id, TURN_ENDED];
    return { spoke: { version, nativeId: thread.id, path: relative(folder, path), marks } };
  };

  return { turn, canContinue: () => isRunning(child), ownProcesses: (all) => withHelpers(child, all) };
}
