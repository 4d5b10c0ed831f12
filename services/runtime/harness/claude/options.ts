/** An agent's settings, as options of Claude Code. */

import { appendFileSync, mkdirSync, symlinkSync } from "node:fs";
import type { Options, PermissionMode } from "@anthropic-ai/claude-agent-sdk";
import type { AgentSettings } from "../../../../schemas/agent.js";
import { computerPaths, type TakeTurn, tunnelPaths } from "../../../../schemas/frames.js";
import { TUNNEL_URL } from "../../tunnel.js";
import { DUMMY_KEY, type Environment, freshHarnessHome, packagePath } from "../environment.js";
import { addedInstructions } from "../instructions.js";
import { hasOwnTools, mcpEndpoints, OWN_SERVER } from "../mcp-servers.js";
import { plansFolder } from "../plan-mode.js";
import { workingFolder } from "../working-folder.js";
import { QUESTION_TOOL } from "./asking.js";

export const SDK = "@anthropic-ai/claude-agent-sdk";
/** Holds the transcripts, whichever folder Claude Code works in. */
export const PROJECT_FOLDER = computerPaths.workspace.replaceAll("/", "-");

/** The built-in tools that cannot work in a computer whose processes end with the turn. */
const WITHHELD_TOOLS = [
  // They start work after the turn has ended.
  "CronCreate",
  "CronDelete",
  "CronList",
  "ScheduleWakeup",
  // They move the transcript out of the conversation's folder. A session is a worktree of its own already.
  "EnterWorktree",
  "ExitWorktree",
  // They start, address or stop work in the background.
  "ListAgents",
  "Monitor",
  "SendMessage",
  "TaskStop",
  "Workflow",
];

/** The mode in which it works when it is not planning. */
export function workingMode({ permission_mode = "bypassPermissions" }: AgentSettings): PermissionMode {
  return permission_mode === "plan" ? "default" : permission_mode;
}

export function claudeOptions(
  { agent_id, agent, output_schema, network, questions }: TakeTurn,
  environment: Environment,
  isPlanning: boolean,
): Options {
  const home = freshHarnessHome("claude", agent_id, "projects");
  // Its own temporary files must outlive /tmp, which is emptied while it is stopped.
  mkdirSync(`${home}/tmp`);
  mkdirSync(plansFolder(agent_id), { recursive: true });
  // Some seconds after it starts, it removes empty folders here. It could then write no plan.
  appendFileSync(`${plansFolder(agent_id)}/.keep`, "");
  symlinkSync(plansFolder(agent_id), `${home}/plans`);
  const { allowed_tools = [], disallowed_tools = [] } = agent;
  const servers = mcpEndpoints(agent).map(([name, server]) => [
    name,
    "url" in server ? { type: "http", ...server } : server,
  ]);
  return {
    pathToClaudeCodeExecutable: `${packagePath(`${SDK}-linux-${process.arch}`)}/claude`,
    cwd: workingFolder(),
    model: agent.model,
    effort: agent.reasoning_effort as Options["effort"],
    maxTurns: agent.max_turns,
    systemPrompt: systemPrompt(agent),
    settingSources: agent.setting_sources ?? ["project"],
    settings: {
      // By default it deletes transcripts after 30 days, and a restored one keeps its date.
      cleanupPeriodDays: 365_000,
      // That check calls Anthropic directly. The worker decides which hosts may be fetched.
      skipWebFetchPreflight: true,
    },
    tools: agent.tools,
    allowedTools: hasOwnTools(agent) ? [...allowed_tools, `mcp__${OWN_SERVER}`] : allowed_tools,
    disallowedTools: [...disallowed_tools, ...WITHHELD_TOOLS, ...(questions ? [] : [QUESTION_TOOL])],
    permissionMode: isPlanning ? "plan" : workingMode(agent),
    allowDangerouslySkipPermissions: workingMode(agent) === "bypassPermissions",
    mcpServers: Object.fromEntries(servers),
    strictMcpConfig: agent.strict_mcp_config,
    agents: agent.subagents,
    skills: agent.skills,
    outputFormat: output_schema ? { type: "json_schema", schema: output_schema } : undefined,
    includePartialMessages: true,
    env: {
      ...environment,
      ...modelVariables(network.bedrock_region),
      // Or a repository's settings could send the model's calls elsewhere.
      CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST: "1",
      CLAUDE_CONFIG_DIR: home,
      CLAUDE_CODE_PROJECT_DIR_NAME: PROJECT_FOLDER,
      CLAUDE_CODE_TMPDIR: `${home}/tmp`,
      CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: "1",
      // Its other to-do list is in files that no checkpoint holds. This one is in the conversation.
      CLAUDE_CODE_ENABLE_TASKS: "0",
      CLAUDE_CODE_ENABLE_TODO_TOOLS: "1",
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

/** Without `snapshot: false`, a conversation would keep the prompt that it began with, whatever the agent says now. */
function systemPrompt(agent: AgentSettings): Options["systemPrompt"] {
  const append = addedInstructions(agent);
  if (agent.system_prompt)
    return { type: "custom", prompt: [agent.system_prompt, append].filter(Boolean).join("\n\n"), snapshot: false };
  return { type: "preset", preset: "claude_code", append, snapshot: append === undefined };
}

function modelVariables(bedrockRegion: string | null): Environment {
  const url = TUNNEL_URL + tunnelPaths.model;
  if (bedrockRegion === null) return { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: DUMMY_KEY };
  return {
    CLAUDE_CODE_USE_BEDROCK: "1",
    CLAUDE_CODE_SKIP_BEDROCK_AUTH: "1",
    ANTHROPIC_BEDROCK_BASE_URL: url,
    AWS_REGION: bedrockRegion,
    AWS_EC2_METADATA_DISABLED: "true",
  };
}
