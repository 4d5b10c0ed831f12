/** Copies the live chunks of some packs into new ones. A crash leaves packs that nothing lists, and nothing else. */
import type { PackRef } from "../../schemas/checkpoint.js";
import { BlockBuilder } from "../../shared/checkpoint/block-builder.js";
import { ChunkCounts } from "../../shared/checkpoint/chunk-table.js";
import type { LiveChunks } from "../../shared/checkpoint/live-chunks.js";
import { CHUNK_RECORD_BYTES, contentOf } from "../../shared/checkpoint/pack.js";
import type { PackSource } from "../../shared/checkpoint/pack-source.js";
import { PackWriter } from "../../shared/checkpoint/pack-writer.js";
import { readWholePack, verifyPack } from "../../shared/checkpoint/verify.js";
import { registerPacks } from "./pack-lists.js";
import type { UpkeepParts } from "./parts.js";

export interface PackUse {
  readonly pack: PackRef;
  /** About what the pack's live chunks take in the store. Zero only where there are none. */
  readonly liveBytes: number;
}

export async function measureUse(source: PackSource, packs: readonly PackRef[], live: LiveChunks): Promise<PackUse[]> {
  const uses: PackUse[] = [];
  for (const pack of packs) {
    let liveBytes = 0;
    for (const block of (await source.index(pack)).blocks) {
      for (const { hash, length } of block.chunks()) {
        if (live.has(hash)) liveBytes += CHUNK_RECORD_BYTES + (length * block.length) / block.size;
      }
    }
    uses.push({ pack, liveBytes });
  }
  return uses;
}

export function isMostlyDead({ pack, liveBytes }: PackUse): boolean {
  return 2 * liveBytes < pack.size;
}

/** Returns packs that have been read back, and that hold every live chunk of the old ones. */
export async function rewritePacks(
  { db, store, source, signal }: UpkeepParts,
  old: readonly PackUse[],
  live: LiveChunks,
): Promise<PackRef[]> {
  const writer = new PackWriter(store);
  const files = new BlockBuilder((block) => writer.add(block));
  const listings = new BlockBuilder((block) => writer.add(block));
  const copied = new ChunkCounts();
  for (const { pack, liveBytes } of old) {
    if (liveBytes === 0) continue;
    signal.throwIfAborted();
    const { index, decode } = await readWholePack(source.read, pack);
    for (const block of index.blocks) {
      const wanted = block.chunks().filter(({ hash }) => live.has(hash) && copied.add(hash, 1) === 0);
      if (wanted.length === 0) continue;
      const content = await decode(block);
      for (const chunk of wanted)
        await (live.isStructure(chunk.hash) ? listings : files).add(chunk, contentOf(chunk, content));
    }
  }
  await files.flush();
  await listings.flush();
  const packs = await writer.finish();
  // In this order, a pack that collection took for an orphan is either condemned or found missing.
  await registerPacks(db, packs);
  for (const pack of packs) await verifyPack(source, pack);
  return packs;
}

export function replacePacks(list: readonly PackRef[], old: readonly PackUse[], fresh: readonly PackRef[]): PackRef[] {
  const gone = new Set(old.map(({ pack }) => pack.id));
  return [...list.filter(({ id }) => !gone.has(id)), ...fresh];
}
