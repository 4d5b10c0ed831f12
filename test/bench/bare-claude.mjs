// Claude Code in a bare container, with its defaults. Its model is whatever listens on MODEL_PORT.
import { mkdirSync } from "node:fs";
import { PassThrough } from "node:stream";

export const SDK = "/opt/turnkeep/node_modules/@anthropic-ai/claude-agent-sdk";
export const CLAUDE = `${SDK}-linux-${process.arch}/claude`;
export const MODEL_PORT = 7701;

mkdirSync("/runtime/claude");
export const env = {
  PATH: process.env.PATH,
  HOME: "/home/agent",
  SHELL: "/bin/bash",
  CLAUDE_CONFIG_DIR: "/runtime/claude",
  ANTHROPIC_BASE_URL: `http://127.0.0.1:${MODEL_PORT}`,
  ANTHROPIC_API_KEY: "made-up",
  ENABLE_CLAUDEAI_MCP_SERVERS: "false",
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1",
  DISABLE_TELEMETRY: "1",
  DISABLE_ERROR_REPORTING: "1",
  DISABLE_AUTOUPDATER: "1",
};

export async function openClaude(resume) {
  const { query } = await import(`${SDK}/sdk.mjs`);
  const prompt = new PassThrough({ objectMode: true });
  const options = {
    cwd: "/workspace",
    env,
    resume,
    pathToClaudeCodeExecutable: CLAUDE,
    settingSources: ["project"],
    includePartialMessages: true,
    systemPrompt: { type: "preset", preset: "claude_code" },
    permissionMode: "bypassPermissions",
    allowDangerouslySkipPermissions: true,
  };
  const messages = query({ prompt, options });
  const turn = async (content, hear = () => {}) => {
    prompt.write({ type: "user", parent_tool_use_id: null, message: { role: "user", content } });
    for (;;) {
      const { value } = await messages.next();
      hear(value);
      if (value.type !== "result") continue;
      if (value.is_error || value.num_turns < 2) throw new Error(`The turn ran no tool: ${JSON.stringify(value)}`);
      return value.session_id;
    }
  };
  return { turn, close: () => prompt.end() };
}
