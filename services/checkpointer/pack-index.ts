/** The checkpointer's tables: which checkpoints are verified, and which packs hold them. */
import type { Capture, CheckpointLocation, RecoveryPoint } from "../../schemas/checkpoint.js";
import type { Database } from "../../shared/db/database.js";
import { locateCheckpoint } from "../../shared/db/reads.js";
import type { Turn } from "../../shared/session/state.js";

export interface PackIndex {
  /** The turn, and the recovery point that it started from. */
  readTurn(runId: string): Promise<{ turn: Turn; recovery_point: RecoveryPoint | null } | undefined>;
  locate(checkpoint: string): Promise<CheckpointLocation | undefined>;
  /** Safe to repeat. */
  record(sessionId: string, capture: Capture, location: CheckpointLocation): Promise<void>;
}

export function postgresPackIndex(db: Database): PackIndex {
  return {
    readTurn: async (runId) => {
      const [row] = await db.query<{ turn: Turn; recovery_point: RecoveryPoint | null }>(
        `select state as turn,
           (select point from recovery_points p where p.session_id = t.session_id order by seq desc limit 1) as recovery_point
         from turns t where run_id = $1`,
        [runId],
      );
      return row;
    },
    locate: (checkpoint) => locateCheckpoint(db, checkpoint),
    record: async (sessionId, { new_packs }, { id, packs }) => {
      await db.query(
        `with added as (
           insert into packs (id, size, index_bytes) select * from unnest($1::text[], $2::bigint[], $3::integer[])
           on conflict do nothing)
         insert into checkpoints (id, session_id, packs) values ($4, $5, $6) on conflict do nothing`,
        [
          ...[
            new_packs.map((pack) => pack.id),
            new_packs.map((pack) => pack.size),
            new_packs.map((pack) => pack.index_bytes),
          ],
          ...[id, sessionId, packs.map((pack) => pack.id)],
        ],
      );
    },
  };
}
