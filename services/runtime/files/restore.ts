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
import { finishTrees } from "./finish.js";
import { type KnownChunks, type LiveDirectory, newStamps } from "./live-tree.js";
import { native } from "./paths.js";
import { emptyDirectory } from "./remove.js";
import type { SetTimes } from "./times.js";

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
  setTimes: SetTimes,
): Promise<Map<ByteString, LiveDirectory>> {
  const plan = new Plan(reader, known);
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
  await finishTrees(trees, setTimes, plan.links.length > 0);
  return trees;
}

type Placement = [mode: number, offsetInFile: number, offsetInBlock: number, length: number];

/** Where the chunks of one block go: a path for each, and beside it the numbers of its `Placement`. */
interface Placements {
  readonly paths: ByteString[];
  readonly numbers: number[];
}

/** Makes directories and symbolic links, and notes all else that is to be made. */
class Plan {
  readonly placements = new Map<Block, Placements>();
  readonly links: Array<readonly [ByteString, ByteString]> = [];
  readonly fifos: ByteString[] = [];

  constructor(
    private readonly reader: CheckpointReader,
    private readonly known: KnownChunks,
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
      else this.file(childPath, child);
    }
    return { entry, listing, subdirectories, stamps: newStamps(count) };
  }

  private file(path: ByteString, file: FileEntry): void {
    const isMadeNow = file.chunks.length !== 1;
    if (isMadeNow) {
      const created = openFile(path, file.mode);
      ftruncateSync(created, sizeOf(file.chunks));
      closeSync(created);
    }
    let offset = 0;
    for (const wanted of file.chunks) {
      if (!(isMadeNow && wanted.hash === ZEROS)) {
        const chunk = this.reader.locate(wanted);
        const placements = this.placements.get(chunk.block) ?? { paths: [], numbers: [] };
        this.placements.set(chunk.block, placements);
        addPlacement(placements, path, [file.mode, offset, chunk.offset, chunk.length]);
      }
      offset += wanted.length;
    }
  }
}

/** Chunks that follow each other in the file and in the block take one write. */
function addPlacement({ paths, numbers }: Placements, path: ByteString, placement: Placement): void {
  if (paths.at(-1) === path) {
    const [, inFile, inBlock, length] = numbers.slice(-4) as Placement;
    if (placement[1] === inFile + length && placement[2] === inBlock + length) {
      numbers[numbers.length - 1] = length + placement[3];
      return;
    }
  }
  paths.push(path);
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
  await Promise.all(Array.from({ length: READS_AHEAD }, work));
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

function place({ paths, numbers }: Placements, content: Buffer): void {
  for (const [at, path] of paths.entries()) {
    const [mode, offset, start, length] = numbers.slice(4 * at, 4 * at + 4) as Placement;
    const opened = openFile(path, mode);
    try {
      for (let done = 0; done < length; )
        done += writeSync(opened, content, start + done, length - done, offset + done);
    } finally {
      closeSync(opened);
    }
  }
}
