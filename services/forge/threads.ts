/** The table of followed threads. One service at a time holds a claim on a row, and only it may change the job. */
import type { Delivered, Thread } from "../../schemas/forge.js";
import type { Queryable } from "../../shared/db/database.js";
import type { Job } from "./job.js";

/** A thread is read once its deliveries have paused this long, so that the comments of one review arrive together. */
const SETTLE_MS = 1000;
const MAX_SETTLE_MS = 10_000;
const WAKING_EVENTS = ["run.ended", "turn.paused", "turn.continued", "session.deleted"];

export interface Followed extends Thread {
  readonly id: number;
  readonly trigger: string;
  readonly called_at: number;
  readonly created_at: number;
  readonly job: Job | null;
  readonly claim: number;
  readonly failures: number;
  /** When it was claimed. */
  readonly now: number;
}

export class ClaimLost extends Error {}

const NEWS = `news_at = coalesce(t.news_at, now_ms()),
  due_at = least(now_ms() + ${SETTLE_MS}, coalesce(t.news_at, now_ms()) + ${MAX_SETTLE_MS})`;

export async function noteDelivery(db: Queryable, delivered: Delivered): Promise<void> {
  const { trigger, repository, thread, head, called_at } = delivered;
  const values = [trigger, repository, thread?.kind, thread?.number, called_at];
  const woken = await db.query(
    `update forge_threads t set ${NEWS}, called_at = least(called_at, $5)
     where trigger = $1 and repository = $2
       and ((kind = $3 and number = $4) or ($3 = 'pull' and pull_number = $4) or head = $6) returning id`,
    [...values, head],
  );
  if (woken.length > 0 || !thread || called_at === undefined) return;
  await db.query(
    `insert into forge_threads as t (trigger, repository, kind, number, called_at, news_at, due_at)
     values ($1, $2, $3, $4, $5, now_ms(), now_ms() + ${SETTLE_MS})
     on conflict (trigger, repository, kind, number) do update set ${NEWS}, called_at = least(t.called_at, $5)`,
    values,
  );
}

/** Takes threads that are due, or whose session has moved on. One whose holder dies is due when its claim runs out. */
export function claimThreads(db: Queryable, triggers: string[], count: number, forMs: number): Promise<Followed[]> {
  return db.query(
    `with wanted as (
       select id from forge_threads where due_at <= (select now_ms())
       union select id from forge_threads t where seen_seq is not null and exists (
         select from session_events e where e.session_id = t.session_id and e.seq > t.seen_seq and e.type = any ($4))),
     free as materialized (
       select id from forge_threads where id in (select id from wanted) and trigger = any ($1)
         and claimed_until <= (select now_ms()) order by due_at limit $2 for update skip locked)
     update forge_threads t set claim = claim + 1, claimed_until = now_ms() + $3, due_at = now_ms(), news_at = null
     from free where t.id = free.id
     returning t.id, trigger, repository, kind, number, called_at, created_at, job, claim, failures, now_ms() as now`,
    [triggers, count, forMs, WAKING_EVENTS],
  );
}

/** After the database's clock has stepped back. A look may come early, but no claim ends sooner than a new one would. */
export async function retimeThreads(db: Queryable, claimMs: number): Promise<void> {
  await db.query(
    `update forge_threads set claimed_until = least(claimed_until, now_ms() + $1),
       due_at = case when due_at > now_ms() then now_ms() else due_at end
     where greatest(due_at, claimed_until) > now_ms()`,
    [claimMs],
  );
}

/** Throws `ClaimLost`. */
async function change(db: Queryable, { id, claim }: Followed, changes: string, values: unknown[]): Promise<void> {
  const sql = `update forge_threads set ${changes} where id = $1 and claim = $2 returning id`;
  if ((await db.query(sql, [id, claim, ...values])).length === 0)
    throw new ClaimLost("Another service has the thread.");
}

export function renewClaim(db: Queryable, thread: Followed, forMs: number): Promise<void> {
  return change(db, thread, "claimed_until = now_ms() + $3", [forMs]);
}

export function saveJob(db: Queryable, thread: Followed, job: Job): Promise<void> {
  const values = [JSON.stringify(job), job.session_id, job.branch, job.pull?.number, job.pull?.head];
  return change(db, thread, "job = $3, session_id = $4, branch = $5, pull_number = $6, head = $7", values);
}

export interface NextLook {
  /** Null to wait for a delivery. */
  readonly inMs: number | null;
  readonly seenSeq?: number;
}

/** Giving up a claim raises it, so that a renewal which is still on its way changes nothing. */
export function release(db: Queryable, thread: Followed, { inMs, seenSeq }: NextLook): Promise<void> {
  const changes = `claim = claim + 1, claimed_until = 0, failures = 0, seen_seq = $4,
    due_at = case when news_at is null then now_ms() + $3 else due_at end`;
  return change(db, thread, changes, [inMs, seenSeq]);
}

/** Not even a delivery makes it due sooner. */
export function postpone(db: Queryable, thread: Followed, forMs: number): Promise<void> {
  return change(db, thread, "claim = claim + 1, claimed_until = now_ms() + $3, failures = failures + 1", [forMs]);
}

/** Forgets a thread on which nobody has called, unless there is news of it. */
export async function forget(db: Queryable, thread: Followed): Promise<void> {
  const gone = await db.query(
    "delete from forge_threads where id = $1 and claim = $2 and news_at is null returning id",
    [thread.id, thread.claim],
  );
  if (gone.length === 0) await release(db, thread, { inMs: 0 });
}

/** Whether a session that began with an issue has this branch. Its pull request may be seen before it has said so. */
export async function isTaken(
  db: Queryable,
  { trigger, repository, number }: Followed,
  branch: string,
): Promise<boolean> {
  const owners = await db.query(
    `update forge_threads t set ${NEWS} where trigger = $1 and repository = $2 and kind = 'issue' and branch = $3
       and (pull_number = $4 or seen_seq is not null) returning id`,
    [trigger, repository, branch, number],
  );
  return owners.length > 0;
}
