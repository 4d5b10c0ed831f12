import { KiB, MiB } from "../../schemas/limits.js";
import type { Chunk } from "./chunks.js";
import { type EncodedBlock, encodeBlock, MAX_BLOCK_BYTES, MAX_BLOCK_CHUNKS } from "./pack.js";

/** Blocks being compressed while the next is filled. */
const MAX_PENDING = 2;
/** Most turns change little, and a full-sized buffer for each would bring on V8's full collections. */
const SMALL_BYTES = 32 * KiB;

/** Gathers chunks into blocks, and hands those on in order. */
export class BlockBuilder {
  private buffer = Buffer.alloc(0);
  private filled = 0;
  private chunks: Chunk[] = [];
  private readonly pending: Array<Promise<EncodedBlock>> = [];

  constructor(private readonly emit: (block: EncodedBlock) => Promise<void>) {}

  /** Copies the bytes. Where it returns a promise, the caller must wait for it before adding more. */
  add(chunk: Chunk, bytes: Buffer): Promise<void> | undefined {
    const needed = this.filled + bytes.length;
    if (needed > this.buffer.length) {
      const larger = Buffer.allocUnsafe(needed <= SMALL_BYTES ? SMALL_BYTES : MAX_BLOCK_BYTES);
      this.buffer.copy(larger, 0, 0, this.filled);
      this.buffer = larger;
    }
    this.filled += bytes.copy(this.buffer, this.filled);
    this.chunks.push(chunk);
    return this.filled >= MiB || this.chunks.length === MAX_BLOCK_CHUNKS ? this.seal(MAX_PENDING) : undefined;
  }

  flush(): Promise<void> {
    return this.seal(0);
  }

  private async seal(mayPend: number): Promise<void> {
    if (this.filled > 0) {
      const encoded = encodeBlock(Buffer.from(this.buffer.subarray(0, this.filled)), this.chunks);
      encoded.catch(() => {});
      this.pending.push(encoded);
      this.filled = 0;
      this.chunks = [];
    }
    while (this.pending.length > mayPend) await this.emit(await (this.pending.shift() as Promise<EncodedBlock>));
  }
}
