/**
 * The agent's services for one turn. One that fails is reported and fails no turn: otherwise an agent that had broken
 * its own dev server could never be asked to mend it.
 */

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { SERVICE_LOGS, type Service, type ServiceProblem, type Services } from "../../schemas/agent-services.js";
import { computerPaths } from "../../schemas/frames.js";
import { abortable, sleep } from "../../shared/base/async.js";
import { describeError } from "../../shared/base/errors.js";
import { removeTree } from "./files/remove.js";
import type { Environment } from "./harness/environment.js";
import { workingFolder } from "./harness/working-folder.js";
import { awaitPort } from "./ports.js";
import { hasMembers, signalSession } from "./processes.js";
import { ServiceLog } from "./service-log.js";

export const LOG_FOLDER = `${computerPaths.home}/${SERVICE_LOGS}`;
const START_SECONDS = 60;
const CHECK_AGAIN_MS = 100;
/** Postgres takes SIGTERM to mean that it should wait for its clients, and SIGINT that it should not. */
const STOP_STEPS = [
  ["SIGTERM", 3000],
  ["SIGINT", 7000],
] as const;
/** For all services together, while a person waits for a cancel. */
const HURRIED_STOP_MS = 2000;

interface Started {
  /** Leads the session that holds all of the service's processes. */
  readonly pid: number;
  readonly log: ServiceLog;
}

export class AgentServices {
  private readonly started: Started[] = [];
  private readonly stopping = new AbortController();

  constructor(private readonly report: (problem: ServiceProblem) => Promise<void>) {}

  /** Starts each once the one before it is ready, and returns what went wrong. */
  async start(services: Services, environment: Environment): Promise<ServiceProblem[]> {
    const problems: ServiceProblem[] = [];
    if (Object.keys(services).length > 0) renewLogFolder();
    for (const [name, service] of Object.entries(services)) {
      const problem = await this.startOne(name, service, environment);
      this.stopping.signal.throwIfAborted();
      if (!problem) continue;
      problems.push(problem);
      await this.report(problem);
    }
    return problems;
  }

  get pids(): number[] {
    return this.started.map(({ pid }) => pid);
  }

  holdLogs(): () => void {
    const releases = this.started.map(({ log }) => log.hold());
    return () => {
      for (const release of releases) release();
    };
  }

  /** The last one first. What has not ended in time is left to the capture, which kills it. */
  async stop(isHurried: boolean): Promise<void> {
    this.stopping.abort(new Error("The turn has ended."));
    const giveUpAt = isHurried ? performance.now() + HURRIED_STOP_MS : Number.POSITIVE_INFINITY;
    for (const { pid, log } of this.started.splice(0).reverse()) {
      for (const [name, waitMs] of STOP_STEPS) {
        signalSession(pid, name);
        const until = Math.min(performance.now() + (isHurried ? HURRIED_STOP_MS / 4 : waitMs), giveUpAt);
        while (hasMembers(pid) && performance.now() < until) await sleep(5);
      }
      // Its last lines are still in the pipe.
      await sleep(5);
      log.close();
    }
  }

  private async startOne(name: string, service: Service, given: Environment): Promise<ServiceProblem | undefined> {
    const { command, port, start_seconds = START_SECONDS } = service;
    const env = port === undefined ? given : { ...given, PORT: `${port}` };
    const child = spawn("bash", ["-c", `exec 2>&1; ${command}`], {
      cwd: workingFolder(),
      env,
      detached: true,
      stdio: ["pipe", "pipe", "ignore"],
    });
    await once(child, "spawn");
    const log = new ServiceLog(`${LOG_FOLDER}/${name}.log`, child.stdout);
    this.started.push({ pid: child.pid as number, log });
    const problemOf = (problem: string): ServiceProblem => ({ name, problem, log: log.lastWords });

    const ending = endingOf(child);
    const starting = new AbortController();
    const late = setTimeout(() => {
      const awaited = [port && `port ${port} to open`, service.ready && "its ready script to succeed"];
      const what = awaited.filter(Boolean).join(" and ");
      starting.abort(new Error(`is not ready after ${start_seconds} seconds of waiting for ${what}`));
    }, start_seconds * 1000);
    void ending.then((how) => starting.abort(new Error(`${how} before it was ready`)));
    try {
      await awaitReady(service, env, AbortSignal.any([starting.signal, this.stopping.signal]));
    } catch (error) {
      return problemOf(describeError(error));
    } finally {
      clearTimeout(late);
    }
    ending.then((how) => (this.stopping.signal.aborted ? undefined : this.report(problemOf(how)))).catch(() => {});
    return undefined;
  }
}

function renewLogFolder(): void {
  try {
    removeTree(LOG_FOLDER);
    mkdirSync(LOG_FOLDER, { recursive: true });
  } catch {
    // The services then run without logs.
  }
}

async function endingOf(child: ChildProcess): Promise<string> {
  const [code, signal] = await once(child, "exit");
  await sleep(5);
  if (code === 0) return "has exited (its command must stay in the foreground)";
  return signal ? `was ended by ${signal}` : `has exited with status ${code}`;
}

async function awaitReady({ port, ready }: Service, env: Environment, signal: AbortSignal): Promise<void> {
  if (port !== undefined) await awaitPort(port, signal);
  for (; ready !== undefined; await sleep(CHECK_AGAIN_MS)) {
    const check = spawn("bash", ["-c", ready], { cwd: workingFolder(), env, detached: true, stdio: "ignore" });
    const [code] = await abortable(once(check, "exit"), signal).catch((error: unknown) => {
      if (check.pid) signalSession(check.pid, "SIGKILL");
      throw error;
    });
    if (code === 0) return;
  }
}

/** Added to the prompt, so that the model does not count on a service that is down. */
export function problemsNotice(problems: readonly ServiceProblem[]): string {
  const lines = problems.map(({ name, problem }) => `- ${name} ${problem}. Its log: ${LOG_FOLDER}/${name}.log`);
  return [
    "<services_failed>",
    "These services could not be started for this turn:",
    ...lines,
    "</services_failed>",
  ].join("\n");
}
