/**
 * Whether Claude Code would start here without running anything or reaching anything. Only then may it be started
 * ahead of a turn, when the computer has no network and nobody holds the session.
 */
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import type { AgentSettings } from "../../../../schemas/agent.js";
import { MiB } from "../../../../schemas/limits.js";
import { mcpEndpoints } from "../mcp-servers.js";
import { workingFolderAndAbove } from "../working-folder.js";

/** Others, such as hooks, plugins and helpers, name programs. */
const QUIET_SETTINGS = ["$schema", "permissions", "model", "attribution", "includeCoAuthoredBy"];

export function startsQuietly(agent: AgentSettings): boolean {
  try {
    return mcpEndpoints(agent).length === 0 && workingFolderAndAbove().every(isQuietFolder);
  } catch {
    return false;
  }
}

function isQuietFolder(folder: string): boolean {
  const skills = `${folder}/.claude/skills`;
  const hasPlugin =
    existsSync(skills) && readdirSync(skills).some((name) => existsSync(`${skills}/${name}/.claude-plugin`));
  const settings = ["settings.json", "settings.local.json"].map((name) => `${folder}/.claude/${name}`);
  return !hasPlugin && !existsSync(`${folder}/.mcp.json`) && settings.every(areQuietSettings);
}

function areQuietSettings(path: string): boolean {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return true;
  if (!stats.isFile() || stats.size > MiB) return false;
  return Object.keys(JSON.parse(readFileSync(path, "utf8"))).every((key) => QUIET_SETTINGS.includes(key));
}
