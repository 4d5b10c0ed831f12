// Collection in memory. It follows the checkpointer's SQL, and keeps each session's last two recovery points.
import { packKey } from "../../../shared/checkpoint/pack.js";
import type { MemoryDatabase } from "./memory-database.js";

const KEPT_POINTS = 2;

const namedIn = ({ state }) => [...state.matchAll(/"(?:checkpoint|base)":"([0-9a-f]{64})"/g)].map(([, id]) => id);

function rootsOutsideTurns(db: MemoryDatabase) {
  return new Set([
    ...db.savePoints.map(({ save_point }) => save_point.checkpoint),
    ...[...db.runs.values()].map((run) => run.stopped_work),
    ...[...db.sessions.values()].flatMap(({ points }) => points.slice(-KEPT_POINTS).map((point) => point.checkpoint)),
  ]);
}

/** With no grace period. */
export function collect(db: MemoryDatabase, store) {
  return db.statement("collect", () => {
    const kept = rootsOutsideTurns(db);
    const isInTurn = ({ id }) => [...db.turns.values()].some((row) => namedIn(row).includes(id));
    const isInFlight = ({ session_id, created_at }) =>
      db
        .turnsOf(session_id)
        .some(({ lease_epoch, turn }) => lease_epoch !== null && turn.attempt.leased_at <= created_at);
    const expired = [...db.checkpoints.values()].filter(
      (row) => !kept.has(row.id) && !db.isHeld(row.id) && !isInFlight(row) && !isInTurn(row),
    );
    if (expired.length === 0) return;
    for (const { id } of expired) db.checkpoints.delete(id);
    const listed = new Set([...db.checkpoints.values()].flatMap(({ packs }) => packs.map(({ id }) => id)));
    for (const { id } of expired.flatMap(({ packs }) => packs)) if (!listed.has(id)) store.objects.delete(packKey(id));
    db.collected += expired.length;
  });
}
