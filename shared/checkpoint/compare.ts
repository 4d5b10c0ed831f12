import { sameChunks } from "./chunks.js";
import type { CheckpointReader } from "./reader.js";
import type { DirectoryEntry, Entry } from "./tree.js";

export interface Pair {
  readonly before: Entry | undefined;
  readonly after: Entry | undefined;
}

/** Two listings side by side, in name order. */
export function* pairUp(before: Iterable<Entry>, after: Iterable<Entry>): Generator<Pair> {
  const [lefts, rights] = [before[Symbol.iterator](), after[Symbol.iterator]()];
  let left: Entry | undefined = lefts.next().value;
  let right: Entry | undefined = rights.next().value;
  while (left || right) {
    const takesLeft = left !== undefined && (right === undefined || left.name <= right.name);
    const takesRight = right !== undefined && (left === undefined || right.name <= left.name);
    yield { before: takesLeft ? left : undefined, after: takesRight ? right : undefined };
    if (takesLeft) left = lefts.next().value;
    if (takesRight) right = rights.next().value;
  }
}

export function asDirectory(entry: Entry | undefined): DirectoryEntry | undefined {
  return entry?.kind === "directory" ? entry : undefined;
}

/** Whether all below two directories is the same, which their hashes tell without a read. */
export function sameBelow(before: DirectoryEntry | undefined, after: DirectoryEntry | undefined): boolean {
  return sameChunks(before?.chunks ?? [], after?.chunks ?? []);
}

/** As `listingOf`, in the memory of the listing's bytes alone. */
export async function entriesOf(
  reader: CheckpointReader,
  directory: DirectoryEntry | undefined,
): Promise<Iterable<Entry>> {
  return directory ? reader.entries(directory) : [];
}

export async function listingOf(reader: CheckpointReader, directory: DirectoryEntry | undefined): Promise<Entry[]> {
  return directory ? reader.listing(directory) : [];
}
