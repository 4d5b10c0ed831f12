/**
 * What a turn can leave in a computer beside what its checkpoint holds. None of it would be in a new computer, so it is
 * removed before the next turn. If it cannot be, the computer is refused, and that turn starts cold.
 */
import { chmodSync, existsSync, lstatSync, readdirSync, readFileSync, statSync } from "node:fs";
import { computerPaths } from "../../schemas/frames.js";
import { errorCode } from "../../shared/base/errors.js";
import { emptyDirectory, removeFrom } from "./files/remove.js";

const { runtime, tmp, home } = computerPaths;
/** A provider's computer may have no such folder, or one that is not ours. */
const SHARED_FOLDERS = ["/dev/shm", "/dev/mqueue"];
const SYSTEM_V_TABLES = ["shm", "sem", "msg"].map((kind) => `/proc/sysvipc/${kind}`).filter(existsSync);
const SHELL_FILES = [".bashrc", ".bash_profile", ".bash_login", ".bash_aliases", ".profile"];

/** What each harness itself makes in its folder, and in that folder's `tmp`. */
const OWN_FILES: Record<string, RegExp> = {
  claude:
    /^(\.claude\.json.*|\.last-cleanup|backups|cache|debug|file-history|plans|plugins|projects|rm-guard|session-env|sessions|shell-snapshots|statsig|tasks|telemetry|todos|tmp(\/(cc-socks|claude-\d+))?|mcp-[\w-]+\.json)$/,
  codex:
    /^(\w+\.sqlite(-shm|-wal)?|\.\w+_migration|[\w-]+-locks|[\w-]+\.toml|agents|installation_id|log|models\w*\.json|rules|sessions|shell_snapshots|skills|\.tmp|tmp(\/arg0.*)?)$/,
};

/** Before a capture, since they take the memory that it needs. */
export function emptyScratchFolders(): void {
  emptyDirectory(tmp);
  for (const folder of SHARED_FOLDERS) {
    try {
      emptyDirectory(folder);
    } catch (error) {
      if (!["ENOENT", "EACCES", "EPERM", "EROFS"].includes(errorCode(error) ?? "")) throw error;
    }
  }
}

/** Changes with the files that a harness reads its shell's environment from, once, as it starts. */
export function describeShellFiles(): string[] {
  return SHELL_FILES.map((name) => {
    const stats = lstatSync(`${home}/${name}`, { throwIfNoEntry: false, bigint: true });
    return stats ? `${stats.ino} ${stats.size} ${stats.mtimeNs}` : "";
  });
}

/** Whether a harness's folder holds only what the harness itself makes. */
export function holdsOnlyItsOwn(harness: string): boolean {
  const namesIn = (folder: string): string[] =>
    readdirSync(`${runtime}/${harness}/${folder}`).map((name) => folder + name);
  try {
    return [...namesIn(""), ...namesIn("tmp/")].every((name) => OWN_FILES[harness]?.test(name));
  } catch {
    return false;
  }
}

function systemVObjects(): string {
  const idsIn = (table: string): string => readFileSync(table, "utf8").replace(/^ *(\S+ +\S+).*$/gm, "$1");
  return SYSTEM_V_TABLES.map(idsIn).join();
}

/** Make it before the first turn, to note how a new computer is. */
export class Leftovers {
  private readonly systemV = systemVObjects();
  private readonly inRuntime = readdirSync(runtime, "latin1");
  private readonly modes = [runtime, tmp, ...SHARED_FOLDERS]
    .filter(existsSync)
    .map((folder) => ({ folder, mode: statSync(folder).mode }));

  /** It keeps the conversations, and the folder of a harness that stays alive. */
  remove(liveHarness: string | undefined): void {
    if (systemVObjects() !== this.systemV) throw new Error("The last turn has left System V IPC objects.");
    for (const { folder, mode } of this.modes) if (statSync(folder).mode !== mode) chmodSync(folder, mode);
    const kept = ["conversations", liveHarness, ...this.inRuntime];
    for (const name of readdirSync(runtime, "latin1")) if (!kept.includes(name)) removeFrom(runtime, name);
  }
}
