/** Lock and append: the one way in which a session changes in Postgres. */
import type { RecoveryPoint } from "../../schemas/checkpoint.js";
import type { QueueSettings } from "../../schemas/settings/queue.js";
import { type Ledger, LockedSession, type Target } from "../session/ledger.js";
import { nextStep } from "../session/next-step.js";
import { activeLease, emptySession, findTurn, isOfferable, type Session, type Turn } from "../session/state.js";
import { preview } from "../text.js";
import type { Database, Transaction } from "./database.js";

interface LockedRow {
  now: number;
  state: Omit<Session, "turns" | "recovery_point"> | null;
  recovery_point: RecoveryPoint | null;
  turns: Array<{ state: Turn; lease_expires_at: number | null }> | null;
}

/** `rows` gives a service its own statements inside the transaction. */
export function sessionLedger<Rows>(db: Database, queue: QueueSettings, rows: (tx: Transaction) => Rows): Ledger<Rows> {
  return {
    transact: (target, work) =>
      db.transaction(async (tx) => {
        const locked = await lockSession(tx, target);
        const result = await work(locked, rows(tx));
        if (locked.events.length === 0) tx.discard();
        else append(tx, locked, queue);
        return { locked, result };
      }),
  };
}

async function lockSession(tx: Transaction, { session_id, run_id }: Target): Promise<LockedSession> {
  const [row] = await tx.query<{ locked: LockedRow }>("select lock_session($1, $2) as locked", [session_id, run_id]);
  const { now, state, recovery_point, turns } = (row as { locked: LockedRow }).locked;
  const session = {
    ...(state ?? emptySession(session_id)),
    recovery_point,
    turns: turns?.map((turn) => turn.state) ?? [],
  };
  return new LockedSession(session, now, (turns?.[0]?.lease_expires_at ?? Number.POSITIVE_INFINITY) <= now);
}

function append(tx: Transaction, { session, before, events, now }: LockedSession, queue: QueueSettings): void {
  const { turns, recovery_point: _, ...state } = session;
  const name = session.details.name === undefined ? null : preview(session.details.name);
  tx.write(
    `with appended as (
       insert into session_events (session_id, seq, type, event)
       select $1, * from unnest($2::integer[], $3::text[], $4::json[])),
     unpublished as (
       insert into event_outbox (session_id, seq, due_at) select $1, unnest($2::integer[]), $5)
     update sessions set seq = $6, epoch = $7, live = $8, user_id = $9, component_type = $10, component_id = $11,
       name = $12, created_at = $13, updated_at = $14, state = $15 where id = $1`,
    [
      ...[session.id, events.map((event) => event.seq), events.map((event) => event.type)],
      ...[events.map((event) => JSON.stringify(event)), now + queue.redrive_seconds * 1000],
      ...[session.seq, session.epoch, session.live, session.user_id, session.component?.type, session.component?.id],
      ...[name, session.created_at, session.updated_at, JSON.stringify(state)],
    ],
  );
  for (const turn of turns) {
    const earlier = findTurn(before, turn.run_id);
    if (earlier === undefined || earlier === turn) continue;
    tx.write(
      `update turns set provider = $2, status = $3, offerable_at = $4, warm_worker = $5, lease_epoch = $6,
         deadline_at = $7, state = $8, drive_at = $9,
         lease_expires_at = case when $6::integer is not null then greatest(lease_expires_at, $10) end
       where run_id = $1`,
      [turn.run_id, ...turnColumns(session, turn, now, queue), now + queue.lease_seconds * 1000],
    );
  }
}

/** `provider, status, offerable_at, warm_worker, lease_epoch, deadline_at, state, drive_at`, in that order. */
export function turnColumns(session: Session, turn: Turn, now: number, queue: QueueSettings): unknown[] {
  const step = nextStep(turn);
  const isDelayed = step?.to === "workers" && step.notBefore > now;
  return [
    turn.provider,
    turn.status,
    isOfferable(turn) ? turn.ready_at : null,
    activeLease(turn)?.worker_id ?? session.warm_worker,
    activeLease(turn)?.epoch ?? null,
    turn.deadline_at,
    JSON.stringify(turn),
    step && (isDelayed ? step.notBefore : now + queue.redrive_seconds * 1000),
  ];
}

/** Forgets events that JetStream now holds. Losing this write only repeats them. */
export async function clearOutbox(
  db: Database,
  published: ReadonlyArray<{ session_id: string; seq: number }>,
): Promise<void> {
  await db.query(
    `delete from event_outbox where (session_id, seq) in (
       select session_id, seq from event_outbox
       where (session_id, seq) in (select * from unnest($1::text[], $2::integer[])) for update skip locked)`,
    [published.map((event) => event.session_id), published.map((event) => event.seq)],
  );
}
