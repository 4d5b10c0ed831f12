import { sameChunks } from "./chunks.js";
import type { CheckpointReader } from "./reader.js";
import type { DirectoryEntry, Entry } from "./tree.js";

export interface Pair {
  readonly before: Entry | undefined;
  readonly after: Entry | undefined;
}

/** Two listings side by side, in name order. */
export function* pairUp(before: readonly Entry[], after: readonly Entry[]): Generator<Pair> {
  for (let b = 0, a = 0; b < before.length || a < after.length; ) {
    const [left, right] = [before[b], after[a]];
    const takesLeft = left !== undefined && (right === undefined || left.name <= right.name);
    const takesRight = right !== undefined && (left === undefined || right.name <= left.name);
    if (takesLeft) b++;
    if (takesRight) a++;
    yield { before: takesLeft ? left : undefined, after: takesRight ? right : undefined };
  }
}

export function asDirectory(entry: Entry | undefined): DirectoryEntry | undefined {
  return entry?.kind === "directory" ? entry : undefined;
}

/** Whether all below two directories is the same, which their hashes tell without a read. */
export function sameBelow(before: DirectoryEntry | undefined, after: DirectoryEntry | undefined): boolean {
  return sameChunks(before?.chunks ?? [], after?.chunks ?? []);
}

export async function listingOf(reader: CheckpointReader, directory: DirectoryEntry | undefined): Promise<Entry[]> {
  return directory ? reader.listing(directory) : [];
}
