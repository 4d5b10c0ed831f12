/** What the runtime remembers of a tree between turns, and when that memory may stand in for reading a file. */
import { ByteWriter } from "../../../shared/checkpoint/bytes.js";
import { ChunkCounts, HASH_BYTES } from "../../../shared/checkpoint/chunk-table.js";
import type { Chunk } from "../../../shared/checkpoint/chunks.js";
import { type ByteString, type DirectoryEntry, type Entry, readListing } from "../../../shared/checkpoint/tree.js";

/** How an inode looked. Its times are NaN where it must be read again. */
export interface Stamp {
  readonly ino: number;
  readonly ctimeMs: number;
  readonly atimeMs: number;
}

export const UNTRUSTED: Stamp = { ino: 0, ctimeMs: Number.NaN, atimeMs: Number.NaN };

/** A directory of the last checkpoint. Its files have no objects of their own, which would take five times the room. */
export interface LiveDirectory {
  readonly entry: DirectoryEntry;
  readonly listing: Buffer;
  readonly subdirectories: ReadonlyMap<ByteString, LiveDirectory> | undefined;
  /** One stamp for each entry of the listing, and last the directory's own. */
  stamps: number[];
}

export function newStamps(entries: number): number[] {
  return new Array(3 * (entries + 1)).fill(Number.NaN);
}

export function setStamp(stamps: number[], place: number, { ino, ctimeMs, atimeMs }: Stamp): void {
  stamps[3 * place] = ino;
  stamps[3 * place + 1] = ctimeMs;
  stamps[3 * place + 2] = atimeMs;
}

/** The place -1 is the directory's own. */
export function stampAt({ stamps }: LiveDirectory, place: number): Stamp {
  const at = place < 0 ? stamps.length - 3 : 3 * place;
  return { ino: stamps[at] as number, ctimeMs: stamps[at + 1] as number, atimeMs: stamps[at + 2] as number };
}

/** File times come from a clock that ticks this coarsely at worst, so two changes within a tick look like one. */
export const CLOCK_TICK_MS = 12;

/**
 * The chunks of the checkpoint that this computer equals. A capture sends those that are not among them. It must know
 * no others: only a checkpoint's live chunks survive the rewriting of its packs.
 */
export class KnownChunks {
  private readonly uses: ChunkCounts;
  private released = new ByteWriter();
  /** The uses since `beginTrial`. */
  private onTrial: ByteWriter | undefined;

  constructor(expected = 0) {
    this.uses = new ChunkCounts(expected);
  }

  /** True where the chunk is new. */
  use({ hash }: Chunk): boolean {
    this.onTrial?.text(hash, "hex");
    return this.uses.add(hash, 1) === 0;
  }

  /** The chunks stay known until `settle`, since the capture's base still holds them. */
  release(entry: Entry): void {
    if ("chunks" in entry) for (const { hash } of entry.chunks) this.released.text(hash, "hex");
  }

  releaseTree(top: LiveDirectory): void {
    const directories = [top];
    for (const directory of directories) {
      this.release(directory.entry);
      for (const entry of readListing(directory.listing)) if (entry.kind === "file") this.release(entry);
      for (const below of directory.subdirectories?.values() ?? []) directories.push(below);
    }
  }

  settle(): void {
    this.drop(this.released);
  }

  /** What follows can be taken back with `abandonTrial`, until it is settled. */
  beginTrial(): void {
    this.onTrial = new ByteWriter();
  }

  abandonTrial(): void {
    if (this.onTrial) this.drop(this.onTrial);
  }

  private drop(listed: ByteWriter): void {
    const hashes = listed.finish();
    for (let at = 0; at < hashes.length; at += HASH_BYTES)
      this.uses.add(hashes.toString("hex", at, at + HASH_BYTES), -1);
    this.released = new ByteWriter();
    this.onTrial = undefined;
  }
}
