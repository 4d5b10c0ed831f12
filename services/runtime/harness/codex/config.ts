/** An agent's settings, as Codex's config.toml and the settings of its thread. */
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { stringify } from "smol-toml";
import type { AgentSettings } from "../../../../schemas/agent.js";
import { computerPaths, type TakeTurn, tunnelPaths } from "../../../../schemas/frames.js";
import { TurnFailure } from "../../../../shared/base/errors.js";
import { fingerprint } from "../../../../shared/base/hash.js";
import { TUNNEL_URL } from "../../tunnel.js";
import type { Environment } from "../environment.js";
import { addedInstructions } from "../instructions.js";
import { mcpEndpoints, OWN_SERVER } from "../mcp-servers.js";
import { workingFolder } from "../working-folder.js";

export const KEY_VARIABLE = "TURNKEEP_MODEL_KEY";
export const SKILL_FOLDERS = [".agents/skills", ".codex/skills"];

/** As many as Claude Code makes. */
const MAX_RETRIES = 10;
const APPROVAL_POLICIES = { deny_all: "never", ask: "untrusted", auto_review: "on-request" } as const;
const FEATURES_OFF = [
  "plugins",
  "remote_plugin",
  "apps",
  "daemon_auto_start",
  "daemon_updates",
  "api_key_model_discovery",
  "unbounded_connection_retries",
  "shell_snapshot",
  // A goal starts turns by itself, and lives in a database that is not kept.
  "goals",
];

function sandboxMode({ sandbox, sandbox_mode = sandbox ?? "full-access" }: AgentSettings): string {
  return sandbox_mode === "full-access" ? "danger-full-access" : sandbox_mode;
}

/** Codex's own sandbox needs user namespaces. Without them every command fails, and the turn still reports success. */
export function checkSandbox(agent: AgentSettings, programs: string): void {
  if (sandboxMode(agent) === "danger-full-access") return;
  const trial = ["--unshare-user", "--unshare-pid", "--ro-bind", "/", "/", "--dev", "/dev", "true"];
  if (spawnSync(`${programs}/codex-resources/bwrap`, trial, { timeout: 30_000 }).status === 0) return;
  throw new TurnFailure(
    "harness_failed",
    `sandbox_mode ${sandboxMode(agent)} needs user namespaces, which this provider's computers do not have. ` +
      "Use full-access, where the computer is the sandbox, with approval_mode: ask if commands need a check.",
  );
}

const LABEL = "<agent_instructions revision=";
const revisionOf = (agent: AgentSettings): string => fingerprint([addedInstructions(agent) ?? ""]).slice(0, 16);

function labelledInstructions(agent: AgentSettings): string {
  return `${LABEL}${revisionOf(agent)}>\n${addedInstructions(agent) ?? "There are none."}\n</agent_instructions>`;
}

/** Codex tells the model its instructions only as a thread begins. Where they have changed since, this message does. */
export function instructionUpdate(agent: AgentSettings, transcript: Buffer): object | undefined {
  const at = transcript.lastIndexOf(`"text":"${LABEL}`);
  const isCurrent = at < 0 ? !addedInstructions(agent) : transcript.includes(`${LABEL}${revisionOf(agent)}`, at);
  if (isCurrent) return undefined;
  const text = `${labelledInstructions(agent)}\nThese replace any earlier agent_instructions.`;
  return { type: "message", role: "developer", content: [{ type: "input_text", text }] };
}

export function approvalSettings(mode: AgentSettings["approval_mode"] = "deny_all"): object {
  return {
    approvalPolicy: APPROVAL_POLICIES[mode],
    approvalsReviewer: mode === "auto_review" ? "auto_review" : "user",
  };
}

/** Given at every start and resume, since a resumed thread would otherwise keep what it began with. */
export function threadSettings(agent: AgentSettings): object {
  return {
    cwd: workingFolder(),
    model: agent.model,
    serviceTier: agent.service_tier,
    ...approvalSettings(agent.approval_mode),
    sandbox: sandboxMode(agent),
    baseInstructions: agent.base_instructions ?? agent.system_prompt,
    developerInstructions: addedInstructions(agent) && labelledInstructions(agent),
  };
}

export function writeConfig(
  home: string,
  { agent, network, questions = false }: TakeTurn,
  environment: Environment,
): void {
  const roles = Object.entries(agent.subagents ?? {}).map(([name, { description, prompt, model }]) => {
    const config_file = `${home}/role-${name}.toml`;
    writeFileSync(config_file, stringify({ developer_instructions: prompt, model }));
    return [name, { description, config_file }];
  });
  const servers = mcpEndpoints(agent).map(([name, server]) => [
    name,
    {
      ...server,
      ...("command" in server && { env_vars: Object.keys(environment) }),
      required: true,
      startup_timeout_sec: 60,
      default_tools_approval_mode: agent.approval_mode === "ask" && name !== OWN_SERVER ? "prompt" : "approve",
    },
  ]);
  const base_url = `${TUNNEL_URL}${tunnelPaths.model}/v1`;
  const config = {
    model_provider: "turnkeep",
    model_providers: {
      // It tries a request again in silence, and a stream with a notice. So all its tries are made of the second kind.
      turnkeep: {
        // By this name it knows that it may send what a gateway would refuse.
        name: network.is_openai ? "OpenAI" : "turnkeep",
        base_url,
        wire_api: "responses",
        env_key: KEY_VARIABLE,
        request_max_retries: 0,
        stream_max_retries: MAX_RETRIES,
      },
    },
    model_reasoning_effort: agent.reasoning_effort,
    // Its commands reach no further than the tunnel in any case.
    sandbox_workspace_write: { network_access: true },
    project_doc_max_bytes: agent.setting_sources?.includes("project") === false ? 0 : undefined,
    mcp_servers: Object.fromEntries(servers),
    agents: Object.fromEntries(roles),
    skills: { config: unwantedSkills(agent).map((path) => ({ path, enabled: false })) },
    tools: { experimental_request_user_input: { enabled: questions }, update_plan: { enabled: true } },
    check_for_update_on_startup: false,
    web_search: "disabled",
    analytics: { enabled: false },
    feedback: { enabled: false },
    otel: { exporter: "none", trace_exporter: "none", metrics_exporter: "none" },
    // Sub-agents then work in one way, whichever model is chosen.
    features: {
      ...Object.fromEntries(FEATURES_OFF.map((name) => [name, false])),
      default_mode_request_user_input: questions,
      multi_agent_v2: true,
    },
  };
  writeFileSync(`${home}/config.toml`, stringify(config));
}

function unwantedSkills({ skills = "all" }: AgentSettings): string[] {
  if (skills === "all") return [];
  return SKILL_FOLDERS.map((name) => `${computerPaths.workspace}/${name}`)
    .filter((folder) => existsSync(folder))
    .flatMap((folder) =>
      readdirSync(folder)
        .filter((name) => !skills.includes(name))
        .map((name) => `${folder}/${name}/SKILL.md`),
    );
}
