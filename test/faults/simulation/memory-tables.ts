// Each service's port onto the database in memory. They follow the SQL of the services' own tables.

import type { PackIndex } from "../../../services/checkpointer/pack-index.js";
import { type CommitterTables, startOfStream } from "../../../services/committer/tables.js";
import type { SchedulerTables } from "../../../services/scheduler/tables.js";
import { ClockWatch } from "../../../shared/db/clock-watch.js";
import { findTurn } from "../../../shared/session/state.js";
import type { MemoryDatabase } from "./memory-database.js";
import { world } from "./world.js";

const NO_USAGE = {
  input_tokens: 0,
  output_tokens: 0,
  cache_read_tokens: 0,
  cache_write_tokens: 0,
  reasoning_tokens: 0,
};
const isDue = (at) => at !== null && at <= world.databaseNow;

const clearOutbox = (db: MemoryDatabase) => (published) =>
  db.statement("clear outbox", () => {
    for (const { id } of published) db.outbox.delete(id);
  });

export function schedulerTables(db: MemoryDatabase): SchedulerTables {
  const redriveMs = db.queue.redrive_seconds * 1000;
  const turnsWhere = (test) => [...db.turns.values()].filter(test);
  const transact = db.ledger((write) => ({
    locateCheckpoint: (id) => db.statement("locate", () => db.locate(id)),
    queueStanding: ({ run_id }) =>
      db.statement("standing", () => ({
        earlier: db.admissions.has(run_id) ? { ...db.admissions.get(run_id), status: db.statusOf(run_id) } : null,
        has_worker: true,
        takePlace: () => ({ fair_rank: db.admissions.size }),
      })),
    addTurn: ({ session, now }, admission) =>
      write(() => {
        const turn = findTurn(session, admission.request.run_id);
        db.admissions.set(turn.run_id, { ...admission, session_id: session.id, session_seq: turn.session_seq });
        db.setTurn(session, turn, now);
      }),
  }));
  return {
    transact,
    admissions: { transact },
    candidates: ({ run_id, directed }) =>
      db.statement("candidates", () => {
        const offerable = turnsWhere((row) => isDue(row.offerable_at));
        const offered = offerable.find((row) => row.run_id === run_id);
        if (!offered) return [];
        return [...new Set([directed ? offered : offerable[0], offered])].map((row) => ({
          ...row,
          ...db.admissions.get(row.run_id),
          session_epoch: db.session(row.session_id).state.epoch,
        }));
      }),
    renew: ({ session_id, run_id, epoch }) =>
      db.transaction(async (tx) => {
        await db.waitForLock(tx, session_id);
        const row = db.turns.get(run_id);
        if (row?.lease_epoch !== epoch || isDue(row.lease_expires_at)) return undefined;
        tx.write(() => Object.assign(row, { lease_expires_at: world.databaseNow + db.queue.lease_seconds * 1000 }));
        return row.turn;
      }),
    readHead: (id) =>
      db.statement("head", () => db.turnsOf(id)[0] && { head: db.turnsOf(id)[0], now: world.databaseNow }),
    readRunStanding: (id) =>
      db.statement(
        "run",
        () => db.admissions.has(id) && { ...db.admissions.get(id), user_id: null, status: db.statusOf(id) },
      ),
    readSession: (id) =>
      db.statement("session", () => {
        const { state, points } = db.session(id);
        return state && { ...state, recovery_point: points.at(-1) ?? null };
      }),
    readRunSnapshot: (id) => db.statement("snapshot", () => db.runs.get(id)),
    readSavePoint: (id, number) =>
      db.statement(
        "save point",
        () => db.savePoints.find(({ run_id, save_point }) => run_id === id && save_point.number === number)?.save_point,
      ),
    noteWorker: async () => [],
    clock: new ClockWatch(
      () => db.statement("now", () => world.databaseNow),
      () =>
        db.statement("latest", () =>
          Math.max(
            0,
            ...[...db.turns.values()].flatMap(({ turn, session_id, offerable_at, lease_expires_at }) => [
              turn.created_at,
              turn.timed_at ?? 0,
              offerable_at - 60_000,
              lease_expires_at - db.queue.lease_seconds * 1000,
              db.session(session_id).state.updated_at,
            ]),
            ...[...db.outbox.values()].map(({ due_at }) => due_at - redriveMs),
          ),
        ),
    ),
    shortenWaits: () =>
      db.statement("shorten waits", () => {
        const now = world.databaseNow;
        for (const row of db.outbox.values()) row.due_at = now;
        for (const row of db.turns.values()) {
          row.drive_at &&= now;
          row.lease_expires_at &&= Math.min(row.lease_expires_at, now + db.queue.lease_seconds * 1000);
        }
        return [...db.turns.values()];
      }),
    overdue: () =>
      db.statement("overdue", () =>
        turnsWhere((row) => isDue(row.deadline_at) || isDue(row.lease_expires_at)).map((row) => ({
          ...row,
          has_worker: true,
          lease_expired_at: isDue(row.lease_expires_at) ? row.lease_expires_at : null,
        })),
      ),
    takeStalled: () =>
      db.statement("stalled", () =>
        turnsWhere((row) => isDue(row.drive_at)).map((row) => {
          row.drive_at = world.databaseNow + redriveMs;
          return { ...row, now: world.databaseNow };
        }),
      ),
    takeUnpublished: () =>
      db.statement("unpublished", () =>
        [...db.outbox.values()]
          .filter((row) => isDue(row.due_at))
          .map((row) => Object.assign(row, { due_at: world.databaseNow + redriveMs }).event),
      ),
    clearOutbox: clearOutbox(db),
  };
}

export function committerTables(db: MemoryDatabase): CommitterTables {
  const cursorOf = (runId) => ({ ...(db.cursors.get(runId) ?? startOfStream()) });
  const eventsOf = (runId) => db.runEvents.get(runId) ?? [];
  const addEvents = (write) => (events, cursors) =>
    write(() => {
      for (const event of events) db.runEvents.set(event.run_id, [...eventsOf(event.run_id), event]);
      for (const [runId, cursor] of cursors) db.cursors.set(runId, { ...cursor });
    });
  return {
    transact: db.ledger((write, hold) => ({
      addEvents: addEvents(write),
      isIntact: async (checkpoint) => hold(checkpoint) && db.checkpoints.has(checkpoint),
      addSavePoint: (event) => write(() => db.savePoints.push(event)),
      readUndone: (id, fromIndex) =>
        db.statement("undone", () => {
          const from = fromIndex ?? eventsOf(id).findLastIndex(({ event }) => event === "RunStarted") + 1;
          const started = eventsOf(id).filter(({ event }, at) => at >= from && event === "ToolCallStarted");
          return { from, calls: started.map(({ tool }) => tool) };
        }),
      readCursor: (id) => db.statement("cursor", () => cursorOf(id)),
      readRunSoFar: (id) =>
        db.statement("run so far", () => ({
          request: db.admissions.get(id).request,
          events: eventsOf(id),
          cursor: cursorOf(id),
          usage: { ...NO_USAGE, cost: 0 },
        })),
      addRecoveryPoint: ({ session_id, point }) => write(() => db.session(session_id).points.push(point)),
      endRun: ({ session: { recovery_point } }, record, { stopped_work, stopped_conversations }) =>
        write(() => {
          db.turns.delete(record.run_id);
          db.runs.set(record.run_id, { ...record, user_id: null, recovery_point, stopped_work, stopped_conversations });
        }),
    })),
    transactOutput: (runs, work) =>
      db.transaction(async (tx) => {
        const locked = await db.statement("lock many", () => runs.map((run) => run.session_id).filter(tx.lock));
        const open = runs.flatMap((run) => db.turns.get(run.run_id) ?? []);
        return work({
          now: world.databaseNow,
          locked: new Set(locked),
          addEvents: addEvents(tx.write),
          runs: new Map(open.map((row) => [row.run_id, { ...row, cursor: cursorOf(row.run_id) }])),
        });
      }),
    readReplayPage: ({ run_id }, from) =>
      db.statement("replay", () => {
        const [status, events] = [db.statusOf(run_id), eventsOf(run_id)];
        return status && { status, total: events.length, events: events.slice(from) };
      }),
    readNotices: (id) => db.statement("notices", () => eventsOf(id).filter(({ event }) => event === "CustomEvent")),
    clearOutbox: clearOutbox(db),
  };
}

export function packIndex(db: MemoryDatabase): PackIndex {
  return {
    readTurn: (runId) =>
      db.statement("turn", () => {
        const row = db.turns.get(runId);
        return row && { turn: row.turn, recovery_point: db.session(row.session_id).points.at(-1) ?? null };
      }),
    locate: (id) => db.statement("locate", () => db.locate(id)),
    record: (session_id, _capture, location, epoch) =>
      db.statement("record", () => {
        const awaits = ({ lease_epoch, turn }) =>
          lease_epoch === epoch || turn.report?.capture?.checkpoint === location.id;
        if (db.turnsOf(session_id).some(awaits) && !db.checkpoints.has(location.id))
          db.checkpoints.set(location.id, { ...location, session_id, created_at: world.databaseNow });
      }),
  };
}
