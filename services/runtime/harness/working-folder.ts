import { readFileSync, realpathSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { computerPaths } from "../../../schemas/frames.js";
import { repositoryNotes } from "../../../schemas/repository-notes.js";

const MAX_PATH_BYTES = 4096;

/** Where turns and commands start: in the subfolder that the user imported the repository from, while that exists. */
export function workingFolder(): string {
  const { workspace } = computerPaths;
  const note = `${workspace}/${repositoryNotes.workingFolder}`;
  try {
    const stats = statSync(note, { throwIfNoEntry: false });
    if (!stats?.isFile() || stats.size > MAX_PATH_BYTES) return workspace;
    const folder = realpathSync(`${workspace}/${readFileSync(note, "utf8")}/`);
    return folder.startsWith(`${workspace}/`) ? folder : workspace;
  } catch {
    return workspace;
  }
}

/** Where a harness looks for its settings and instructions. */
export function workingFolderAndAbove(): string[] {
  const folders: string[] = [];
  for (let folder = workingFolder(); folder !== "/"; folder = dirname(folder)) folders.push(folder);
  return folders;
}
