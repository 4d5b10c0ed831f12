/** Reads every pack that a checkpoint lists, and says whose work any damage touches. */
import type { PackRef } from "../../schemas/checkpoint.js";
import type { GoodPoint } from "../../schemas/storage.js";
import { pages } from "./batches.js";
import { Inspector } from "./inspector.js";
import type { UpkeepParts } from "./parts.js";

const LISTED = "exists (select from checkpoints where packs @> array[p.id])";

export interface DamagedSession {
  readonly session_id: string;
  /** The runs whose files cannot be restored. */
  readonly runs: string[];
  /** Whether its newest recovery point is among the damaged, so that no turn can start from it. */
  is_blocked: boolean;
  last_good: GoodPoint | null;
}

export interface Scrubbed {
  packs: number;
  bytes: number;
  checkpoints: number;
  readonly damaged_packs: Array<{ id: string; reason: string }>;
  readonly damaged_checkpoints: Array<{ id: string; reason: string }>;
  damaged_sessions: DamagedSession[];
}

export async function scrub(
  parts: UpkeepParts,
  onProgress: (bytes: number, total: number) => void = () => {},
): Promise<Scrubbed> {
  const { db } = parts;
  const inspector = new Inspector(parts);
  const found: Scrubbed = {
    packs: 0,
    bytes: 0,
    checkpoints: 0,
    damaged_packs: [],
    damaged_checkpoints: [],
    damaged_sessions: [],
  };
  const [{ total } = { total: 0 }] = await db.query<{ total: number }>(
    "select coalesce(sum(size), 0)::bigint as total from packs where condemned_at is null",
  );
  const listed = `select id, size, index_bytes from packs p where id > $1 and ${LISTED} order by id limit $2`;
  for await (const packs of pages<PackRef>(parts, listed)) {
    for (const pack of packs) {
      const damage = await inspector.pack(pack);
      // One that has been collected meanwhile is missing with good reason.
      if (damage && (await db.query(`select from packs p where id = $1 and ${LISTED}`, [pack.id])).length > 0) {
        found.damaged_packs.push({ id: pack.id, reason: damage.reason });
      }
      found.packs++;
      found.bytes += pack.size;
      onProgress(found.bytes, Math.max(total, found.bytes));
    }
  }

  const checkpoints = pages<{ id: string; is_newest: boolean; is_listed_whole: boolean }>(
    parts,
    `select id,
       exists (select from recovery_points p where checkpoint = c.id
         and not exists (select from recovery_points where session_id = p.session_id and seq > p.seq)) as is_newest,
       (select count(*) from packs where id = any(c.packs) and condemned_at is null) = cardinality(c.packs) as is_listed_whole
     from checkpoints c where id > $1 order by id limit $2`,
  );
  for await (const rows of checkpoints) {
    for (const { id, is_newest, is_listed_whole } of rows) {
      const reason = is_listed_whole
        ? await inspector.checkpoint(id, is_newest)
        : "The pack index has lost one of its packs.";
      if (reason) found.damaged_checkpoints.push({ id, reason });
      found.checkpoints++;
    }
  }
  found.damaged_sessions = await sessionsOf(
    parts,
    inspector,
    found.damaged_checkpoints.map(({ id }) => id),
  );
  return found;
}

async function sessionsOf({ db }: UpkeepParts, inspector: Inspector, damaged: string[]): Promise<DamagedSession[]> {
  const sessions = await db.query<DamagedSession>(
    `with touched as (
       select session_id, run_id, created_at from recovery_points where checkpoint = any($1)
       union all select session_id, run_id, ended_at from runs where stopped_work = any($1))
     select session_id, array_agg(run_id order by created_at) as runs,
       coalesce((select checkpoint = any($1) from recovery_points where session_id = t.session_id order by seq desc limit 1),
         false) as is_blocked
     from touched t group by session_id order by session_id`,
    [damaged],
  );
  for (const session of sessions) session.last_good = await inspector.lastGood(session.session_id);
  return sessions;
}
