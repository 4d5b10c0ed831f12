import { KiB, limits } from "../../schemas/limits.js";
import type { Spend, Usage } from "../../schemas/output.js";
import type { RunEvent } from "../../schemas/run-events.js";
import type { Settings } from "../../schemas/settings/index.js";
import { encodedSize } from "../../shared/base/codec.js";
import { preview } from "../../shared/base/text.js";
import { dayOf } from "../../shared/books/periods.js";
import { readStandingSpend, writeAudit } from "../../shared/db/books.js";
import type { Database, Transaction, Writes } from "../../shared/db/database.js";
import { EVENT_LOG_LOCK } from "../../shared/db/event-log.js";
import { holdCheckpoint } from "../../shared/db/holds.js";
import { decodeRequest, readReplayPage } from "../../shared/db/reads.js";
import { sessionLedger } from "../../shared/db/session-ledger.js";
import { clearOutbox } from "../../shared/db/session-rows.js";
import { readStandingEvents } from "../../shared/db/standing-events.js";
import {
  type CommitterTables,
  type Cursor,
  type EndingRows,
  type OpenRun,
  type OutputRows,
  type StreamRows,
  startOfStream,
} from "./tables.js";

/** Runs with no more events than this are read whole, many at once. */
const SMALL_RUN_BYTES = 512 * KiB;

type OpenRunRow = Omit<OpenRun, "cursor"> & { cursor: Cursor | null };
const OPEN_RUNS = `select session_id, state as turn,
  coalesce((select user_id from run_actors where run_id = t.run_id), user_id) as user_id,
  (select row_to_json(c) from run_cursors c where c.run_id = t.run_id) as cursor from turns t`;

function openRun(row: OpenRunRow): OpenRun {
  return { ...row, cursor: row.cursor ?? startOfStream() };
}

export function postgresTables(db: Database, { queue, postgres, budget }: Settings): CommitterTables {
  return {
    ...sessionLedger(db, queue, (tx) => (writes) => endingRows(tx, writes), postgres.pool_size - 1),
    readReplayPage: (run, fromIndex) => readReplayPage(db, run, fromIndex),
    readNotices: async (runId) => {
      const notices = "select event from run_events where run_id = $1 and name like '%CustomEvent'";
      return (await db.query<{ event: RunEvent }>(notices, [runId])).map(({ event }) => event);
    },
    clearOutbox: (published) => clearOutbox(db, published),
    transactOutput: (runs, work) =>
      db.transaction(async (tx) => {
        // Skipping locked sessions means that this never waits while it holds a lock, so it cannot deadlock.
        const sessionIds = runs.map((run) => run.session_id);
        const [[locks], open] = await Promise.all([
          tx.query<{ now: number; locked: string[] }>(
            `select now_ms() as now, array(select id from sessions where id = any($1) for update skip locked)
               || array(select id from unnest($1::text[]) id where (select true from sessions s where s.id = id.id) is null) as locked`,
            [sessionIds],
          ),
          tx.query<OpenRunRow>(`${OPEN_RUNS} where run_id = any($1)`, [runs.map((run) => run.run_id)]),
        ]);
        const { now, locked } = locks as { now: number; locked: string[] };
        return work({
          ...streamRows(tx),
          ...spendRows(tx, dayOf(now), Object.keys(budget?.groups ?? {})),
          addAudit: (notes) => writeAudit(tx, notes),
          now,
          locked: new Set(locked),
          runs: new Map(open.map((row) => [row.turn.run_id, openRun(row)])),
        });
      }),
  };
}

function streamRows(writes: Writes): StreamRows {
  return {
    addEvents: (events, cursors) => {
      for (const event of events) {
        const text = JSON.stringify(event);
        writes.writeShared(
          `insert into run_events (run_id, event_index, name, size, event)
           select * from unnest($1::text[], $2::integer[], $3::text[], $4::integer[], $5::json[])`,
          [event.run_id, event.event_index, event.event, encodedSize(event, text), text],
        );
      }
      for (const [runId, { next_index, last_event, epoch, n }] of cursors) {
        writes.writeShared(
          `insert into run_cursors (run_id, next_index, last_event, epoch, n)
           select * from unnest($1::text[], $2::integer[], $3::text[], $4::integer[], $5::integer[])
           on conflict (run_id) do update
             set next_index = excluded.next_index, last_event = excluded.last_event, epoch = excluded.epoch, n = excluded.n`,
          [runId, next_index, last_event, epoch, n],
        );
      }
    },
  };
}

function spendRows(tx: Transaction, day: number, groups: string[]): Pick<OutputRows, "addSpend" | "readSpend"> {
  const spent = `select json_build_object('cost', coalesce(sum(cost), 0),
    'tokens', coalesce(sum(input_tokens + output_tokens + cache_read_tokens + cache_write_tokens), 0)) from spend`;
  return {
    addSpend: ({ turn, session_id, user_id }, usage, model = "") =>
      tx.write(
        `insert into spend as s values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
         on conflict (run_id, day) do update set input_tokens = s.input_tokens + $5, output_tokens = s.output_tokens + $6,
           cache_read_tokens = s.cache_read_tokens + $7, cache_write_tokens = s.cache_write_tokens + $8,
           reasoning_tokens = s.reasoning_tokens + $9, cost = s.cost + $10, user_id = $4, agent_id = $11, model = $12`,
        [
          turn.run_id,
          day,
          session_id,
          user_id ?? "",
          usage.input_tokens,
          usage.output_tokens,
          usage.cache_read_tokens,
          usage.cache_write_tokens,
          usage.reasoning_tokens,
          usage.cost,
          turn.component.id,
          model,
        ],
      ),
    readSpend: async ({ turn, session_id, user_id }) => {
      const [[row], standing] = await Promise.all([
        tx.query<Spend>(`select (${spent} where run_id = $1) as run, (${spent} where session_id = $2) as session`, [
          turn.run_id,
          session_id,
        ]),
        readStandingSpend(tx, user_id ?? "", day, groups),
      ]);
      return { ...(row as Spend), ...standing };
    },
  };
}

/** One decision reads each of these once, perhaps ahead of its work. */
function once<Value>(read: (key: string) => Promise<Value>): (key: string) => Promise<Value> {
  const reads = new Map<string, Promise<Value>>();
  return (key) => {
    const reading = reads.get(key) ?? read(key);
    reads.set(key, reading);
    return reading;
  };
}

function endingRows(tx: Transaction, writes: Writes): EndingRows {
  return {
    ...streamRows(writes),
    isIntact: once(async (checkpoint) => (await holdCheckpoint(tx, checkpoint)) !== undefined),
    readOpenRuns: async (sessionId) =>
      (await tx.query<OpenRunRow>(`${OPEN_RUNS} where session_id = $1`, [sessionId])).map(openRun),

    readCursor: once(async (runId) => {
      const { cursor } = await tx.queryShared<{ cursor: Cursor | null }>(
        `select (select row_to_json(c) from run_cursors c where run_id = wanted.id) as cursor
         from unnest($1::text[]) with ordinality as wanted (id, place) order by place`,
        [runId],
      );
      return cursor ?? startOfStream();
    }),

    readRunSoFar: once(async (runId) => {
      type Row = { request: Buffer; cursor: Cursor | null; usage: Usage; events: RunEvent[] | null };
      const { request, cursor, usage, events } = await tx.queryShared<Row>(
        `select (select request from admissions where run_id = wanted.id),
           (select row_to_json(c) from run_cursors c where run_id = wanted.id) as cursor,
           (select json_build_object('input_tokens', coalesce(sum(input_tokens), 0), 'output_tokens', coalesce(sum(output_tokens), 0),
              'cache_read_tokens', coalesce(sum(cache_read_tokens), 0), 'cache_write_tokens', coalesce(sum(cache_write_tokens), 0),
              'reasoning_tokens', coalesce(sum(reasoning_tokens), 0), 'cost', coalesce(sum(cost), 0))
            from spend where run_id = wanted.id) as usage,
           case when (select coalesce(sum(size), 0) from run_events where run_id = wanted.id) <= ${SMALL_RUN_BYTES} then
             (select coalesce(json_agg(event order by event_index), '[]') from run_events where run_id = wanted.id) end as events
         from unnest($1::text[]) with ordinality as wanted (id, place) order by place`,
        [runId],
      );
      return { request: decodeRequest(request), cursor: cursor ?? startOfStream(), usage, events: events ?? undefined };
    }),

    readStandingEvents: (runId) => readStandingEvents(tx, runId),

    addRecoveryPoint: ({ session_id, seq, point, at }) =>
      writes.writeShared(
        `insert into recovery_points (session_id, seq, id, run_id, checkpoint, point, created_at)
         select * from unnest($1::text[], $2::integer[], $3::text[], $4::text[], $5::text[], $6::json[], $7::float8[])`,
        [session_id, seq, point.id, point.run, point.checkpoint, JSON.stringify(point), at],
      ),

    addSavePoint: ({ session_id, run_id, save_point, at }) =>
      writes.writeShared(
        `insert into save_points (run_id, number, session_id, checkpoint, point, created_at)
         select * from unnest($1::text[], $2::integer[], $3::text[], $4::text[], $5::json[], $6::float8[])`,
        [run_id, save_point.number, session_id, save_point.checkpoint, JSON.stringify(save_point), at],
      ),

    readUndone: async (runId, fromIndex) => {
      const [row] = await tx.query<{ from: number; events: RunEvent[] | null }>(
        `select undone.from, (select json_agg(event order by event_index) from (
           select event, event_index from run_events
           where run_id = $1 and event_index >= undone.from and name like '%ToolCallStarted'
           order by event_index desc limit $3) last) as events
         from (select coalesce($2, (select max(event_index) + 1 from run_events
           where run_id = $1 and name in ('RunStarted', 'TeamRunStarted', 'StepStarted')), 0) as from) undone`,
        [runId, fromIndex, limits.listedCalls],
      );
      return { from: row?.from ?? 0, calls: row?.events?.flatMap(({ tool }) => tool ?? []) ?? [] };
    },

    endRun: ({ session, now }, record, { stopped_work, stopped_conversations }) =>
      writes.writeShared(
        `with freed as (delete from turns where run_id = any($1)), closed as (delete from run_cursors where run_id = any($1))
         insert into runs (run_id, session_id, session_seq, user_id, component_type, component_id, status, error_type,
           created_at, ended_at, input_preview, content_preview, recovery_point, stopped_work, record, stopped_conversations)
         select * from unnest($1::text[], $2::text[], $3::integer[], $4::text[], $5::text[], $6::text[], $7::text[],
           $8::text[], $9::float8[], $10::float8[], $11::text[], $12::text[], $13::text[], $14::text[], $15::json[], $16::json[])`,
        [
          record.run_id,
          record.session_id,
          record.session_seq,
          record.user_id,
          record.component.type,
          record.component.id,
          record.status,
          record.error_type,
          record.created_at,
          now,
          preview(record.input.message),
          preview(record.content),
          session.recovery_point?.id,
          stopped_work,
          JSON.stringify(record),
          stopped_conversations && JSON.stringify(stopped_conversations),
        ],
      ),

    erase: (sessionId) => {
      // Both change many events, each in its own order.
      writes.write(`select pg_advisory_xact_lock(${EVENT_LOG_LOCK})`);
      const ofItsRuns = "run_id = any (array(select run_id from admissions where session_id = $1))";
      for (const table of ["run_events", "run_cursors"])
        writes.write(`delete from ${table} where ${ofItsRuns}`, [sessionId]);
      for (const table of [
        "turns",
        "runs",
        "recovery_points",
        "save_points",
        "session_bases",
        "session_events",
        "event_outbox",
      ]) {
        writes.write(`delete from ${table} where session_id = $1`, [sessionId]);
      }
      writes.write("delete from shares where session_id = $1", [sessionId]);
      writes.write("update admissions set request = null, origin = null where session_id = $1", [sessionId]);
      writes.write("update spend set session_id = null where session_id = $1", [sessionId]);
    },
  };
}
