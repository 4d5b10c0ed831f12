/** What the runtime remembers of a tree between turns, and when that memory may stand in for reading a file. */
import { readFileSync, type Stats, statfsSync } from "node:fs";
import type { Chunk } from "../../../shared/checkpoint/chunks.js";
import type { ByteString, Entry } from "../../../shared/checkpoint/tree.js";

/** An entry of the last checkpoint, and how its inode looked then. Times are NaN where it must be read again. */
export interface TreeNode {
  entry: Entry;
  ino: number;
  ctimeMs: number;
  atimeMs: number;
  /** Of a directory, in name order. */
  children: TreeNode[] | undefined;
}

export function nodeOf(entry: Entry, stats: Stats | undefined, children?: TreeNode[]): TreeNode {
  return {
    entry,
    ino: stats?.ino ?? 0,
    ctimeMs: stats?.ctimeMs ?? Number.NaN,
    atimeMs: stats?.atimeMs ?? Number.NaN,
    children,
  };
}

/** File times come from a clock that ticks this coarsely at worst, so two changes within a tick look like one. */
export const CLOCK_TICK_MS = 12;

const TMPFS = 0x01021994;

/**
 * Whether a write through a shared mapping could have gone unseen. On a disk it moves ctime. On tmpfs it moves nothing,
 * but making the mapping moves atime: always under `strictatime`, and under `relatime` while atime is not past ctime.
 */
export type MayHideWrite = (node: TreeNode, stats: Stats, trustedBefore: number) => boolean;

export function mappedWriteRule(root: ByteString): MayHideWrite {
  if (statfsSync(root).type !== TMPFS) return () => false;
  const options = mountOptions(root);
  if (options.includes("noatime")) return () => true;
  const wasAccessed: MayHideWrite = (node, stats, trustedBefore) =>
    stats.atimeMs !== node.atimeMs || node.atimeMs >= trustedBefore;
  if (!options.includes("relatime")) return wasAccessed;
  return (node, stats, trustedBefore) => wasAccessed(node, stats, trustedBefore) || node.atimeMs > node.ctimeMs;
}

function mountOptions(path: ByteString): string[] {
  const mounts = readFileSync("/proc/self/mountinfo", "latin1")
    .split("\n")
    .map((line) => line.split(" "))
    .filter(([, , , , point]) => point === "/" || `${path}/`.startsWith(`${point}/`));
  return (
    mounts
      .sort((a, b) => (a[4]?.length ?? 0) - (b[4]?.length ?? 0))
      .at(-1)?.[5]
      ?.split(",") ?? ["noatime"]
  );
}

/** The chunks of the checkpoint that this computer equals. A capture sends those that are not among them. */
export class KnownChunks {
  private readonly uses = new Map<string, number>();
  private released: Array<readonly Chunk[]> = [];

  /** True where the chunk is new. */
  use({ hash }: Chunk): boolean {
    const uses = this.uses.get(hash);
    this.uses.set(hash, (uses ?? 0) + 1);
    return uses === undefined;
  }

  /** The chunks stay known until `settle`, since the capture's base still holds them. */
  release(entry: Entry): void {
    if ("chunks" in entry) this.released.push(entry.chunks);
  }

  releaseTree(node: TreeNode): void {
    this.release(node.entry);
    for (const child of node.children ?? []) this.releaseTree(child);
  }

  settle(): void {
    for (const { hash } of this.released.flat()) {
      const uses = (this.uses.get(hash) ?? 1) - 1;
      if (uses > 0) this.uses.set(hash, uses);
      else this.uses.delete(hash);
    }
    this.released = [];
  }
}
