/** Makes firings. Each is made under its schedule's lock, so any number of schedulers make it once. */
import { randomUUID } from "node:crypto";
import type { TurnRequestedInput } from "../../../schemas/requests.js";
import { type Rights, type ScheduleTerms, targetOf } from "../../../schemas/schedules.js";
import { RefusedError } from "../../../shared/base/errors.js";
import type { Database, Queryable } from "../../../shared/db/database.js";
import { signTrusted } from "../../../shared/service/trusted.js";
import { nextFiring } from "./timetable.js";

const BATCH = 100;
const KEPT_FIRINGS = 1000;

export interface StoredSchedule {
  readonly id: string;
  readonly user_id: string | null;
  readonly terms: ScheduleTerms;
  readonly rights: Rights;
  readonly next_run_at: number | null;
  readonly now: number;
}

const COLUMNS = "id, user_id, terms, rights, next_run_at, now_ms() as now";

export async function lockSchedule(tx: Queryable, id: string): Promise<StoredSchedule | undefined> {
  return (await tx.query<StoredSchedule>(`select ${COLUMNS} from schedules where id = $1 for update`, [id]))[0];
}

/** The next time is counted from now, so firings that were missed while no scheduler ran become this one. */
export async function fireDue(db: Database, secret: string): Promise<void> {
  const isDue = "next_run_at <= (select now_ms())";
  if ((await db.query(`select 1 from schedules where ${isDue} limit 1`)).length === 0) return;
  await db.transaction(async (tx) => {
    const sql = `select ${COLUMNS} from schedules where ${isDue} order by next_run_at limit $1 for update skip locked`;
    for (const schedule of await tx.query<StoredSchedule>(sql, [BATCH])) {
      await addFiring(tx, secret, schedule, { id: randomUUID(), attempt: 1, at: schedule.now });
      await tx.query("update schedules set next_run_at = $2 where id = $1", [schedule.id, nextOrNever(schedule)]);
    }
  });
}

/** After the clock has stepped back, each goes by the new time, but does not repeat the time at which it last fired. */
export async function retimeSchedules(db: Database): Promise<void> {
  const sql = `select ${COLUMNS} from schedules where next_run_at is not null and id > $1 order by id limit $2`;
  for (let after: string | undefined = ""; after !== undefined; ) {
    const page: StoredSchedule[] = await db.query<StoredSchedule>(sql, [after, BATCH]);
    for (const schedule of page) {
      const next = nextOrNever(schedule);
      const afterNext = next && nextOrNever(schedule, next);
      if (!afterNext || afterNext >= (schedule.next_run_at ?? 0)) continue;
      const values = [schedule.id, schedule.next_run_at, next];
      await db.query("update schedules set next_run_at = $3 where id = $1 and next_run_at = $2", values);
    }
    after = page.at(-1)?.id;
  }
}

/** One whose time zone this version of Node lacks must not hold up the others. */
function nextOrNever({ terms, now }: StoredSchedule, afterMs = now): number | null {
  try {
    return nextFiring(terms, afterMs);
  } catch (error) {
    if (error instanceof RefusedError) return null;
    throw error;
  }
}

interface Occasion {
  readonly id: string;
  readonly attempt: number;
  readonly at: number;
}

/** It is recorded as skipped if an earlier one is still open, its owner has been disabled, or its token is gone. */
export async function addFiring(
  tx: Queryable,
  secret: string,
  schedule: StoredSchedule,
  occasion: Occasion,
): Promise<void> {
  const { id, attempt, at } = occasion;
  const request = requestOf(secret, schedule, id);
  const [hindrance] = await tx.query<{ reason: string }>(
    `select 'The run before had not ended.' as reason from firings where schedule_id = $1 and due_at is not null
     union all select 'Its owner has been disabled.' from people where id = $2 and disabled
     union all select 'Its token has expired or been revoked. Set its payload again to give it your rights.'
       where $3::text is not null and not exists (select from tokens where id = $3 and expires_at > now_ms())`,
    [schedule.id, schedule.user_id, schedule.rights?.token_id ?? null],
  );
  const common = [id, schedule.id, attempt, request.session_id, at];
  if (hindrance) {
    await tx.query(
      `insert into firings (id, schedule_id, attempt, session_id, triggered_at, status, completed_at, error)
       values ($1, $2, $3, $4, $5, 'skipped', $5, $6)`,
      [...common, hindrance.reason],
    );
  } else {
    await tx.query(
      `insert into firings (id, schedule_id, attempt, session_id, triggered_at, status, due_at, request, deadline_at)
       values ($1, $2, $3, $4, $5, 'pending', $5, $6, $7)`,
      [...common, JSON.stringify(request), at + schedule.terms.timeout_seconds * 1000],
    );
  }
  await tx.query(
    `delete from firings where due_at is null and id in (
       select id from firings where schedule_id = $1 order by created_at desc offset $2)`,
    [schedule.id, KEPT_FIRINGS],
  );
}

function requestOf(secret: string, { id, user_id, terms, rights }: StoredSchedule, run_id: string): TurnRequestedInput {
  const { stream: _, background: __, session_id = run_id, metadata, ...fields } = terms.payload;
  const target = targetOf(terms.endpoint);
  const run = { run_id, session_id, user_id };
  return {
    type: "turn.requested",
    v: 1,
    ...fields,
    ...run,
    component_type: target?.type,
    agent_id: target?.id ?? "",
    metadata: { ...metadata, schedule_id: id },
    trusted: rights ? signTrusted(secret, run, rights) : undefined,
  };
}
