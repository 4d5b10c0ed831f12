/** Where the harnesses are installed, and what they and their tools find around them. */
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { computerPaths } from "../../../schemas/frames.js";
import { removeTree } from "../files/remove.js";
import { conversationFolder } from "../files/trees.js";

/** The harness is given this in place of a key. The worker's proxy swaps it for the real one. */
export const DUMMY_KEY = "turnkeep-holds-the-real-key";

export type Environment = Record<string, string>;

export function packagePath(name: string): string {
  return `${computerPaths.programs}/node_modules/${name}`;
}

export function packageManifest(name: string): { version: string; claudeCodeVersion?: string } {
  return JSON.parse(readFileSync(`${packagePath(name)}/package.json`, "utf8"));
}

/** The provider has already limited our own environment to the configured values. */
export function toolEnvironment(network: Environment): Environment {
  const { TURNKEEP_COMPUTER: _, ...given } = process.env as Environment;
  return {
    LANG: "C.UTF-8",
    SHELL: "/bin/bash",
    USER: "agent",
    NPM_CONFIG_PREFIX: `${computerPaths.home}/.local`,
    // Git falls back on this where no identity is configured, and would otherwise refuse to commit.
    EMAIL: "agent@turnkeep.invalid",
    GIT_TERMINAL_PROMPT: "0",
    NPM_CONFIG_UPDATE_NOTIFIER: "false",
    PIP_DISABLE_PIP_VERSION_CHECK: "1",
    ...given,
    ...network,
    HOME: computerPaths.home,
    PATH: `${computerPaths.home}/.local/bin:${given.PATH}`,
    TMPDIR: computerPaths.tmp,
  };
}

/**
 * Makes a harness's own folder afresh, so that nothing but the conversation carries over: Codex's databases would
 * otherwise disagree with a transcript that was rolled back.
 */
export function freshHarnessHome(harness: string, agentId: string, conversationLink: string): string {
  const home = `${computerPaths.runtime}/${harness}`;
  removeTree(home);
  mkdirSync(home, { mode: 0o700 });
  mkdirSync(conversationFolder(agentId), { recursive: true });
  symlinkSync(conversationFolder(agentId), `${home}/${conversationLink}`);
  return home;
}
