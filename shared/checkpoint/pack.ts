/**
 * A pack is blocks, then an index. A block is chunks, joined and compressed together. The index describes each block
 * in turn, and its hash is the pack's id.
 */
import { promisify } from "node:util";
import { brotliCompress, brotliDecompress, constants } from "node:zlib";
import type { PackRef } from "../../schemas/checkpoint.js";
import { KiB, MiB } from "../../schemas/limits.js";
import { sha256 } from "../hash.js";
import { ByteReader, ByteWriter, DamagedError } from "./bytes.js";
import { type Chunk, chunkOf, MAX_CHUNK_BYTES, sizeOf } from "./chunks.js";

export const INDEX_MAGIC = "TKP1";
export const SALT_BYTES = 16;
export const MAX_BLOCK_BYTES = MiB + MAX_CHUNK_BYTES;
export const MAX_BLOCK_CHUNKS = 8192;
export const MAX_PACK_BYTES = 20 * MiB;
const RAW = 0;
const BROTLI = 1;

const compress = promisify(brotliCompress);
const decompress = promisify(brotliDecompress);

export interface EncodedBlock {
  readonly stored: Uint8Array;
  /** The block's part of the index. */
  readonly description: Uint8Array;
}

export interface Block {
  readonly pack: PackRef;
  readonly offset: number;
  readonly length: number;
  readonly isCompressed: boolean;
  readonly chunks: readonly PackedChunk[];
}

export interface PackedChunk extends Chunk {
  readonly block: Block;
  /** In the uncompressed block. */
  readonly offset: number;
}

export interface PackIndex {
  readonly blocks: readonly Block[];
  readonly chunks: ReadonlyMap<string, PackedChunk>;
}

export function packKey(id: string): string {
  return `packs/${id.slice(0, 2)}/${id}`;
}

export async function encodeBlock(content: Buffer, chunks: readonly Chunk[]): Promise<EncodedBlock> {
  const params = { [constants.BROTLI_PARAM_QUALITY]: 2, [constants.BROTLI_PARAM_SIZE_HINT]: content.length };
  // Too little to be worth a trip to the thread pool.
  const compressed = content.length < KiB ? content : await compress(content, { params, chunkSize: content.length });
  const stored = compressed.length < content.length ? compressed : content;
  const description = new ByteWriter()
    .uint(stored === content ? RAW : BROTLI, 1)
    .uint(stored.length, 4)
    .uint(chunks.length, 4);
  for (const chunk of chunks) description.text(chunk.hash, "hex").uint(chunk.length, 4);
  return { stored, description: description.finish() };
}

export function decodePackIndex(pack: PackRef, bytes: Buffer): PackIndex {
  const reader = new ByteReader(bytes, `The index of pack ${pack.id}`);
  reader.expect(sha256(bytes) === pack.id, "does not match its hash");
  reader.expect(reader.text(4, "latin1") === INDEX_MAGIC, "has an unknown version");
  reader.text(SALT_BYTES, "hex");
  const blocks: Block[] = [];
  const byHash = new Map<string, PackedChunk>();
  let offset = 0;
  while (reader.remaining > 0) {
    const block = readBlock(reader, pack, offset);
    for (const chunk of block.chunks) byHash.set(chunk.hash, chunk);
    blocks.push(block);
    offset += block.length;
  }
  reader.expect(offset + bytes.length === pack.size, "does not account for the pack's size");
  return { blocks, chunks: byHash };
}

function readBlock(reader: ByteReader, pack: PackRef, offset: number): Block {
  const codec = reader.uint(1);
  const length = reader.uint(4);
  const count = reader.uint(4);
  reader.expect(codec <= BROTLI && count > 0 && count <= MAX_BLOCK_CHUNKS, "describes an impossible block");
  const chunks: PackedChunk[] = [];
  const block = { pack, offset, length, isCompressed: codec === BROTLI, chunks };
  let size = 0;
  while (chunks.length < count) {
    const chunk = { hash: reader.text(32, "hex"), length: reader.uint(4), block, offset: size };
    reader.expect(chunk.length > 0 && chunk.length <= MAX_CHUNK_BYTES, "names a chunk of an impossible length");
    chunks.push(chunk);
    size += chunk.length;
  }
  reader.expect(size <= MAX_BLOCK_BYTES && length > 0 && length <= size, "describes a block of an impossible size");
  return block;
}

/** The block's content. It never grows past what the index states, and every chunk has been hashed. */
export async function decodeBlock(block: Block, stored: Buffer): Promise<Buffer> {
  const size = sizeOf(block.chunks);
  const content = block.isCompressed
    ? await decompress(stored, { maxOutputLength: size, chunkSize: Math.max(size + 1, 64) }).catch(() => null)
    : stored;
  const isWhole =
    content?.length === size && block.chunks.every((chunk) => chunkOf(contentOf(chunk, content)).hash === chunk.hash);
  if (!isWhole)
    throw new DamagedError(`The block at byte ${block.offset} of pack ${block.pack.id} does not match its hashes.`);
  return content;
}

export function contentOf(chunk: PackedChunk, blockContent: Buffer): Buffer {
  return blockContent.subarray(chunk.offset, chunk.offset + chunk.length);
}
