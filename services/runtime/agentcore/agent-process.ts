/** The runtime, and all that it starts, as the root server sees them. */
import { spawn } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import type { Readable, Writable } from "node:stream";
import { computerPaths, RUNTIME_ARGUMENTS } from "../../../schemas/frames.js";
import { sleep } from "../../../shared/base/async.js";
import { Tail } from "../../../shared/base/tail.js";

export const AGENT_UID = 1000;
const KILL_LIMIT_MS = 3000;

export interface AgentProcess {
  readonly input: Writable;
  readonly output: Readable;
  /** Resolves, with the reason, once the runtime has ended. */
  readonly ended: Promise<string>;
  /** Ends every process of the agent. */
  kill(): Promise<void>;
}

export type StartAgent = (environment: Record<string, string>) => AgentProcess;

/** Nothing of the server's environment is passed on but its PATH. */
export function startAgent(environment: Record<string, string>): AgentProcess {
  const runtime = [process.execPath, ...RUNTIME_ARGUMENTS];
  const child = spawn("/usr/bin/setpriv", ["--no-new-privs", "--inh-caps=-all", ...runtime], {
    uid: AGENT_UID,
    gid: AGENT_UID,
    cwd: computerPaths.workspace,
    detached: true,
    env: { PATH: process.env.PATH, ...environment, TURNKEEP_COMPUTER: "1" },
  });
  const errors = new Tail(child.stderr);
  child.stdin.on("error", () => {});
  // What the runtime started may hold its pipes open.
  child.on("exit", () => void killAgent());
  const ended = new Promise<string>((resolve) => {
    child.on("error", (error) => resolve(`The runtime did not start: ${error.message}`));
    child.on("close", (status, signal) =>
      resolve(`The runtime ended with ${signal ?? `status ${status}`}. ${errors.text}`),
    );
  });
  return { input: child.stdin, output: child.stdout, ended, kill: killAgent };
}

/** Whatever outlasts the limit ends with the microVM. */
async function killAgent(): Promise<void> {
  const giveUpAt = performance.now() + KILL_LIMIT_MS;
  while (readdirSync("/proc").filter(killIfAgent).length > 0 && performance.now() < giveUpAt) await sleep(2);
}

function killIfAgent(entry: string): boolean {
  if (!/^\d+$/.test(entry)) return false;
  try {
    const status = readFileSync(`/proc/${entry}/status`, "latin1");
    return status.includes(`\nUid:\t${AGENT_UID}\t`) && process.kill(Number(entry), "SIGKILL");
  } catch {
    return false;
  }
}
