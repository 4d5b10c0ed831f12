/** Sees each firing through its run. A request may be sent any number of times: its run's id makes it one run. */
import { randomUUID } from "node:crypto";
import type { TurnRequestedInput } from "../../../schemas/requests.js";
import type { Firing } from "../../../schemas/schedules.js";
import { subjects } from "../../../schemas/subjects.js";
import { RefusedError } from "../../../shared/base/errors.js";
import { preview } from "../../../shared/base/text.js";
import type { Bus } from "../../../shared/bus/bus.js";
import { RunFeed } from "../../../shared/bus/run-feed.js";
import type { Database } from "../../../shared/db/database.js";
import { addFiring, lockSchedule } from "./firing.js";

const BATCH = 100;
/** How long one scheduler has to send a request, before any may send it again. */
const SEND_MS = 10_000;

export interface ScheduleParts {
  readonly db: Database;
  readonly bus: Bus;
  readonly secret: string;
}

interface OpenFiring {
  readonly id: string;
  readonly schedule_id: string;
  readonly session_id: string;
  readonly attempt: number;
  readonly is_late: boolean;
}

export interface DueFiring extends OpenFiring {
  readonly request: TurnRequestedInput;
  readonly is_admitted: boolean;
}

export function claimDue({ db }: ScheduleParts, count: number): Promise<DueFiring[]> {
  return db.query(
    `with due as materialized (
       select id from firings where due_at <= (select now_ms()) order by due_at limit $1 for update skip locked)
     update firings f set due_at = now_ms() + $2 from due where f.id = due.id
     returning f.id, schedule_id, session_id, attempt, request, deadline_at <= now_ms() as is_late,
       exists (select from admissions where run_id = f.id) as is_admitted`,
    [count, SEND_MS],
  );
}

/** After the database's clock has stepped back. A retry may come early, and a timeout starts anew at worst. */
export async function retimeFirings({ db }: ScheduleParts): Promise<void> {
  await db.query(
    `update firings set due_at = least(due_at, now), triggered_at = least(triggered_at, now),
       deadline_at = deadline_at - greatest(0, triggered_at - now)
     from (select now_ms() as now) clock where due_at is not null`,
  );
}

/** Sends the firing's request, or cancels its run if its time is up. */
export async function drive(parts: ScheduleParts, firing: DueFiring, stopping: AbortSignal): Promise<void> {
  const { db, bus } = parts;
  const { id: run_id, session_id, is_admitted, is_late } = firing;
  if (is_admitted && is_late) {
    const reason = "The schedule's timeout_seconds have passed.";
    await bus.call(
      subjects.cancel,
      { session: session_id },
      { type: "cancel.requested", v: 1, session_id, run_id, reason },
    );
    return;
  }
  const refusal = is_admitted ? undefined : await send(bus, firing, stopping);
  if (refusal?.code === "queue_full" && !is_late) return;
  if (refusal) return end(parts, firing, "failed", refusal.message);
  await db.query("update firings set status = 'running', due_at = deadline_at where id = $1 and due_at is not null", [
    run_id,
  ]);
}

async function send(
  bus: Bus,
  { id, session_id, request }: DueFiring,
  stopping: AbortSignal,
): Promise<RefusedError | undefined> {
  const feed = new RunFeed(bus, { session_id, run_id: id }, async () => undefined);
  const waiting = new AbortController();
  const giveUp = (): void => waiting.abort(new Error("A scheduled run has not been accepted yet."));
  const timer = setTimeout(giveUp, SEND_MS);
  stopping.addEventListener("abort", giveUp);
  try {
    await feed.submit(request, waiting.signal);
    return undefined;
  } catch (error) {
    if (error instanceof RefusedError) return error;
    throw error;
  } finally {
    clearTimeout(timer);
    stopping.removeEventListener("abort", giveUp);
    feed.close();
  }
}

/** Records the end of each firing whose run has ended, or has been deleted. */
export async function settle(parts: ScheduleParts, scheduleId?: string): Promise<void> {
  const ended = await parts.db.query<OpenFiring & { outcome: string | null; said: string | null }>(
    `select f.id, schedule_id, f.session_id, attempt, r.ended_at >= deadline_at as is_late, r.status as outcome,
       r.content_preview as said
     from firings f join admissions a on a.run_id = f.id left join runs r on r.run_id = f.id
     where due_at is not null and schedule_id = coalesce($2, schedule_id)
       and not exists (select from turns where run_id = f.id) limit $1`,
    [BATCH, scheduleId],
  );
  for (const firing of ended) {
    const { outcome, said, is_late } = firing;
    if (outcome === "COMPLETED") await end(parts, firing, "success", null);
    else if (outcome === "ERROR") await end(parts, firing, "failed", said);
    else if (is_late) await end(parts, firing, "timeout", "It ran for longer than timeout_seconds.");
    else await end(parts, firing, "cancelled", outcome ? null : "Its session was deleted.");
  }
}

async function end(
  { db, secret }: ScheduleParts,
  firing: OpenFiring,
  status: Firing["status"],
  error: string | null,
): Promise<void> {
  await db.transaction(async (tx) => {
    const schedule = await lockSchedule(tx, firing.schedule_id);
    const changed = await tx.query(
      `update firings set status = $2, error = $3, due_at = null, request = null,
         completed_at = coalesce((select ended_at from runs where run_id = $1), now_ms())
       where id = $1 and due_at is not null returning id`,
      [firing.id, status, error && preview(error)],
    );
    if (!schedule || changed.length === 0 || (status !== "failed" && status !== "timeout")) return;
    const { terms, now, next_run_at } = schedule;
    if (firing.attempt > terms.max_retries || next_run_at === null) return;
    const at = now + terms.retry_delay_seconds * 1000;
    await addFiring(tx, secret, schedule, { id: randomUUID(), attempt: firing.attempt + 1, at });
  });
}
