/**
 * Captures one tree. It may fail if files change meanwhile. The walk costs one `lstat` for each entry, and only what changed is
 * read. At the end of a turn, what is left out is also removed, so that a warm computer holds exactly what a restore
 * would bring.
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
import { TurnFailure } from "../../../shared/base/errors.js";
import { sha256 } from "../../../shared/base/hash.js";
import { head } from "../../../shared/base/text.js";
import type { BlockBuilder } from "../../../shared/checkpoint/block-builder.js";
import { type Chunk, chunkOf, cutIntoChunks, firstCut, MAX_CHUNK_BYTES } from "../../../shared/checkpoint/chunks.js";
import {
  type ByteString,
  type DirectoryEntry,
  displayPath,
  type Entry,
  MAX_FILE_CHUNKS,
  MAX_LISTING_BYTES,
  MAX_PATH_BYTES,
  MAX_TIME_NS,
  roomFor,
  roomForLink,
} from "../../../shared/checkpoint/tree.js";
import { ListingEditor } from "./listing-editor.js";
import {
  type KnownChunks,
  type LiveDirectory,
  newStamps,
  type Stamp,
  setStamp,
  stampAt,
  UNTRUSTED,
} from "./live-tree.js";
import type { MappedWriteRule } from "./mapped-writes.js";
import { native, statsInside } from "./paths.js";
import { removeFrom } from "./remove.js";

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
  /** Whether to move the ctime of small files that no longer show accesses. Large ones always have it moved. */
  readonly rearmsAll: boolean;
  /** The turn goes on afterwards, and must find all that it had. */
  readonly isMidTurn: boolean;
  /** Is awaited before each directory. */
  readonly pause?: () => Promise<void>;
}

export interface TreeRules {
  readonly root: ByteString;
  readonly writes: MappedWriteRule;
  /** Given a path below the root. */
  readonly isExcluded: ((path: ByteString, isDirectory: boolean) => boolean) | undefined;
  readonly maxBytes: number;
  readonly maxEntries: number;
  /** The setting that `maxBytes` comes from. */
  readonly setting: string;
  /** How else to make the tree fit, if not by excluding files. */
  readonly remedy?: string;
  /** Whole paths that are left out so that the rest fits. */
  readonly surplus?: ReadonlySet<ByteString>;
}

export async function scanTree(
  context: ScanContext,
  rules: TreeRules,
  previous: LiveDirectory | undefined,
): Promise<LiveDirectory> {
  // No turn could start in a root that is closed to its owner, not even one that would open it again.
  const { mode } = lstatSync(rules.root);
  if ((mode & 0o700) !== 0o700) chmodSync(rules.root, (mode & 0o7777) | 0o700);
  try {
    return await new Scan(context, rules).directory(rules.root, "", lstatSync(rules.root), previous);
  } finally {
    process.chdir("/");
  }
}

function tooLarge(path: ByteString, problem: string): TurnFailure {
  return new TurnFailure("checkpoint_too_large", `${head(displayPath(path), 512)} ${problem}`);
}

class Scan {
  private readonly linkIds = new Map<number, string>();
  private entries = 0;
  private bytes = 0;

  constructor(
    private readonly context: ScanContext,
    private readonly rules: TreeRules,
  ) {}

  async directory(
    path: ByteString,
    name: ByteString,
    stats: Stats,
    previous: LiveDirectory | undefined,
  ): Promise<LiveDirectory> {
    // Leaves the caller's stack, which the deepest trees would overflow.
    await this.context.pause?.();
    const isLocked = (stats.mode & 0o500) !== 0o500;
    if (isLocked) chmodSync(native(path), 0o700);
    const editor = new ListingEditor(previous, this.context.known);
    const isSame = previous !== undefined && this.isUnchanged(stampAt(previous, -1), stats);
    const names = isSame ? editor.earlier.names : readdirSync(native(path), "latin1").sort();
    const stamps = newStamps(names.length);
    const unwanted: ByteString[] = [];
    const [entriesBefore, bytesBefore] = [this.entries, this.bytes];
    let subdirectories: Map<ByteString, LiveDirectory> | undefined;
    let kept = 0;
    const statsAt = statsInside(path, names);
    for (let at = 0; at < names.length; at++) {
      const childName = names[at] as ByteString;
      const childPath = `${path}/${childName}`;
      const found = this.inspect(childPath, statsAt(at));
      if (!found) {
        unwanted.push(childName);
        continue;
      }
      const place = editor.seek(childName);
      let stamp: Stamp = found;
      if (found.isDirectory()) {
        const before = previous?.subdirectories?.get(childName);
        if (!before) editor.release(place);
        const below = await this.directory(childPath, childName, found, before);
        subdirectories = (subdirectories ?? new Map()).set(childName, below);
        if (below.entry === before?.entry) editor.keep();
        else editor.put(place, below.entry);
      } else if (
        previous &&
        place >= 0 &&
        this.isAsBefore(childPath, found, stampAt(previous, place), editor.earlier.link(place))
      ) {
        editor.keep();
      } else {
        editor.release(place);
        stamp = this.stampFor(childPath, found);
        editor.put(place, await this.read(childPath, childName, found));
      }
      setStamp(stamps, kept++, stamp);
    }
    const listing = editor.finish();

    const isTouched = isLocked || unwanted.length > 0;
    const doomed = this.context.isMidTurn ? [] : unwanted;
    if (doomed.length > 0) chmodSync(native(path), 0o700);
    for (const child of doomed) removeFrom(path, child);
    if (isLocked || doomed.length > 0) chmodSync(native(path), stats.mode & 0o7777);
    setStamp(stamps, kept, isTouched ? UNTRUSTED : stats);
    stamps.length = 3 * (kept + 1);

    const same = listing === previous?.listing ? previous.entry : undefined;
    if (same && isSame && !isTouched) return { entry: same, listing, subdirectories, stamps };
    const entry: DirectoryEntry = {
      kind: "directory",
      ...this.common(path, name, stats),
      entries: this.entries - entriesBefore,
      bytes: this.bytes - bytesBefore,
      chunks: same?.chunks ?? (await this.storeListing(path, listing, previous)),
    };
    return { entry, listing, subdirectories, stamps };
  }

  /** Undefined where the entry is not to be kept. */
  private inspect(path: ByteString, known: Stats | undefined): Stats | undefined {
    const { root, isExcluded, maxBytes, maxEntries, setting, remedy = "Exclude some" } = this.rules;
    if (path.length - root.length - 1 > MAX_PATH_BYTES) return this.skip(path, "its path is too long");
    const stats = known ?? lstatSync(native(path));
    if (isExcluded?.(path.slice(root.length + 1), stats.isDirectory())) return undefined;
    if (this.rules.surplus?.has(path)) return this.skip(path, "it does not fit the agent's limits");
    if (stats.isSocket()) return this.skip(path, "it is a socket");
    if (stats.isBlockDevice() || stats.isCharacterDevice()) return this.skip(path, "it is a device");
    if (stats.isFile()) this.bytes += roomFor(stats.size);
    if (stats.isSymbolicLink()) this.bytes += roomForLink(stats.size);
    if (++this.entries > maxEntries || this.bytes > maxBytes) {
      const [what, raise] =
        this.bytes > maxBytes ? [`${maxBytes / MiB} MiB`, setting] : [`${maxEntries} files`, "limits.files"];
      throw tooLarge(root, `holds more than ${what}. ${remedy}, or raise the agent's ${raise}.`);
    }
    return stats;
  }

  private skip(path: ByteString, reason: string): undefined {
    const { skipped } = this.context;
    if (skipped.total++ < limits.listedPaths) skipped.entries.push({ path: head(displayPath(path), 512), reason });
  }

  private isUnchanged(then: Stamp, now: Stats): boolean {
    return now.ino === then.ino && now.ctimeMs === then.ctimeMs && then.ctimeMs < this.context.trustedBefore;
  }

  /** Whether it is certain that an entry has not changed. */
  private isAsBefore(path: ByteString, now: Stats, then: Stamp, link: string | null): boolean {
    if (!this.isUnchanged(then, now)) return false;
    const { mapped, trustedBefore } = this.context;
    if (now.isFile() && (this.rules.writes.mayHideWrite(then, now, trustedBefore) || mapped.has(path))) return false;
    return this.linkOf(path, now) === link;
  }

  /** The stamp to remember of an entry that is about to be read. */
  private stampFor(path: ByteString, stats: Stats): Stamp {
    if (!stats.isFile()) return stats;
    // Whichever name a hard link is mapped by, all of its names change with it.
    if (this.context.mapped.has(path) || (stats.nlink > 1 && this.isMappedInode(stats))) return UNTRUSTED;
    if (!this.rules.writes.isBlind(stats) || !(this.context.rearmsAll || stats.size >= MiB)) return stats;
    // This moves ctime past atime and changes nothing else, so that the next access shows again.
    chmodSync(native(path), stats.mode & 0o7777);
    return lstatSync(native(path));
  }

  private async read(path: ByteString, name: ByteString, stats: Stats): Promise<Entry> {
    const common = this.common(path, name, stats);
    if (stats.isFIFO()) return { kind: "fifo", ...common };
    if (stats.isSymbolicLink()) return { kind: "symlink", ...common, target: readlinkSync(native(path), "latin1") };
    return { kind: "file", ...common, chunks: await this.storeFile(path, stats) };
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

  private async storeListing(path: ByteString, listing: Buffer, previous: LiveDirectory | undefined): Promise<Chunk[]> {
    if (listing.length > MAX_LISTING_BYTES)
      throw tooLarge(path, "has too many entries. Spread them over several folders.");
    if (previous) this.context.known.release(previous.entry);
    const chunks: Chunk[] = [];
    for (const bytes of cutIntoChunks(listing)) await this.store(bytes, chunks, "listings");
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
    if (chunks.length > MAX_FILE_CHUNKS) throw tooLarge(path, "is too large for one file. Split it, or exclude it.");
    return chunks;
  }

  private store(bytes: Buffer, chunks: Chunk[], into: keyof ScanContext["blocks"]): Promise<void> | undefined {
    const chunk = chunkOf(bytes);
    chunks.push(chunk);
    return this.context.known.use(chunk) ? this.context.blocks[into].add(chunk, bytes) : undefined;
  }
}
