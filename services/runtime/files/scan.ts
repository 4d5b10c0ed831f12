/**
 * Captures one tree. Nothing else runs meanwhile. The walk costs one `lstat` for each entry, and only what changed is
 * read. What is left out is also removed, so that a warm computer holds exactly what a restore would bring.
 */
import {
  chmodSync,
  closeSync,
  constants,
  lstatSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
  type Stats,
} from "node:fs";
import type { Skipped } from "../../../schemas/checkpoint.js";
import { limits, MiB } from "../../../schemas/limits.js";
import type { BlockBuilder } from "../../../shared/checkpoint/block-builder.js";
import { type Chunk, chunkOf, cutIntoChunks, firstCut, MAX_CHUNK_BYTES } from "../../../shared/checkpoint/chunks.js";
import {
  type ByteString,
  type DirectoryEntry,
  displayPath,
  type Entry,
  encodeListing,
  MAX_PATH_BYTES,
  MAX_TIME_NS,
  roomFor,
  totalsOf,
} from "../../../shared/checkpoint/tree.js";
import { TurnFailure } from "../../../shared/errors.js";
import { sha256 } from "../../../shared/hash.js";
import { head } from "../../../shared/text.js";
import { type KnownChunks, type MayHideWrite, nodeOf, type TreeNode } from "./live-tree.js";
import { native } from "./paths.js";
import { removeTree } from "./remove.js";

const readBuffer = Buffer.allocUnsafeSlow(2 * MiB);
const READ_FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NOATIME;

export interface ScanContext {
  readonly known: KnownChunks;
  /** Listings have blocks of their own, so that a tree can be walked without fetching its files. */
  readonly blocks: { readonly files: Pick<BlockBuilder, "add">; readonly listings: Pick<BlockBuilder, "add"> };
  readonly skipped: Skipped;
  /** An inode that last changed after this may have changed again without its times moving. */
  readonly trustedBefore: number;
  readonly mapped: ReadonlySet<ByteString>;
}

export interface TreeRules {
  readonly root: ByteString;
  readonly mayHideWrite: MayHideWrite;
  /** Given a path below the root. */
  readonly isExcluded: ((path: ByteString, isDirectory: boolean) => boolean) | undefined;
  readonly maxBytes: number;
  readonly maxEntries: number;
  /** The setting that `maxBytes` comes from. */
  readonly setting: string;
}

export function scanTree(context: ScanContext, rules: TreeRules, previous: TreeNode | undefined): Promise<TreeNode> {
  return new Scan(context, rules).directory(rules.root, "", lstatSync(rules.root), previous);
}

class Scan {
  private readonly linkIds = new Map<number, string>();
  private entries = 0;
  private bytes = 0;

  constructor(
    private readonly context: ScanContext,
    private readonly rules: TreeRules,
  ) {}

  async directory(path: ByteString, name: ByteString, stats: Stats, previous: TreeNode | undefined): Promise<TreeNode> {
    const isLocked = (stats.mode & 0o500) !== 0o500;
    if (isLocked) chmodSync(native(path), 0o700);
    const isSame = previous !== undefined && this.isUnchanged(previous, stats);
    const earlier = previous?.children ?? [];
    const names = isSame ? earlier.map((child) => child.entry.name) : readdirSync(native(path), "latin1").sort();
    const children: TreeNode[] = [];
    const unwanted: ByteString[] = [];
    let isListingSame = previous !== undefined;
    let next = 0;
    const dropEarlierThan = (bound?: ByteString): void => {
      for (let gone = earlier[next]; gone && (bound === undefined || gone.entry.name < bound); gone = earlier[++next]) {
        this.context.known.releaseTree(gone);
        isListingSame = false;
      }
    };
    for (const childName of names) {
      const childPath = `${path}/${childName}`;
      const childStats = this.inspect(childPath, unwanted);
      if (!childStats) continue;
      dropEarlierThan(childName);
      const before = earlier[next]?.entry.name === childName ? earlier[next++] : undefined;
      const entryBefore = before?.entry;
      const node =
        this.reuse(childPath, childStats, before) ?? (await this.read(childPath, childName, childStats, before));
      isListingSame &&= node.entry === entryBefore;
      children.push(node);
    }
    dropEarlierThan();

    const isTouched = isLocked || unwanted.length > 0;
    if (unwanted.length > 0) chmodSync(native(path), 0o700);
    for (const child of unwanted) removeTree(child);
    if (isTouched) chmodSync(native(path), stats.mode & 0o7777);
    if (previous && isSame && isListingSame && !isTouched) return Object.assign(previous, { children });

    const listing = children.map((child) => child.entry);
    const kept = isListingSame ? (previous?.entry as DirectoryEntry) : undefined;
    const chunks = kept?.chunks ?? (await this.storeListing(listing, previous));
    const entry: DirectoryEntry = {
      kind: "directory",
      ...this.common(path, name, stats),
      ...totalsOf(listing),
      chunks,
    };
    const isEntrySame = kept?.mode === entry.mode && kept.mtimeNs === entry.mtimeNs;
    return nodeOf(isEntrySame ? kept : entry, isTouched ? undefined : stats, children);
  }

  /** Undefined where the entry is not to be kept. */
  private inspect(path: ByteString, unwanted: ByteString[]): Stats | undefined {
    const { root, isExcluded, maxBytes, maxEntries, setting } = this.rules;
    if (path.length - root.length - 1 > MAX_PATH_BYTES) return this.skip(path, "its path is too long", unwanted);
    const stats = lstatSync(native(path));
    if (isExcluded?.(path.slice(root.length + 1), stats.isDirectory())) return void unwanted.push(path);
    if (stats.isSocket()) return this.skip(path, "it is a socket", unwanted);
    if (stats.isBlockDevice() || stats.isCharacterDevice()) return this.skip(path, "it is a device", unwanted);
    if (stats.isFile()) this.bytes += roomFor(stats.size);
    if (++this.entries > maxEntries || this.bytes > maxBytes) {
      const [what, raise] =
        this.bytes > maxBytes ? [`${maxBytes / MiB} MiB`, setting] : [`${maxEntries} files`, "limits.files"];
      throw new TurnFailure(
        "checkpoint_too_large",
        `${root} holds more than ${what}. Exclude some, or raise the agent's ${raise}.`,
      );
    }
    return stats;
  }

  private skip(path: ByteString, reason: string, unwanted: ByteString[]): undefined {
    const { skipped } = this.context;
    if (skipped.total++ < limits.listedPaths) skipped.entries.push({ path: head(displayPath(path), 512), reason });
    unwanted.push(path);
  }

  private isUnchanged(node: TreeNode, stats: Stats): boolean {
    return stats.ino === node.ino && stats.ctimeMs === node.ctimeMs && node.ctimeMs < this.context.trustedBefore;
  }

  /** The earlier node, where it is certain that the entry has not changed. */
  private reuse(path: ByteString, stats: Stats, node: TreeNode | undefined): TreeNode | undefined {
    if (!node || node.children || !this.isUnchanged(node, stats)) return undefined;
    const { mapped, trustedBefore } = this.context;
    if (stats.isFile() && (this.rules.mayHideWrite(node, stats, trustedBefore) || mapped.has(path))) return undefined;
    return this.linkOf(path, stats) === node.entry.link ? node : undefined;
  }

  private async read(
    path: ByteString,
    name: ByteString,
    stats: Stats,
    before: TreeNode | undefined,
  ): Promise<TreeNode> {
    if (stats.isDirectory() && before?.children) return this.directory(path, name, stats, before);
    if (before) this.context.known.releaseTree(before);
    if (stats.isDirectory()) return this.directory(path, name, stats, undefined);
    const common = this.common(path, name, stats);
    if (stats.isFIFO()) return nodeOf({ kind: "fifo", ...common }, stats);
    if (stats.isSymbolicLink())
      return nodeOf({ kind: "symlink", ...common, target: readlinkSync(native(path), "latin1") }, stats);
    const entry: Entry = { kind: "file", ...common, chunks: await this.storeFile(path, stats) };
    // Whichever name a hard link is mapped by, all of its names change with it.
    const isMapped = this.context.mapped.has(path) || (stats.nlink > 1 && this.isMappedInode(stats));
    return nodeOf(entry, isMapped ? undefined : stats);
  }

  private isMappedInode({ ino, dev }: Stats): boolean {
    return [...this.context.mapped].some((path) => {
      const other = lstatSync(native(path), { throwIfNoEntry: false });
      return other?.ino === ino && other.dev === dev;
    });
  }

  private common(path: ByteString, name: ByteString, stats: Stats): Pick<Entry, "name" | "mode" | "mtimeNs" | "link"> {
    const { mtimeNs } = lstatSync(native(path), { bigint: true });
    const bounded = mtimeNs < -MAX_TIME_NS || mtimeNs > MAX_TIME_NS ? 0n : mtimeNs;
    return { name, mode: stats.mode & 0o7777, mtimeNs: bounded, link: this.linkOf(path, stats) };
  }

  /** Named after the inode's first path in the walk, which does not depend on the computer. */
  private linkOf(path: ByteString, stats: Stats): string | null {
    if (stats.nlink < 2 || stats.isDirectory()) return null;
    const id =
      this.linkIds.get(stats.ino) ?? sha256(Buffer.from(path.slice(this.rules.root.length + 1), "latin1")).slice(0, 32);
    this.linkIds.set(stats.ino, id);
    return id;
  }

  private async storeListing(listing: Entry[], previous: TreeNode | undefined): Promise<Chunk[]> {
    if (previous) this.context.known.release(previous.entry);
    const chunks: Chunk[] = [];
    for (const bytes of cutIntoChunks(encodeListing(listing))) await this.store(bytes, chunks, "listings");
    return chunks;
  }

  private async storeFile(path: ByteString, stats: Stats): Promise<Chunk[]> {
    const chunks: Chunk[] = [];
    if (stats.size === 0) return chunks;
    const isLocked = (stats.mode & 0o400) === 0;
    if (isLocked) chmodSync(native(path), 0o400);
    const file = openSync(native(path), READ_FLAGS);
    if (isLocked) chmodSync(native(path), stats.mode & 0o7777);
    try {
      for (let unread = stats.size, held = readBuffer.subarray(0, 0); unread > 0 || held.length > 0; ) {
        if (unread > 0 && held.length < MAX_CHUNK_BYTES) {
          const start = held.copy(readBuffer);
          const got = readSync(file, readBuffer, start, Math.min(unread, readBuffer.length - start), null);
          if (got === 0) throw new Error(`${displayPath(path)} changed while it was captured.`);
          unread -= got;
          held = readBuffer.subarray(0, start + got);
          continue;
        }
        const length = firstCut(held);
        await this.store(held.subarray(0, length), chunks, "files");
        held = held.subarray(length);
      }
    } finally {
      closeSync(file);
    }
    // A copy is sized to fit, while an array that was pushed to keeps room for sixteen more.
    return chunks.slice();
  }

  private store(bytes: Buffer, chunks: Chunk[], into: keyof ScanContext["blocks"]): Promise<void> | undefined {
    const chunk = chunkOf(bytes);
    chunks.push(chunk);
    return this.context.known.use(chunk) ? this.context.blocks[into].add(chunk, bytes) : undefined;
  }
}
