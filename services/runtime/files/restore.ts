/**
 * Writes trees into empty folders. Listings come first; then the blocks that the files need are fetched in the order
 * of their packs, each once, and written straight to where their chunks belong.
 */
import { execFileSync } from "node:child_process";
import {
  chmodSync,
  closeSync,
  constants,
  ftruncateSync,
  linkSync,
  lstatSync,
  mkdirSync,
  openSync,
  symlinkSync,
  writeSync,
} from "node:fs";
import { MiB } from "../../../schemas/limits.js";
import { sizeOf } from "../../../shared/checkpoint/chunks.js";
import { type Block, contentOf, decodeBlock, type PackedChunk } from "../../../shared/checkpoint/pack.js";
import type { CheckpointReader } from "../../../shared/checkpoint/reader.js";
import { type ByteString, type DirectoryEntry, type FileEntry, identityOf } from "../../../shared/checkpoint/tree.js";
import { type KnownChunks, nodeOf, type TreeNode } from "./live-tree.js";
import { native } from "./paths.js";
import { setTimes, type Timed } from "./times.js";

/** One read covers neighbouring blocks up to this size, and gaps between them up to the second. */
const MAX_READ_BYTES = 4 * MiB;
const MAX_GAP_BYTES = MiB / 2;
const READS_AHEAD = 3;
const WRITE_FLAGS = constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW;

interface Placement {
  readonly chunk: PackedChunk;
  readonly directory: ByteString;
  readonly file: FileEntry;
  readonly offset: number;
}

/** Returns each tree as the next capture will compare it, by its folder. */
export async function restoreTrees(
  reader: CheckpointReader,
  roots: ReadonlyMap<ByteString, DirectoryEntry>,
  known: KnownChunks,
): Promise<Map<ByteString, TreeNode>> {
  const plan = new Plan(reader, known);
  const trees = new Map<ByteString, TreeNode>();
  for (const [path, root] of roots) {
    mkdirSync(path, { recursive: true });
    trees.set(path, await plan.directory(path, root, new Map()));
  }
  await writeFiles(reader, plan.placements);
  if (plan.fifos.length > 0) {
    execFileSync("xargs", ["-0", "mkfifo"], { input: Buffer.from(plan.fifos.join("\0"), "latin1") });
  }
  for (const [first, other] of plan.links) linkSync(native(first), native(other));

  const everything = function* (): Generator<readonly [ByteString, TreeNode]> {
    for (const [path, tree] of trees) yield* childrenFirst(path, tree);
  };
  await setTimes(function* (): Generator<Timed> {
    for (const [path, node] of everything()) yield [path, node.entry.mtimeNs];
  });
  // Children first: once a directory has its own mode, we may no longer be able to enter it.
  for (const [path, node] of everything()) {
    let stats = lstatSync(native(path));
    if (node.entry.kind !== "symlink" && (stats.mode & 0o7777) !== node.entry.mode) {
      chmodSync(native(path), node.entry.mode);
      stats = lstatSync(native(path));
    }
    Object.assign(node, nodeOf(node.entry, stats, node.children));
  }
  return trees;
}

function* childrenFirst(path: ByteString, node: TreeNode): Generator<readonly [ByteString, TreeNode]> {
  for (const child of node.children ?? []) {
    const childPath = `${path}/${child.entry.name}`;
    if (child.children) yield* childrenFirst(childPath, child);
    else yield [childPath, child];
  }
  yield [path, node];
}

/** Makes directories and symbolic links, and notes all else that is to be made. */
class Plan {
  readonly placements = new Map<Block, Placement[]>();
  readonly links: Array<readonly [ByteString, ByteString]> = [];
  readonly fifos: ByteString[] = [];

  constructor(
    private readonly reader: CheckpointReader,
    private readonly known: KnownChunks,
  ) {}

  async directory(path: ByteString, entry: DirectoryEntry, firstPaths: Map<string, ByteString>): Promise<TreeNode> {
    for (const chunk of entry.chunks) this.known.use(chunk);
    const children: TreeNode[] = [];
    for (const child of await this.reader.listing(entry)) {
      const childPath = `${path}/${child.name}`;
      if (child.kind === "directory") {
        mkdirSync(native(childPath));
        children.push(await this.directory(childPath, child, firstPaths));
        continue;
      }
      children.push(nodeOf(child, undefined));
      if (child.kind === "file") for (const chunk of child.chunks) this.known.use(chunk);
      if (child.link !== null) {
        const first = firstPaths.get(identityOf(child));
        if (first !== undefined) {
          this.links.push([first, childPath]);
          continue;
        }
        firstPaths.set(identityOf(child), childPath);
      }
      if (child.kind === "symlink") symlinkSync(native(child.target), native(childPath));
      else if (child.kind === "fifo") this.fifos.push(childPath);
      else this.file(path, child);
    }
    return nodeOf(entry, undefined, children);
  }

  private file(directory: ByteString, file: FileEntry): void {
    if (file.chunks.length !== 1) {
      const created = openFile(directory, file);
      ftruncateSync(created, sizeOf(file.chunks));
      closeSync(created);
    }
    let offset = 0;
    for (const wanted of file.chunks) {
      const chunk = this.reader.locate(wanted);
      const placements = this.placements.get(chunk.block) ?? [];
      this.placements.set(chunk.block, placements);
      placements.push({ chunk, directory, file, offset });
      offset += chunk.length;
    }
  }
}

function openFile(directory: ByteString, file: FileEntry): number {
  return openSync(native(`${directory}/${file.name}`), WRITE_FLAGS, (file.mode & 0o777) | 0o600);
}

async function writeFiles(reader: CheckpointReader, placements: Map<Block, Placement[]>): Promise<void> {
  const wanted = reader.indexes.flatMap((index) => index.blocks.filter((block) => placements.has(block)));
  const reads = groupIntoReads(wanted).values();
  const work = async (): Promise<void> => {
    for (const blocks of reads) {
      const [first, last] = [blocks[0], blocks.at(-1)] as [Block, Block];
      const bytes = await reader.source.read(first.pack, {
        offset: first.offset,
        length: last.offset + last.length - first.offset,
      });
      for (const block of blocks) {
        const start = block.offset - first.offset;
        const content = await decodeBlock(block, bytes.subarray(start, start + block.length));
        for (const placement of placements.get(block) ?? []) place(placement, contentOf(placement.chunk, content));
        placements.delete(block);
      }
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

function place({ directory, file, offset }: Placement, bytes: Buffer): void {
  const opened = openFile(directory, file);
  try {
    for (let done = 0; done < bytes.length; )
      done += writeSync(opened, bytes, done, bytes.length - done, offset + done);
  } finally {
    closeSync(opened);
  }
}
