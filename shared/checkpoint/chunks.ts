/** Cuts content where the content itself says so, so that an edit changes only the chunks around it. */
import { createHash, hash } from "node:crypto";
import { KiB } from "../../schemas/limits.js";

export const MIN_CHUNK_BYTES = 32 * KiB;
export const MAX_CHUNK_BYTES = 512 * KiB;
/** Sixteen bits: past the minimum, a cut comes every 64 KiB on average. */
const CUT_MASK = 0xffff0000 | 0;

const GEAR = Int32Array.from({ length: 256 }, (_, byte) =>
  hash("sha256", `turnkeep gear ${byte}`, "buffer").readInt32BE(0),
);

export interface Chunk {
  /** SHA-256 of the uncompressed bytes, in hex. */
  readonly hash: string;
  readonly length: number;
}

export function chunkOf(bytes: Uint8Array): Chunk {
  return { hash: hash("sha256", bytes, "hex"), length: bytes.length };
}

/** The length of the first chunk. `bytes` must hold `MAX_CHUNK_BYTES`, or all that is left. */
export function firstCut(bytes: Uint8Array): number {
  const end = Math.min(bytes.length, MAX_CHUNK_BYTES);
  let rolling = 0;
  for (let at = MIN_CHUNK_BYTES; at < end; at++) {
    rolling = ((rolling << 1) + (GEAR[bytes[at] as number] as number)) | 0;
    if ((rolling & CUT_MASK) === 0) return at + 1;
  }
  return end;
}

export function* cutIntoChunks(content: Buffer): Generator<Buffer> {
  for (let rest = content; rest.length > 0; ) {
    const length = firstCut(rest);
    yield rest.subarray(0, length);
    rest = rest.subarray(length);
  }
}

export function sizeOf(chunks: readonly Chunk[]): number {
  return chunks.reduce((size, chunk) => size + chunk.length, 0);
}

export function sameChunks(a: readonly Chunk[], b: readonly Chunk[]): boolean {
  return a.length === b.length && a.every((chunk, at) => chunk.hash === b[at]?.hash && chunk.length === b[at].length);
}

/** One hash for a whole content. */
export function digestOf(chunks: readonly Chunk[]): string {
  return chunks.reduce((digest, chunk) => digest.update(chunk.hash, "hex"), createHash("sha256")).digest("hex");
}
