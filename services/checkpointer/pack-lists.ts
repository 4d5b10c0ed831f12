/**
 * Changes to which packs a checkpoint lists, and to which packs may be listed. One rule holds throughout: no
 * checkpoint lists a condemned pack. A swap and a condemnation exclude each other by a lock, and a new checkpoint
 * lists only its own new packs and those that its locked base lists.
 */
import type { CheckpointLocation, PackRef } from "../../schemas/checkpoint.js";
import type { Database } from "../../shared/db/database.js";
import { checkpointLock } from "../../shared/db/holds.js";

/** Deployments that share a database each have their own. */
const LISTS_LOCK = "hashtextextended('packs of ' || current_schema(), 0)";

export function idsOf(packs: readonly PackRef[]): string[] {
  return packs.map((pack) => pack.id);
}

export function packColumns(packs: readonly PackRef[]): unknown[] {
  return [idsOf(packs), packs.map((pack) => pack.size), packs.map((pack) => pack.index_bytes)];
}

/** A pack that collection has met first stays condemned, and no swap will take it. */
export async function registerPacks(db: Database, packs: readonly PackRef[]): Promise<void> {
  await db.query(
    `insert into packs (id, size, index_bytes) select * from unnest($1::text[], $2::bigint[], $3::integer[])
     on conflict do nothing`,
    packColumns(packs),
  );
}

/** False where the list is no longer `from`'s, or one of the packs is condemned. Nothing has changed then. */
export function swapPacks(
  db: Database,
  from: CheckpointLocation,
  to: readonly PackRef[],
  settled: number | null,
): Promise<boolean> {
  return db.transaction(async (tx) => {
    tx.write(`select pg_advisory_xact_lock_shared(${LISTS_LOCK})`);
    tx.write(`select pg_advisory_xact_lock(${checkpointLock("$1")})`, [from.id]);
    const swapped = await tx.query(
      `update checkpoints set packs = $3, settled = least(coalesce($4, settled), cardinality($3::text[]))
       where id = $1 and packs = $2
         and (select count(*) from packs where id = any($3) and condemned_at is null) = cardinality($3::text[])
       returning id`,
      [from.id, idsOf(from.packs), idsOf(to), settled],
    );
    return swapped.length > 0;
  });
}

/** Condemns those of the packs that no checkpoint lists, and returns how many. */
export function condemnUnlisted(db: Database, ids: readonly string[]): Promise<number> {
  return db.transaction(async (tx) => {
    tx.write(`select pg_advisory_xact_lock(${LISTS_LOCK})`);
    const condemned = await tx.query(
      `update packs p set condemned_at = now_ms()
       where id = any($1) and condemned_at is null and not exists (select from checkpoints where packs @> array[p.id])
       returning id`,
      [ids],
    );
    return condemned.length;
  });
}

/** A hint, so it waits for no lock. */
export async function markForReview(db: Database, ids: readonly string[], review: boolean): Promise<void> {
  await db.query(
    `update packs set review = $2
     where id in (select id from packs where id = any($1) and review <> $2 for update skip locked)`,
    [ids, review],
  );
}
