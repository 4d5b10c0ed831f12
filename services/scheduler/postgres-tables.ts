import { randomBytes } from "node:crypto";
import type { SessionEvent } from "../../schemas/session-events.js";
import type { Settings } from "../../schemas/settings/index.js";
import type { Head } from "../../shared/bus/hand-over.js";
import { ClockWatch } from "../../shared/db/clock-watch.js";
import type { Database } from "../../shared/db/database.js";
import { readExchanges } from "../../shared/db/exchanges.js";
import {
  type Deployment,
  decodeRequest,
  readAllRunEvents,
  readDeployment,
  readLiveWorkers,
  readRun,
  readRunSnapshot,
  readRunStanding,
  readSavePoint,
  readSession,
} from "../../shared/db/reads.js";
import { sessionLedger } from "../../shared/db/session-ledger.js";
import { clearOutbox } from "../../shared/db/session-rows.js";
import type { Turn } from "../../shared/session/state.js";
import { checkStore, claimStore } from "../../shared/store/identity.js";
import type { Store } from "../../shared/store/store.js";
import { WARM_OFFER_MS } from "./offers.js";
import { schedulerRows } from "./postgres-rows.js";
import type { Candidate, SchedulerTables } from "./tables.js";
import { checkStoredBytes } from "./user-limits.js";

/** Ties a new database to its store, or checks that an old one sees its own. */
export async function ensureDeployment(db: Database, store: Store): Promise<Deployment> {
  if (!(await readDeployment(db))) {
    const values = [await claimStore(store), randomBytes(32).toString("hex")];
    await db.query("insert into deployment (id, secret) values ($1, $2) on conflict do nothing", values);
  }
  const deployment = (await readDeployment(db)) as Deployment;
  await checkStore(store, deployment.id);
  return deployment;
}

/** Of the pool's connections, for each of the two ledgers. The rest are left so that no flood keeps a renewal waiting. */
const LEDGER_SHARE = 0.4;
/** No turn is put off for longer, but by its retry delay. */
const MAX_DEFER_MS = 60_000;

export function postgresTables(db: Database, { queue, postgres }: Settings): SchedulerTables {
  const leaseMs = queue.lease_seconds * 1000;
  const redriveMs = queue.redrive_seconds * 1000;
  const readTime = async (sql: string, values?: number[]): Promise<number> =>
    (await db.query<{ time: number }>(sql, values))[0]?.time ?? 0;
  const rows = schedulerRows(queue);
  const connections = Math.max(1, Math.floor(postgres.pool_size * LEDGER_SHARE));
  return {
    ...sessionLedger(db, queue, rows, connections),
    admissions: sessionLedger(db, queue, rows, connections),
    readSession: (id) => readSession(db, id),
    checkStoredBytes: (owner) => checkStoredBytes(db, queue, owner),
    readExchanges: (sessionId) => readExchanges(db, sessionId),
    readRun: (runId) => readRun(db, runId),
    readAllRunEvents: (runId) => readAllRunEvents(db, runId),
    readRunStanding: (runId) => readRunStanding(db, runId),
    readRunSnapshot: (runId) => readRunSnapshot(db, runId),
    readSavePoint: (runId, number) => readSavePoint(db, runId, number),
    clearOutbox: (published) => clearOutbox(db, published),

    candidates: async ({ run_id, provider, worker_id, directed }) => {
      const candidateOf = (wanted: string) =>
        db.queryShared<Omit<Candidate, "request"> & { request: Buffer | null }>(
          `select t.session_id, (select epoch from sessions where id = t.session_id) as session_epoch, t.warm_worker,
             t.state as turn, a.request, a.origin
           from unnest($1::text[], $2::text[]) with ordinality as wanted (run_id, provider, place)
             left join lateral (select * from turns where run_id = wanted.run_id limit 1) t
               on t.provider = wanted.provider and t.offerable_at <= (select now_ms())
             left join lateral (select * from admissions where run_id = t.run_id limit 1) a on true
           order by place`,
          [wanted, provider],
        );
      const fairer = directed
        ? []
        : await db.query<{ run_id: string }>(
            `with now as (select now_ms() as ms), offered as (select * from turns where run_id = $1)
             select run_id from turns, now
             where provider = $2 and offerable_at is not null and offerable_at <= ms
               and (fair_rank, created_at) < (select fair_rank, created_at from offered)
               and fair_rank <= (select fair_rank from offered)
               and (warm_worker is null or warm_worker = $3 or offerable_at < ms - $4)
             order by fair_rank, created_at limit 1`,
            [run_id, provider, worker_id, WARM_OFFER_MS],
          );
      const found = await Promise.all([...fairer, { run_id }].map((turn) => candidateOf(turn.run_id)));
      if (!found.at(-1)?.request) return [];
      return found.flatMap((row) => (row.request ? { ...row, request: decodeRequest(row.request) } : []));
    },

    renew: async ({ session_id, run_id, epoch }) => {
      // Under the session's lock, so that a lease is never both renewed and found expired.
      const [row] = await db.query<{ state: Turn }>(
        `with locked as (select id from sessions where id = $1 for update)
         update turns set lease_expires_at = now_ms() + $4 from locked
         where session_id = locked.id and run_id = $2 and lease_epoch = $3 and lease_expires_at > now_ms()
         returning state`,
        [session_id, run_id, epoch, leaseMs],
      );
      return row?.state;
    },

    readHead: async (session_id) => {
      const [row] = await db.query<Head & { now: number }>(
        `select session_id, state as turn, warm_worker, now_ms() as now from turns
         where session_id = $1 order by session_seq limit 1`,
        [session_id],
      );
      return row && { head: row, now: row.now };
    },

    noteWorker: async ({ worker_id, provider, load, leaving }) => {
      await db.query(
        `with forgotten as (
           delete from workers where id in (
             select id from workers where alive_until < now_ms() - 3600000 and id <> $1 for update skip locked))
         insert into workers (id, provider, load, alive_until) values ($1, $2, $3, now_ms() + $4)
         on conflict (id) do update set load = excluded.load, alive_until = excluded.alive_until`,
        [worker_id, provider, JSON.stringify(load), leaving ? -1 : leaseMs],
      );
      // After an outage a worker can take a lease before its next heartbeat. Its computers are no strays.
      const holders = await db.query<{ id: string }>(
        `select distinct warm_worker as id from turns
         where lease_epoch is not null and lease_expires_at > (select now_ms())`,
      );
      return [...new Set([...(await readLiveWorkers(db)), ...holders].map((worker) => worker.id))];
    },

    clock: new ClockWatch(
      () => readTime("select now_ms() as time"),
      () =>
        readTime(
          `select greatest(
             (select max(greatest(created_at, offerable_at - $1, lease_expires_at - $2,
                substring(state::text from '"timed_at": *([0-9.]+)')::double precision,
                (select updated_at from sessions where id = session_id))) from turns),
             (select max(due_at) - $3 from event_outbox)) as time`,
          [Math.max(MAX_DEFER_MS, 10_000 * queue.retry_delay_seconds), leaseMs, redriveMs],
        ),
    ),

    shortenWaits: async () => {
      await db.query("update workers set alive_until = least(alive_until, now_ms() + $1)", [leaseMs]);
      await db.query(
        "update event_outbox set due_at = now_ms() where ctid = any (array(select ctid from event_outbox for update skip locked))",
      );
      await db.query(
        `update turns set drive_at = case when drive_at is not null then now_ms() end,
           lease_expires_at = case when lease_epoch is not null then least(lease_expires_at, now_ms() + $1) end
         where drive_at is not null or lease_epoch is not null`,
        [leaseMs],
      );
      return db.query("select session_id, run_id from turns order by drive_at, fair_rank");
    },

    isAnythingDue: async () => {
      const due = await db.query(
        `select where (select now_ms()) >= least((select min(least(deadline_at, lease_expires_at)) from turns),
           (select min(drive_at) from turns), (select min(due_at) from event_outbox))`,
      );
      return due.length > 0;
    },

    overdue: (limit) =>
      db.query(
        `select session_id, run_id, lease_expires_at as lease_expired_at,
           exists (select from workers w where w.provider = t.provider and alive_until > now_ms()) as has_worker
         from turns t where least(deadline_at, lease_expires_at) <= (select now_ms())
         order by least(deadline_at, lease_expires_at) limit $1`,
        [limit],
      ),

    // A turn that has waited long for a worker is offered again less often, so that a long queue costs little.
    takeStalled: (limit) =>
      db.query(
        `update turns set drive_at = now_ms() + least(greatest($2, (now_ms() - offerable_at) / 4), 6 * $2)
         where run_id = any (array(
           select run_id from turns where drive_at <= (select now_ms()) order by drive_at limit $1 for update skip locked))
         returning session_id, state as turn, warm_worker, now_ms() as now`,
        [limit, redriveMs],
      ),

    takeUnpublished: async (limit) => {
      const rows = await db.query<{ event: SessionEvent }>(
        `with taken as (
           update event_outbox set due_at = now_ms() + $2 where ctid = any (array(
             select ctid from event_outbox where due_at <= (select now_ms())
             order by due_at limit $1 for update skip locked))
           returning session_id, seq)
         select (select event from session_events where (session_id, seq) = (taken.session_id, taken.seq))
         from taken order by session_id, seq`,
        [limit, redriveMs],
      );
      return rows.map((row) => row.event);
    },
  };
}
