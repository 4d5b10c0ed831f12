/** The other processes of this computer. They all run as our user, in our own PID namespace. */
import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { TurnFailure } from "../../shared/base/errors.js";
import type { ByteString } from "../../shared/checkpoint/tree.js";

const SETTLE_LIMIT_MS = 10_000;
const FREEZE_LIMIT_MS = 500;
const MEMORY_EVENTS = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"].find(existsSync);

/** These write no file, and are never taken for something that a turn has left running. */
export const partsOfRuntime = new Set([process.pid]);

export interface Process {
  readonly pid: number;
  readonly parent: number;
  /** The id of the process that leads its session. */
  readonly session: number;
  readonly name: string;
  readonly state: string;
}

function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "latin1");
  } catch {
    return "";
  }
}

export function executableOf({ pid }: Process): string {
  try {
    return readlinkSync(`/proc/${pid}/exe`);
  } catch {
    return "";
  }
}

export function environmentOf({ pid }: Process): string[] {
  return readProc(pid, "environ").split("\0");
}

function signal(pid: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}

function listProcesses(): Process[] {
  return readdirSync("/proc").flatMap((entry) => {
    const pid = Number(entry);
    // Process 1 only reaps orphans, and one that we may not signal belongs to the provider.
    if (!(pid > 1) || partsOfRuntime.has(pid) || !signal(pid, 0)) return [];
    const [, name = "", state = "", parent, session, threads] =
      /^\d+ \((.*)\) (\S) (\d+) \S+ (\d+)(?: \S+){13} (\d+)/s.exec(readProc(pid, "stat")) ?? [];
    // A process whose first thread has ended shows as a zombie while its other threads run on.
    const isGone = state === "" || state === "X" || (state === "Z" && threads === "1");
    return isGone ? [] : [{ pid, parent: Number(parent), session: Number(session), name, state }];
  });
}

/** Reaches a detached child and all that it has started, whatever their process groups. */
export function signalSession(leader: number, name: NodeJS.Signals): void {
  for (const { pid, session } of listProcesses()) if (session === leader) signal(pid, name);
}

export function hasMembers(leader: number): boolean {
  return listProcesses().some(({ session }) => session === leader);
}

export interface Quiet {
  /** The commands that were killed. */
  readonly killed: string[];
  /** Files that a stopped process has mapped for writing. It may change them later with no sign. */
  readonly mapped: ReadonlySet<ByteString>;
}

/** Stops the processes that `keep` chooses and kills the rest. Afterwards nothing but the runtime can write a file. */
export async function quiesce(keep: (all: readonly Process[]) => ReadonlySet<number>): Promise<Quiet> {
  const killed = new Map<number, string>();
  const giveUpAt = performance.now() + SETTLE_LIMIT_MS;
  for (let round = 0; ; round++) {
    // One signal to all at once, which a process that forks cannot outrun.
    signal(-1, "SIGSTOP");
    const all = listProcesses();
    const kept = keep(all);
    const strays = all.filter(({ pid }) => !kept.has(pid));
    for (const { pid, name } of strays) {
      if (!killed.has(pid)) killed.set(pid, readProc(pid, "cmdline").replaceAll("\0", " ").trim() || name);
      signal(pid, "SIGKILL");
    }
    if (strays.length === 0 && all.every(isStopped)) {
      return { killed: [...killed.values()], mapped: new Set(all.flatMap(writableMappings)) };
    }
    if (performance.now() > giveUpAt)
      throw new TurnFailure("capture_timeout", "A process of the turn could not be stopped.");
    if (round <= 2) continue;
    releaseVforks(all);
    await sleep(1);
  }
}

/** A parent in vfork stops only once its child has started a program, so that child must run on for a moment. */
function releaseVforks(all: readonly Process[]): void {
  const waiting = new Set(all.filter(({ state }) => state === "D").map(({ pid }) => pid));
  for (const { pid, parent } of all) if (waiting.has(parent)) signal(pid, "SIGCONT");
}

export interface Frozen extends Pick<Quiet, "mapped"> {
  thaw(): void;
}

/**
 * Stops every process, or only the families of `heads`, and ends none. Undefined if one would not stop, in which
 * case all run on.
 */
export async function freeze(heads?: readonly number[]): Promise<Frozen | undefined> {
  const wereStopped = new Set(
    listProcesses()
      .filter(isStopped)
      .map(({ pid }) => pid),
  );
  const thawThese = (): void => {
    // A shell that woke before its child would find that stopped, and put it in the background.
    for (const { pid } of parentsFirst(listProcesses(), heads).reverse())
      if (!wereStopped.has(pid)) signal(pid, "SIGCONT");
  };
  // A parent in vfork cannot stop, and cannot act either, while its child is stopped.
  const isStill = (each: Process): boolean =>
    isStopped(each) || (each.state === "D" && readProc(each.pid, "wchan").match(/vfork|clone|fork/) !== null);
  const giveUpAt = performance.now() + FREEZE_LIMIT_MS;
  for (let round = 0; ; round++) {
    for (const { pid } of heads ? parentsFirst(listProcesses(), heads) : [{ pid: -1 }]) signal(pid, "SIGSTOP");
    const all = listProcesses();
    if (parentsFirst(all, heads).every(isStill))
      return { mapped: new Set(all.flatMap(writableMappings)), thaw: thawThese };
    if (performance.now() > giveUpAt) return void thawThese();
    if (round > 2) await sleep(1);
  }
}

function isStopped({ state }: Process): boolean {
  return state === "T" || state === "t";
}

/** With `heads`, only the members of their sessions, and all that descend from those. */
function parentsFirst(all: readonly Process[], heads?: readonly number[]): Process[] {
  const members = heads ? all.filter(({ session }) => heads.includes(session)) : all;
  const pids = new Set(members.map(({ pid }) => pid));
  const ordered = members.filter(({ parent }) => !pids.has(parent));
  for (const { pid } of ordered) ordered.push(...all.filter(({ parent }) => parent === pid));
  return ordered;
}

export function thaw(): void {
  signal(-1, "SIGCONT");
}

function writableMappings({ pid }: Process): ByteString[] {
  // Any shared mapping, since one that is read-only now can be made writable without touching the file.
  return [...readProc(pid, "maps").matchAll(/^\S+ ...s \S+ \S+ \S+ +(\/.*)$/gm)].map(([, path = ""]) =>
    path.replaceAll("\\012", "\n"),
  );
}

/** How often the kernel has killed a process here for lack of memory, where it says so. */
export function outOfMemoryKills(): number {
  try {
    return MEMORY_EVENTS ? Number(/^oom_kill (\d+)/m.exec(readFileSync(MEMORY_EVENTS, "utf8"))?.[1] ?? 0) : 0;
  } catch {
    return 0;
  }
}
