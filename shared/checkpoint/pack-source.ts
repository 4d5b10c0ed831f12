import { LRUCache } from "lru-cache";
import type { PackRef } from "../../schemas/checkpoint.js";
import { MiB } from "../../schemas/limits.js";
import { describeError, TurnFailure } from "../errors.js";
import { MissingObjectError, type Range, type Store } from "../store/store.js";
import { DamagedError } from "./bytes.js";
import { type Block, decodeBlock, decodePackIndex, type PackIndex, packKey } from "./pack.js";

/** Reads part of a pack: from the store, or in a computer through its worker. */
export type ReadPack = (pack: PackRef, range: Range) => Promise<Buffer>;

/** Tells damage, which will not go away, from a store that does not answer. */
export function readFromStore(store: Store): ReadPack {
  return async (pack, range) => {
    const bytes = await store.get(packKey(pack.id), range).catch((cause: unknown) => {
      if (cause instanceof MissingObjectError) throw new DamagedError(`Pack ${pack.id} is missing from the store.`);
      throw new TurnFailure("store_failed", `Could not read from the store: ${describeError(cause)}`, { cause });
    });
    if (bytes.length !== range.length) throw new DamagedError(`Pack ${pack.id} is cut short.`);
    return bytes;
  };
}

/** Packs, with the indexes and blocks that were used last. Packs never change, so readers can share one source. */
export class PackSource {
  private readonly indexes = new LRUCache<string, PackIndex>({
    maxSize: 400_000,
    sizeCalculation: (index) => index.chunks.size + 8,
  });
  private readonly blocks = new LRUCache<string, Buffer>({
    maxSize: 32 * MiB,
    sizeCalculation: (content) => content.length + 512,
  });

  constructor(readonly read: ReadPack) {}

  async index(pack: PackRef, read: ReadPack = this.read): Promise<PackIndex> {
    const cached = this.indexes.get(pack.id);
    if (cached) return cached;
    if (pack.index_bytes > pack.size) throw new DamagedError(`Pack ${pack.id} is smaller than its index.`);
    const index = decodePackIndex(
      pack,
      await read(pack, { offset: pack.size - pack.index_bytes, length: pack.index_bytes }),
    );
    this.indexes.set(pack.id, index);
    return index;
  }

  async block(block: Block): Promise<Buffer> {
    const cached = this.blocks.get(keyOf(block));
    if (cached) return cached;
    const content = await decodeBlock(block, await this.read(block.pack, block));
    this.remember(block, content);
    return content;
  }

  /** Keeps a block that the caller has decoded itself. */
  remember(block: Block, content: Buffer): void {
    // A block that was stored raw is a view of a larger read, which must not be kept with it.
    this.blocks.set(keyOf(block), block.isCompressed ? content : Buffer.from(content));
  }
}

function keyOf(block: Block): string {
  return `${block.pack.id}:${block.offset}`;
}
