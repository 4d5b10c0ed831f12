import type { CheckpointLocation } from "../../schemas/checkpoint.js";
import type { Transaction } from "./database.js";
import { locateCheckpoint } from "./reads.js";

/** The advisory lock's key, for an SQL expression that gives a checkpoint's id. */
export function checkpointLock(id: string): string {
  return `hashtextextended(${id}, 0)`;
}

/**
 * Locates a checkpoint, and keeps it from expiring or moving until the transaction ends. By then the recovery point,
 * lease or pin that depends on it is there for collection to see.
 */
export function holdCheckpoint(tx: Transaction, id: string): Promise<CheckpointLocation | undefined> {
  // A statement of its own, so that the read sees all that the lock's last holder did. Both are shared, so they
  // keep this order only because a transaction locates checkpoints nowhere else.
  tx.writeShared(`select pg_advisory_xact_lock_shared(${checkpointLock("id")}) from unnest($1::text[]) id`, [id]);
  return locateCheckpoint(tx, id);
}
