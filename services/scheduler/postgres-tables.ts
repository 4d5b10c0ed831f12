import { randomBytes } from "node:crypto";
import type { SessionEvent } from "../../schemas/session-events.js";
import type { QueueSettings } from "../../schemas/settings/queue.js";
import type { Head } from "../../shared/bus/announcer.js";
import { encode } from "../../shared/codec.js";
import type { Database, Transaction } from "../../shared/db/database.js";
import { holdCheckpoint } from "../../shared/db/holds.js";
import {
  type Deployment,
  decodeRequest,
  readDeployment,
  readLiveWorkers,
  readRun,
  readRunSnapshot,
  readRunStanding,
  readSession,
} from "../../shared/db/reads.js";
import { clearOutbox, sessionLedger, turnColumns } from "../../shared/db/session-ledger.js";
import { findTurn, runStatus, type Turn } from "../../shared/session/state.js";
import { checkStore, claimStore } from "../../shared/store/identity.js";
import type { Store } from "../../shared/store/store.js";
import { WARM_OFFER_MS } from "./offers.js";
import { QueueDepth } from "./queue-depth.js";
import type { Candidate, EarlierAdmission, QueueStanding, SchedulerRows, SchedulerTables } from "./tables.js";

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

export function postgresTables(db: Database, queue: QueueSettings): SchedulerTables {
  const leaseMs = queue.lease_seconds * 1000;
  const redriveMs = queue.redrive_seconds * 1000;
  const depth = new QueueDepth(queue);
  return {
    ...sessionLedger(db, queue, (tx) => schedulerRows(tx, queue, depth)),
    readSession: (id) => readSession(db, id),
    readRun: (runId) => readRun(db, runId),
    readRunStanding: (runId) => readRunStanding(db, runId),
    readRunSnapshot: (runId) => readRunSnapshot(db, runId),
    clearOutbox: (published) => clearOutbox(db, published),

    candidates: async ({ run_id, provider, worker_id, directed }) => {
      const rows = await db.query<Omit<Candidate, "request"> & { request: Buffer }>(
        `with now as (select now_ms() as ms),
         offered as (select * from turns, now where run_id = $1 and provider = $2 and offerable_at <= ms),
         fairest as (
           select * from turns, now
           where provider = $2 and offerable_at is not null and offerable_at <= ms and not $4
             and (fair_rank, created_at) < (select fair_rank, created_at from offered)
             and fair_rank <= (select fair_rank from offered)
             and (warm_worker is null or warm_worker = $3 or offerable_at < ms - $5)
           order by fair_rank, created_at limit 1)
         select t.session_id, s.epoch as session_epoch, t.warm_worker, t.state as turn, a.request, a.origin
         from (table fairest union all table offered) t
           join admissions a using (run_id) join sessions s on s.id = t.session_id
         order by t.fair_rank, t.created_at`,
        [run_id, provider, worker_id, directed, WARM_OFFER_MS],
      );
      return rows.map((row) => ({ ...row, request: decodeRequest(row.request) }));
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

    overdue: (limit) =>
      db.query(
        `select session_id, run_id,
           exists (select from workers w where w.provider = t.provider and alive_until > now_ms()) as has_worker
         from turns t where least(deadline_at, lease_expires_at) <= (select now_ms())
         order by least(deadline_at, lease_expires_at) limit $1`,
        [limit],
      ),

    // A turn that has waited long for a worker is offered again less often, so that a long queue costs little.
    takeStalled: (limit) =>
      db.query(
        `update turns set drive_at = now_ms() + least(greatest($2, (now_ms() - offerable_at) / 4), 6 * $2)
         where run_id in (
           select run_id from turns where drive_at <= (select now_ms()) order by drive_at limit $1 for update skip locked)
         returning session_id, state as turn, warm_worker, now_ms() as now`,
        [limit, redriveMs],
      ),

    takeUnpublished: async (limit) => {
      const rows = await db.query<{ event: SessionEvent }>(
        `with taken as (
           update event_outbox set due_at = now_ms() + $2 where (session_id, seq) in (
             select session_id, seq from event_outbox where due_at <= (select now_ms())
             order by due_at limit $1 for update skip locked)
           returning session_id, seq)
         select event from taken join session_events using (session_id, seq) order by session_id, seq`,
        [limit, redriveMs],
      );
      return rows.map((row) => row.event);
    },
  };
}

function schedulerRows(tx: Transaction, queue: QueueSettings, depth: QueueDepth): SchedulerRows {
  return {
    locateCheckpoint: (id) => holdCheckpoint(tx, id),

    queueStanding: async (request, provider) => {
      type Row = Omit<QueueStanding, "earlier" | "full"> & {
        earlier: (EarlierAdmission & { turn: Turn | null }) | null;
      };
      const [[row], full] = await Promise.all([
        tx.query<Row>(
          `select (select json_build_object('session_id', session_id, 'session_seq', session_seq, 'fingerprint', fingerprint,
                     'status', (select status from runs where run_id = $1), 'turn', (select state from turns where run_id = $1))
                   from admissions where run_id = $1) as earlier,
             greatest(
               (select max(fair_rank) + 1 from turns where coalesce(user_id, '') = $2),
               coalesce((select min(fair_rank) from turns where provider = $3 and offerable_at is not null),
                        (select max(fair_rank) from turns where lease_epoch is not null), 0)) as fair_rank,
             exists (select from workers where provider = $3 and alive_until > now_ms()) as has_worker`,
          [request.run_id, request.user_id ?? "", provider],
        ),
        depth.limitReached(tx, request),
      ]);
      const { earlier, fair_rank, has_worker } = row as Row;
      return {
        fair_rank,
        has_worker,
        full,
        earlier: earlier?.turn ? { ...earlier, status: runStatus(earlier.turn) } : earlier,
      };
    },

    addTurn: ({ session, now }, { request, fingerprint, origin }) => {
      const turn = findTurn(session, request.run_id) as Turn;
      tx.write(
        `with admitted as (
           insert into admissions (run_id, session_id, session_seq, fingerprint, request, origin) values ($1, $2, $3, $4, $5, $6))
         insert into turns (run_id, session_id, session_seq, user_id, fair_rank, created_at,
           provider, status, offerable_at, warm_worker, lease_epoch, deadline_at, state, drive_at)
         values ($1, $2, $3, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)`,
        [
          ...[
            turn.run_id,
            session.id,
            turn.session_seq,
            fingerprint,
            Buffer.from(encode(request)),
            origin && JSON.stringify(origin),
          ],
          ...[session.user_id, turn.fair_rank, turn.created_at, ...turnColumns(session, turn, now, queue)],
        ],
      );
    },
  };
}
