/** The last step of a restore: gives each entry its time and its mode, and stamps it for the next capture. */
import { chmodSync, lstatSync, type Stats } from "node:fs";
import { type ByteString, SkimmedListing } from "../../../shared/checkpoint/tree.js";
import { type LiveDirectory, setStamp } from "./live-tree.js";
import { native, statsInside } from "./paths.js";
import type { SetTimes, Timed } from "./times.js";

/** The records for so many fit a pipe at once. */
const BATCH_ENTRIES = 500;

type Located = readonly [path: ByteString, directory: LiveDirectory];

/** The times of one batch are set while the one before is stamped. */
export async function finishTrees(
  trees: ReadonlyMap<ByteString, LiveDirectory>,
  setTimes: SetTimes,
  hasHardLinks: boolean,
): Promise<void> {
  // Setting a time through one link would outdate the stamp of another.
  const batchEntries = hasHardLinks ? Number.POSITIVE_INFINITY : BATCH_ENTRIES;
  let timed: Located[] = [];
  let batch: Located[] = [];
  let entries = 0;
  const advance = async (): Promise<void> => {
    const timing = setTimes(() => timesIn(batch), batch.length === 0);
    timing.catch(() => {});
    try {
      timed.forEach(stampDirectory);
    } finally {
      process.chdir("/");
    }
    await timing;
    [timed, batch, entries] = [batch, [], 0];
  };
  for (const located of childrenFirst(trees)) {
    batch.push(located);
    entries += located[1].stamps.length / 3;
    if (entries >= batchEntries) await advance();
  }
  while (batch.length + timed.length > 0) await advance();
}

/** Every directory, each after all that lie below it: once a directory has its own mode, it may be closed to us. */
function childrenFirst(trees: ReadonlyMap<ByteString, LiveDirectory>): Located[] {
  const all: Located[] = [...trees];
  for (const [path, { subdirectories }] of all) {
    for (const [name, below] of subdirectories ?? []) all.push([`${path}/${name}`, below]);
  }
  return all.reverse();
}

function* timesIn(directories: readonly Located[]): Generator<Timed> {
  for (const [path, { entry, listing }] of directories) {
    const children = new SkimmedListing(listing);
    for (let place = 0; place < children.names.length; place++) {
      if (children.kind(place) !== "directory") yield [`${path}/${children.names[place]}`, children.mtimeNs(place)];
    }
    yield [path, entry.mtimeNs];
  }
}

function stampDirectory([path, { entry, listing, stamps }]: Located): void {
  const children = new SkimmedListing(listing);
  const { names } = children;
  const statsAt = statsInside(path, names);
  for (let place = 0; place < names.length; place++) {
    const child = `${path}/${names[place]}`;
    const stats = statsAt(place) ?? lstatSync(native(child));
    setStamp(stamps, place, children.kind(place) === "symlink" ? stats : setMode(child, stats, children.mode(place)));
  }
  setStamp(stamps, names.length, setMode(path, lstatSync(native(path)), entry.mode));
}

function setMode(path: ByteString, stats: Stats, mode: number): Stats {
  if ((stats.mode & 0o7777) === mode) return stats;
  chmodSync(native(path), mode);
  return lstatSync(native(path));
}
