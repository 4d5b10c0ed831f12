/** What the user has staged, for a session that has had the rest of their index already. */
import type { ByteString } from "../../../shared/checkpoint/tree.js";
import { type Git, joined, lines } from "./run-git.js";

const ABSENT = "-";

/** A path's entry in the index, and its object in HEAD. */
interface Entry {
  readonly mode: string;
  readonly id: string;
  readonly committed: string;
}

export type Staged = ReadonlyArray<readonly [ByteString, Entry]>;

export async function readStaged(git: Git): Promise<Staged> {
  const options = ["--raw", "-z", "--no-abbrev", "--no-renames", "--ignore-submodules=all", "--diff-filter=u"];
  const fields = lines(await git.run(["diff", "--cached", ...options]), "\0");
  const orAbsent = (id = ""): string => (/^0+$/.test(id) ? ABSENT : id);
  return fields.flatMap((record, at) => {
    if (at % 2 === 1) return [];
    const [, mode = "", committed, id] = record.split(" ");
    return [[fields[at + 1] as ByteString, { mode, id: orAbsent(id), committed: orAbsent(committed) }] as const];
  });
}

export function stagedObjects(staged: Staged): string[] {
  return staged.map(([, { id }]) => id).filter((id) => id !== ABSENT);
}

/** The archive's member `staged`, which the manual's page on workspaces describes. */
export function stagedRecords(earlier: Staged, now: Staged): ByteString {
  const [told, kept] = [new Map(earlier), new Map(now)];
  const unstaged = earlier.filter(([path]) => !kept.has(path)).map(([path, { id }]) => `HEAD - ${id} ${id} ${path}`);
  const staged = now.map(([path, { mode, id, committed }]) => {
    return `${mode} ${id} ${committed} ${told.get(path)?.id ?? committed} ${path}`;
  });
  return joined([...unstaged, ...staged], "\0");
}
