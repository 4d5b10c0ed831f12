/**
 * Writes trees into empty folders. Listings come first; then the blocks that the files need are fetched in the order
 * of their packs, each once, and written straight to where their chunks belong.
 */
import { execFileSync } from "node:child_process";
import { closeSync, constants, ftruncateSync, linkSync, mkdirSync, openSync, symlinkSync, writeSync } from "node:fs";
import { MiB } from "../../../schemas/limits.js";
import { sha256 } from "../../../shared/base/hash.js";
import { ownCopy, release } from "../../../shared/checkpoint/bytes.js";
import { chunkOf, MAX_CHUNK_BYTES, sizeOf } from "../../../shared/checkpoint/chunks.js";
import { type Block, decodeBlock } from "../../../shared/checkpoint/pack.js";
import type { CheckpointReader } from "../../../shared/checkpoint/reader.js";
import {
  type ByteString,
  type DirectoryEntry,
  type FileEntry,
  identityOf,
  readListing,
} from "../../../shared/checkpoint/tree.js";
import type { Finisher, Located } from "./finish.js";
import { type KnownChunks, type LiveDirectory, newStamps } from "./live-tree.js";
import { enter, native } from "./paths.js";
import { emptyDirectory } from "./remove.js";

/** One read covers neighbouring blocks up to this size, and gaps between them up to the second. */
const MAX_READ_BYTES = 4 * MiB;
const MAX_GAP_BYTES = MiB / 2;
const READS_AHEAD = 3;
const WRITE_FLAGS = constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW;

/** Left as a hole, so that a sparse file stays one. */
const ZEROS = chunkOf(Buffer.alloc(MAX_CHUNK_BYTES)).hash;

/** Returns each tree as the next capture will compare it, by its folder. */
export async function restoreTrees(
  reader: CheckpointReader,
  roots: ReadonlyMap<ByteString, DirectoryEntry>,
  known: KnownChunks,
  finisher: Finisher,
): Promise<Map<ByteString, LiveDirectory>> {
  const plan = new Plan(reader, known, finisher);
  const trees = new Map<ByteString, LiveDirectory>();
  for (const [path, root] of roots) {
    mkdirSync(path, { recursive: true });
    // An image may have left something there.
    emptyDirectory(path);
    trees.set(path, await plan.directory(path, root, new Map()));
  }
  await writeFiles(reader, plan.placements);
  if (plan.fifos.length > 0) {
    execFileSync("xargs", ["-0", "mkfifo"], { input: Buffer.from(plan.fifos.join("\0"), "latin1") });
  }
  for (const [first, other] of plan.links) linkSync(native(first), native(other));
  for (const folder of plan.held) folder.release();
  const held = Array.from(plan.held, (folder) => folder.located);
  await finisher.end(trees, held);
  return trees;
}

type Placement = [mode: number, offsetInFile: number, offsetInBlock: number, length: number];

/** Where the chunks of one block go: a folder and a name for each, and beside them the numbers of its `Placement`. */
interface Placements {
  readonly folders: Folder[];
  readonly names: ByteString[];
  readonly numbers: number[];
}

/** A folder that is being filled. It goes to the finisher once all that it waits for is done. */
class Folder {
  /** Set once it has been planned, which is the first thing that it waits for. */
  directory: LiveDirectory | undefined;
  private waitsFor = 1;

  constructor(
    readonly path: ByteString,
    private readonly finisher: Finisher,
  ) {}

  get located(): Located {
    return [this.path, this.directory as LiveDirectory];
  }

  hold(): void {
    this.waitsFor++;
  }

  release(): void {
    if (--this.waitsFor === 0) this.finisher.add(this.located);
  }
}

/** Makes directories and symbolic links, and notes all else that is to be made. */
class Plan {
  readonly placements = new Map<Block, Placements>();
  readonly links: Array<readonly [ByteString, ByteString]> = [];
  readonly fifos: ByteString[] = [];
  /** Those with a hard link or a FIFO, which are made last. */
  readonly held = new Set<Folder>();

  constructor(
    private readonly reader: CheckpointReader,
    private readonly known: KnownChunks,
    private readonly finisher: Finisher,
  ) {}

  async directory(
    path: ByteString,
    entry: DirectoryEntry,
    firstPaths: Map<string, ByteString>,
  ): Promise<LiveDirectory> {
    for (const chunk of entry.chunks) this.known.use(chunk);
    const whole = await this.reader.whole(entry.chunks);
    // A single chunk is a view of its block, which must not be kept with it.
    const listing = entry.chunks.length === 1 ? ownCopy(whole) : whole;
    const folder = new Folder(path, this.finisher);
    const prefix = `${path}/`;
    let subdirectories: Map<ByteString, LiveDirectory> | undefined;
    let count = 0;
    for (const child of readListing(listing)) {
      count++;
      const childPath = prefix + child.name;
      if (child.kind === "directory") {
        mkdirSync(native(childPath));
        subdirectories = (subdirectories ?? new Map()).set(
          child.name,
          await this.directory(childPath, child, firstPaths),
        );
        continue;
      }
      if (child.kind === "file") for (const chunk of child.chunks) this.known.use(chunk);
      if (child.link !== null || child.kind === "fifo") this.held.add(folder);
      if (child.link !== null) {
        const identity = sha256(identityOf(child));
        const first = firstPaths.get(identity);
        if (first !== undefined) {
          this.links.push([first, childPath]);
          continue;
        }
        firstPaths.set(identity, childPath);
      }
      if (child.kind === "symlink") symlinkSync(native(child.target), native(childPath));
      else if (child.kind === "fifo") this.fifos.push(childPath);
      else this.file(folder, child);
    }
    folder.directory = { entry, listing, subdirectories, stamps: newStamps(count) };
    if (!this.held.has(folder)) folder.release();
    return folder.directory;
  }

  private file(folder: Folder, file: FileEntry): void {
    const isMadeNow = file.chunks.length !== 1;
    if (isMadeNow) {
      const created = openFile(`${folder.path}/${file.name}`, file.mode);
      ftruncateSync(created, sizeOf(file.chunks));
      closeSync(created);
    }
    let offset = 0;
    for (const wanted of file.chunks) {
      if (!(isMadeNow && wanted.hash === ZEROS)) {
        const chunk = this.reader.locate(wanted);
        const placements = this.placements.get(chunk.block) ?? { folders: [], names: [], numbers: [] };
        this.placements.set(chunk.block, placements);
        addPlacement(placements, folder, file.name, [file.mode, offset, chunk.offset, chunk.length]);
      }
      offset += wanted.length;
    }
  }
}

/** Chunks that follow each other in the file and in the block take one write. */
function addPlacement(
  { folders, names, numbers }: Placements,
  folder: Folder,
  name: ByteString,
  placement: Placement,
): void {
  if (folders.at(-1) === folder && names.at(-1) === name) {
    const [, inFile, inBlock, length] = numbers.slice(-4) as Placement;
    if (placement[1] === inFile + length && placement[2] === inBlock + length) {
      numbers[numbers.length - 1] = length + placement[3];
      return;
    }
  }
  folder.hold();
  folders.push(folder);
  names.push(name);
  numbers.push(...placement);
}

function openFile(path: ByteString, mode: number): number {
  return openSync(native(path), WRITE_FLAGS, (mode & 0o777) | 0o600);
}

async function writeFiles(reader: CheckpointReader, placements: Map<Block, Placements>): Promise<void> {
  const wanted = reader.indexes.flatMap((index) => index.blocks.filter((block) => placements.has(block)));
  const reads = groupIntoReads(wanted).values();
  const work = async (): Promise<void> => {
    for (const blocks of reads) {
      const [first, last] = [blocks[0], blocks.at(-1)] as [Block, Block];
      const range = { offset: first.offset, length: last.offset + last.length - first.offset };
      await reader.source.decode(first.pack, range, async (bytes) => {
        // If these bytes are being read again, some of their blocks may have been placed already.
        for (const block of blocks.filter((each) => placements.has(each))) {
          const start = block.offset - first.offset;
          const content = await decodeBlock(block, bytes.subarray(start, start + block.length));
          place(placements.get(block) as Placements, content);
          placements.delete(block);
          if (block.isCompressed) release(content);
        }
      });
    }
  };
  await Promise.all(Array.from({ length: READS_AHEAD }, work)).finally(() => process.chdir("/"));
}

function groupIntoReads(blocks: readonly Block[]): Block[][] {
  const reads: Block[][] = [];
  for (const block of blocks) {
    const read = reads.at(-1);
    const [first, last] = [read?.[0], read?.at(-1)];
    const isNear =
      first?.pack.id === block.pack.id &&
      last !== undefined &&
      block.offset - last.offset - last.length <= MAX_GAP_BYTES &&
      block.offset + block.length - first.offset <= MAX_READ_BYTES;
    if (isNear) read?.push(block);
    else reads.push([block]);
  }
  return reads;
}

function place({ folders, names, numbers }: Placements, content: Buffer): void {
  let prefix = "";
  for (const [at, folder] of folders.entries()) {
    if (folder !== folders[at - 1]) prefix = enter(folder.path);
    const [mode, offset, start, length] = numbers.slice(4 * at, 4 * at + 4) as Placement;
    const opened = openFile(prefix + names[at], mode);
    try {
      for (let done = 0; done < length; )
        done += writeSync(opened, content, start + done, length - done, offset + done);
    } finally {
      closeSync(opened);
    }
    folder.release();
  }
}
