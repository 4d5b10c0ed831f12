/** Frees the dead parts of packs that checkpoints still list, by rewriting them for all of those checkpoints at once. */
import type { PackRef } from "../../schemas/checkpoint.js";
import { KiB } from "../../schemas/limits.js";
import { DamagedError } from "../../shared/checkpoint/bytes.js";
import { LiveChunks } from "../../shared/checkpoint/live-chunks.js";
import { CheckpointReader } from "../../shared/checkpoint/reader.js";
import { locateCheckpoint } from "../../shared/db/reads.js";
import { idsOf, markForReview, swapPacks } from "./pack-lists.js";
import type { UpkeepParts } from "./parts.js";
import { isMostlyDead, measureUse, replacePacks, rewritePacks } from "./rewrite.js";

/** For one collection. The rest wait for the next. */
const MAX_GROUPS = 1000;
/** A pack that more checkpoints list is left as it is. */
const MAX_GROUP_CHECKPOINTS = 5000;
const MIN_DEAD_BYTES = 64 * KiB;

/** Returns how many packs were replaced. */
export async function repack(parts: UpkeepParts): Promise<number> {
  const { db, log, signal } = parts;
  let replaced = 0;
  for (let groups = 0; groups < MAX_GROUPS; groups++) {
    signal.throwIfAborted();
    // The oldest is listed most widely, so its group settles the others as well.
    const [seed] = await db.query<{ id: string; group: string[] }>(
      `select id, array(select id from checkpoints where packs @> array[p.id] limit $1 + 1) as group
       from packs p where review and condemned_at is null and size >= $2 order by created_at limit 1`,
      [MAX_GROUP_CHECKPOINTS, MIN_DEAD_BYTES],
    );
    if (!seed) break;
    const packs = await db.query<PackRef>(
      `select id, size, index_bytes from packs p
       where id in (select unnest(packs) from checkpoints where id = any($1)) and review and size >= $2
         and not exists (select from checkpoints c where c.packs @> array[p.id] and c.id not in (select unnest($1::text[])))
       order by created_at`,
      [seed.group.length > MAX_GROUP_CHECKPOINTS ? [] : seed.group, MIN_DEAD_BYTES],
    );
    try {
      if (packs.length > 0) replaced += await repackGroup(parts, seed.group, packs);
    } catch (error) {
      if (!(error instanceof DamagedError)) throw error;
      log.warn({ reason: error.message }, 'could not repack; run "turnkeep verify"');
    }
    await markForReview(db, [seed.id, ...idsOf(packs)], false);
  }
  return replaced;
}

/** A checkpoint that comes to list the packs meanwhile is not in the group. It keeps them, and they stay. */
async function repackGroup(parts: UpkeepParts, group: readonly string[], packs: readonly PackRef[]): Promise<number> {
  const { db, source, signal } = parts;
  const live = new LiveChunks(signal);
  const walked: string[] = [];
  for (const id of group) {
    signal.throwIfAborted();
    const location = await locateCheckpoint(db, id);
    if (!location) continue;
    await live.add(await CheckpointReader.open(source, location.packs), id);
    walked.push(id);
  }
  const old = (await measureUse(source, packs, live)).filter(
    (use) => isMostlyDead(use) && use.pack.size - use.liveBytes >= MIN_DEAD_BYTES,
  );
  if (old.length === 0) return 0;
  const fresh = await rewritePacks(parts, old, live);
  let swapped = 0;
  for (const id of walked) {
    const location = await locateCheckpoint(db, id);
    if (!location || replacePacks(location.packs, old, []).length === location.packs.length) continue;
    if (await swapPacks(db, location, replacePacks(location.packs, old, fresh), null)) swapped++;
  }
  return swapped > 0 ? old.length : 0;
}
