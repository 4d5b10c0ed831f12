/** The queue of deliveries. Postgres fills it, in the transaction of each event. */

import type { Component, SessionEvent } from "../../schemas/session-events.js";
import type { WebhookEventType, WebhookSettings } from "../../schemas/settings/operations.js";
import { KeyedQueue } from "../../shared/base/async.js";
import type { Database } from "../../shared/db/database.js";
import type { RunRecord } from "../../shared/session/run-record.js";

export interface Delivery {
  readonly webhook: string;
  /** Including the one that has just been claimed. */
  readonly attempts: number;
  readonly event: SessionEvent;
  readonly user_id: string | null;
  /** Of a run that has ended. Its content is only a little longer than a message takes. */
  readonly record: Pick<RunRecord, "user_id" | "component" | "content" | "metrics"> | null;
  /** Of one that has not. */
  readonly turn: { readonly component: Component; readonly user_id?: string } | null;
}

export const MAX_CONTENT_CHARS = 16_384;

/** A record may have tens of megabytes, so the process holds one at a time. */
const recordReads = new KeyedQueue();

const SOURCES: Record<WebhookEventType, SessionEvent["type"]> = {
  "run.completed": "run.ended",
  "run.failed": "run.ended",
  "run.cancelled": "run.ended",
  "run.paused": "turn.paused",
  "session.deleted": "session.deleted",
  "budget.warning": "budget.warned",
};

/** From now on, events are queued for these receivers and for no others. Returns how many deliveries that dropped. */
export function registerWebhooks(db: Database, webhooks: Record<string, WebhookSettings>): Promise<number> {
  return db.transaction(async (tx) => {
    // Notifiers that start together take turns. Readers, and so commits, are not held up.
    tx.write("lock table webhooks in exclusive mode");
    tx.write("delete from webhooks");
    for (const [name, { events }] of Object.entries(webhooks))
      tx.write("insert into webhooks values ($1, $2)", [name, events.map((type) => SOURCES[type])]);
    const [row] = await tx.query<{ count: number }>(
      `with dropped as (delete from webhook_deliveries where webhook not in (select name from webhooks) returning 1)
       select count(*) from dropped`,
    );
    return row?.count ?? 0;
  });
}

/** Takes deliveries that are due, and hides them for `forMs`. Those of a notifier that dies then fall due again. */
export async function claim(db: Database, webhook: string, count: number, forMs: number): Promise<Delivery[]> {
  const claimed = await db.query<Pick<Delivery, "webhook" | "attempts" | "event">>(
    `with due as materialized (
       select session_id, seq from webhook_deliveries where webhook = $1 and due_at <= (select now_ms())
       order by due_at limit $2 for update skip locked)
     update webhook_deliveries d set attempts = attempts + 1, due_at = now_ms() + $3
     from due join session_events e using (session_id, seq)
     where (d.session_id, d.seq, d.webhook) = (due.session_id, due.seq, $1)
     returning webhook, attempts, event`,
    [webhook, count, forMs],
  );
  const describe = async (delivery: (typeof claimed)[number]): Promise<Delivery[]> => {
    const { event } = delivery;
    // No row where the session has been erased since the claim.
    const rows = await db.query<Pick<Delivery, "user_id" | "record" | "turn">>(
      `select user_id, (select record from runs where run_id = $3), (select state from turns where run_id = $3) as turn
       from sessions s join session_events e on e.session_id = s.id where s.id = $1 and e.seq = $2`,
      [event.session_id, event.seq, "run_id" in event ? event.run_id : null],
    );
    return rows.map((row) => ({ ...delivery, ...row, record: row.record && gistOf(row.record) }));
  };
  return (await Promise.all(claimed.map((delivery) => recordReads.run("", () => describe(delivery))))).flat();
}

function gistOf({ user_id, component, content, metrics }: NonNullable<Delivery["record"]>): Delivery["record"] {
  // A copy, since a slice would keep all of the content alive.
  return { user_id, component, metrics, content: structuredClone(content.slice(0, MAX_CONTENT_CHARS + 1)) };
}

export async function remove(db: Database, { event, webhook }: Delivery): Promise<void> {
  await db.query("delete from webhook_deliveries where session_id = $1 and seq = $2 and webhook = $3", [
    event.session_id,
    event.seq,
    webhook,
  ]);
}

/** Does nothing where another notifier has claimed the delivery since. */
export async function postpone(db: Database, delivery: Delivery, forMs: number, attemptsMade: number): Promise<void> {
  await db.query(
    `update webhook_deliveries set due_at = now_ms() + $5, attempts = $6
     where session_id = $1 and seq = $2 and webhook = $3 and attempts = $4`,
    [delivery.event.session_id, delivery.event.seq, delivery.webhook, delivery.attempts, forMs, attemptsMade],
  );
}

/** When the database's clock steps back, so do the times at which deliveries are due. One may then be tried early. */
export async function retimeDeliveries(db: Database, stepMs: number): Promise<void> {
  await db.query("update webhook_deliveries set due_at = due_at - $1", [stepMs]);
}
