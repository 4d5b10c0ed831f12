import type { CheckpointLocation } from "../../schemas/checkpoint.js";
import type { Range } from "../store/store.js";
import { DamagedError } from "./bytes.js";
import { type Chunk, sizeOf } from "./chunks.js";
import { decodeManifest, type Manifest } from "./manifest.js";
import { contentOf, type PackedChunk, type PackIndex } from "./pack.js";
import type { PackSource } from "./pack-source.js";
import { type ByteString, type DirectoryEntry, decodeListing, type Entry, findEntry, readListing } from "./tree.js";

const PARALLEL_INDEX_READS = 16;

/** Reads checkpoints out of a set of packs. Every byte that it returns has matched its hash. */
export class CheckpointReader {
  /** Neighbouring chunks were mostly written together, so a search starts where the last one ended. */
  private lastHit = 0;

  private constructor(
    readonly source: PackSource,
    readonly indexes: readonly PackIndex[],
  ) {}

  static async open(source: PackSource, packs: CheckpointLocation["packs"]): Promise<CheckpointReader> {
    const indexes: PackIndex[] = [];
    for (let at = 0; at < packs.length; at += PARALLEL_INDEX_READS) {
      indexes.push(
        ...(await Promise.all(packs.slice(at, at + PARALLEL_INDEX_READS).map((pack) => source.index(pack)))),
      );
    }
    return new CheckpointReader(source, indexes.reverse());
  }

  /** Throws where no pack holds the chunk. */
  locate({ hash, length }: { hash: string; length?: number }): PackedChunk {
    for (let step = 0; step < this.indexes.length; step++) {
      const at = (this.lastHit + step) % this.indexes.length;
      const found = this.indexes[at]?.find(hash);
      if (found && found.length === (length ?? found.length)) {
        this.lastHit = at;
        return found;
      }
    }
    throw new DamagedError(`Chunk ${hash} is in none of the checkpoint's packs.`);
  }

  async chunk(chunk: { hash: string; length?: number }): Promise<Buffer> {
    const packed = this.locate(chunk);
    return contentOf(packed, await this.source.block(packed.block));
  }

  async manifest(checkpointId: string): Promise<Manifest> {
    return decodeManifest(await this.chunk({ hash: checkpointId }));
  }

  /** A content, or a range of it, a chunk at a time. */
  async *content(chunks: readonly Chunk[], range?: Range): AsyncGenerator<Buffer> {
    const from = range?.offset ?? 0;
    const to = range ? from + range.length : Number.POSITIVE_INFINITY;
    let start = 0;
    for (const chunk of chunks) {
      if (start >= to) return;
      if (start + chunk.length > from) yield (await this.chunk(chunk)).subarray(Math.max(0, from - start), to - start);
      start += chunk.length;
    }
  }

  /** The caller bounds the size. */
  async whole(chunks: readonly Chunk[]): Promise<Buffer> {
    if (chunks.length === 1) return this.chunk(chunks[0] as Chunk);
    const whole = Buffer.allocUnsafe(sizeOf(chunks));
    let filled = 0;
    for await (const part of this.content(chunks)) filled += part.copy(whole, filled);
    return whole;
  }

  /** As `listing`, but each entry is decoded only when its turn comes, which a huge directory needs. */
  async entries(directory: DirectoryEntry): Promise<Iterable<Entry>> {
    const bytes = await this.whole(directory.chunks);
    return { [Symbol.iterator]: () => readListing(bytes) };
  }

  async listing(directory: DirectoryEntry): Promise<Entry[]> {
    return decodeListing(await this.whole(directory.chunks));
  }

  /** The entry at a path, which never leads through a link. The empty path is the root. */
  async lookup(root: DirectoryEntry, path: ByteString): Promise<Entry | undefined> {
    let entry: Entry | undefined = root;
    for (const name of path === "" ? [] : path.split("/")) {
      if (entry?.kind !== "directory") return undefined;
      entry = findEntry(await this.entries(entry), name);
    }
    return entry;
  }
}
