/**
 * Keeps a session's list of packs short. Each turn adds to its base's list, so every few turns the small and the
 * mostly dead packs of the newest checkpoint are rewritten. Turns do not wait for it.
 */
import type { CheckpointLocation, PackRef } from "../../schemas/checkpoint.js";
import { KiB, MiB } from "../../schemas/limits.js";
import { type Loop, repeat } from "../../shared/base/async.js";
import { describeError } from "../../shared/base/errors.js";
import { LiveChunks } from "../../shared/checkpoint/live-chunks.js";
import type { Manifest } from "../../shared/checkpoint/manifest.js";
import { CHUNK_RECORD_BYTES } from "../../shared/checkpoint/pack.js";
import { CheckpointReader } from "../../shared/checkpoint/reader.js";
import { verifyTrees } from "../../shared/checkpoint/verify.js";
import { locateCheckpoint } from "../../shared/db/reads.js";
import { idsOf, markForReview, swapPacks } from "./pack-lists.js";
import type { UpkeepParts } from "./parts.js";
import { isMostlyDead, measureUse, type PackUse, replacePacks, rewritePacks } from "./rewrite.js";

const PAUSE_MS = 250;
/** A session whose turns follow each other more closely than this is left alone, until it lists so many packs. */
const REST_MS = 1000;
const MAX_PACKS_IN_A_RUSH = 16;
const MAX_WAITING_SESSIONS = 10_000;
/** Packs that a list gains before it is compacted. A compaction walks the whole tree, so a large one waits for more. */
const MIN_NEW_PACKS = 5;
const CHUNKS_PER_FURTHER_PACK = 8000;
const MIN_NEW_CHUNKS = 50_000;
/** A pack with this much alive is worth its requests. */
const FULL_BYTES = 4 * MiB;
const TINY_BYTES = 128 * KiB;
const MAX_FOLLOWERS = 32;

export interface Compactor extends Loop {
  /** A hint. Where it is lost, the session's next turn gives another. */
  consider(sessionId: string, location: CheckpointLocation): void;
}

export function startCompactor(parts: UpkeepParts): Compactor {
  const newest = new Map<string, { checkpoint: string; dueAt: number }>();
  const drain = async (): Promise<void> => {
    for (const session_id of [...newest.keys()]) {
      const { checkpoint = "", dueAt = 0 } = newest.get(session_id) ?? {};
      if (dueAt > performance.now()) continue;
      newest.delete(session_id);
      if (parts.signal.aborted) return;
      await compactIfDue(parts, session_id, checkpoint).catch((error: unknown) => {
        if (!parts.signal.aborted) parts.log.warn({ session_id, reason: describeError(error) }, "could not compact");
      });
    }
  };
  return {
    ...repeat(PAUSE_MS, drain, () => {}),
    consider: (sessionId, location) => {
      const { id, packs } = location;
      const dueAt = packs.length < MAX_PACKS_IN_A_RUSH ? performance.now() + REST_MS : 0;
      if (packs.length > MIN_NEW_PACKS && newest.size < MAX_WAITING_SESSIONS)
        newest.set(sessionId, { checkpoint: id, dueAt });
    },
  };
}

/** `settled` is how many packs the list had when it was last compacted. */
export function isDue(packs: readonly PackRef[], settled: number): boolean {
  const chunksIn = (some: readonly PackRef[]): number =>
    some.reduce((bytes, pack) => bytes + pack.index_bytes, 0) / CHUNK_RECORD_BYTES;
  const [known, added] = [chunksIn(packs.slice(0, settled)), packs.slice(settled)];
  // A few packs may also replace a great many small files, whose dead chunks every reader would have to index.
  return (
    added.length >= MIN_NEW_PACKS + Math.floor(known / CHUNKS_PER_FURTHER_PACK) ||
    chunksIn(added) > known / 2 + MIN_NEW_CHUNKS
  );
}

async function compactIfDue(parts: UpkeepParts, sessionId: string, checkpoint: string): Promise<void> {
  const [[row], location] = await Promise.all([
    parts.db.query<{ settled: number }>("select settled from checkpoints where id = $1", [checkpoint]),
    locateCheckpoint(parts.db, checkpoint),
  ]);
  if (row && location && isDue(location.packs, row.settled)) await compact(parts, sessionId, checkpoint);
}

export async function compact(parts: UpkeepParts, sessionId: string, checkpoint: string): Promise<void> {
  const { db, source, signal } = parts;
  const location = await locateCheckpoint(db, checkpoint);
  if (!location) return;
  const reader = await CheckpointReader.open(source, location.packs);
  const live = new LiveChunks(signal);
  await live.add(reader, checkpoint);
  const old = chooseForRewrite(await measureUse(source, location.packs, live));
  const packs = replacePacks(location.packs, old, await rewritePacks(parts, old, live));
  if (!(await swapPacks(db, location, packs, packs.length))) return;
  await passOn(parts, sessionId, location, packs, await reader.manifest(checkpoint));
  await markForReview(db, idsOf(old.map(({ pack }) => pack)), true);
}

/** A small pack is merged once the smaller ones weigh half as much, so a byte is rewritten only a few times. */
function chooseForRewrite(uses: readonly PackUse[]): PackUse[] {
  const small = uses.filter((use) => use.liveBytes < FULL_BYTES).sort((a, b) => a.liveBytes - b.liveBytes);
  let merged = 0;
  let smaller = 0;
  for (const [at, { liveBytes }] of small.entries()) {
    if (smaller > 0 && liveBytes <= Math.max(TINY_BYTES, 2 * smaller)) merged = at + 1;
    smaller += liveBytes;
  }
  const chosen = new Set(small.slice(0, merged));
  return uses.filter((use) => chosen.has(use) || isMostlyDead(use));
}

/** Turns that were verified meanwhile have copied the old list. They get the new one, once it is proved to hold them. */
async function passOn(
  { db, source }: UpkeepParts,
  sessionId: string,
  old: CheckpointLocation,
  packs: readonly PackRef[],
  manifest: Manifest,
): Promise<void> {
  for (let followers = 0; followers < MAX_FOLLOWERS; followers++) {
    const [row] = await db.query<{ id: string }>(
      `select id from checkpoints
       where session_id = $1 and created_at >= (select created_at from checkpoints where id = $2) and id <> $2
         and packs[1:cardinality($3::text[])] = $3 and settled < cardinality($3::text[])
       order by created_at desc limit 1`,
      [sessionId, old.id, idsOf(old.packs)],
    );
    const follower = row && (await locateCheckpoint(db, row.id));
    if (!follower) return;
    const list = [...packs, ...follower.packs.slice(old.packs.length)];
    const reader = await CheckpointReader.open(source, list);
    await verifyTrees(reader, await reader.manifest(follower.id), manifest);
    await swapPacks(db, follower, list, packs.length);
  }
}
