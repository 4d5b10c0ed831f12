/** Which session each folder was last worked on in. It is kept outside the folder, which stays untouched. */
import { existsSync, mkdirSync, readFileSync, realpathSync, renameSync, statSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { sha256 } from "../../shared/base/hash.js";
import { CommandError, exitCodes } from "../exit.js";

export interface FolderState {
  readonly folder: string;
  readonly session_id: string;
  readonly agent_id: string;
  /** The run whose files the folder last agreed with: its import, or what was last applied. */
  readonly synced_run_id?: string;
  /** The folder that the workspace stands for. For a repository's subfolder that is the repository's top. */
  readonly root?: string;
  /** The sessions of the last `run --attempts`. */
  readonly attempts?: readonly string[];
  /** Set until one of them is applied or gone on in. */
  readonly is_choosing?: boolean;
  /** The attempt that was applied last. Until a turn is run here, a number still names an attempt. */
  readonly applied_attempt?: string;
  /** A fork that was made here since the last turn. */
  readonly fork?: string;
}

/** What a new turn settles. */
export const AT_A_TURN = { is_choosing: undefined, applied_attempt: undefined, fork: undefined } as const;

export function existingFolder(given: string): string {
  if (existsSync(given) && statSync(given).isDirectory()) return realpathSync(given);
  throw new CommandError(`${given} is not a folder.`, exitCodes.usage);
}

export function stateFolder(): string {
  return join(process.env.XDG_STATE_HOME || join(homedir(), ".local/state"), "turnkeep");
}

function fileOf(folder: string): string {
  return join(stateFolder(), `${sha256(folder)}.json`);
}

/** That of the folder, or else of the nearest one above it. */
export function readFolderState(start: string): FolderState | undefined {
  for (let folder = realpathSync(start); ; folder = dirname(folder)) {
    try {
      return JSON.parse(readFileSync(fileOf(folder), "utf8"));
    } catch {
      if (folder === dirname(folder)) return undefined;
    }
  }
}

export function writeFolderState(state: FolderState): void {
  const file = fileOf(state.folder);
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  writeFileSync(`${file}.${process.pid}`, JSON.stringify({ v: 1, ...state }));
  renameSync(`${file}.${process.pid}`, file);
}
