/** A session's turns without their output, so that a page costs the same however much they said. */

import type { Move, TurnRow, TurnsPage, TurnsQuery } from "../../../schemas/http/turns.js";
import { MiB } from "../../../schemas/limits.js";
import type { ComponentType, Operation } from "../../../schemas/requests.js";
import type { RunStatus } from "../../../schemas/run-events.js";
import type { Queryable } from "../../../shared/db/database.js";
import { decodeRequest } from "../../../shared/db/reads.js";
import { noWorker } from "../../../shared/session/decide-attempt.js";
import { runStatus, type Turn } from "../../../shared/session/state.js";
import { noRun } from "../access.js";
import { isoTime } from "../run-output.js";

const LARGE_REQUEST_BYTES = 16_384;
/** A page ends early once its turns' requests, with their inline attachments, have this many bytes. */
const MAX_PAGE_BYTES = 8 * MiB;
const MAX_MOVES = 1000;
const LAST_NUMBER = 2 ** 31 - 1;

interface Row {
  run_id: string;
  number: number;
  /** Null past the page's end. */
  request: Buffer | null;
  turn: Turn | null;
  status: RunStatus;
  component_type: ComponentType;
  component_id: string;
  created_at: number;
  ended_at: number | null;
  has_stopped_work: boolean;
  has_worker: boolean;
  cost: number;
  tokens: number;
}

/** Whether a page of its turns may take megabytes, and should wait for room. */
export async function hasLargeRequest(db: Queryable, sessionId: string): Promise<boolean> {
  const sql = "select from admissions where session_id = $1 and octet_length(request) > $2 limit 1";
  return (await db.query(sql, [sessionId, LARGE_REQUEST_BYTES])).length > 0;
}

export async function listTurns(db: Queryable, sessionId: string, query: TurnsQuery): Promise<TurnsPage> {
  const { until, limit, before = LAST_NUMBER } = query;
  const last = until === undefined ? LAST_NUMBER : (await numbersOf(db, sessionId, [until])).get(until);
  if (last === undefined) throw noRun(until ?? "");
  const rows = await db.query<Row>(
    `select a.run_id, a.session_seq - 1 as number, t.state as turn, r.status, r.component_type, r.component_id,
       case when sum(octet_length(a.request)) over (order by a.session_seq desc) <= ${MAX_PAGE_BYTES}
         then a.request end as request,
       coalesce(t.created_at, r.created_at) as created_at, r.ended_at, r.stopped_work is not null as has_stopped_work,
       exists (select from workers where provider = t.provider and alive_until > now_ms()) as has_worker, s.cost, s.tokens
     from admissions a left join turns t using (run_id) left join runs r using (run_id),
       lateral (select coalesce(sum(cost), 0) as cost, coalesce(sum(input_tokens + output_tokens), 0)::float8 as tokens
                from spend where run_id = a.run_id) s
     where a.session_id = $1 and a.session_seq <= $2::bigint + 1 and a.request is not null
     order by a.session_seq desc limit $3`,
    [sessionId, Math.min(last, before - 1), limit + 1],
  );
  const page = rows.slice(0, limit).flatMap((row) => (row.request ? { row, request: decodeRequest(row.request) } : []));
  const targets = page.flatMap(({ request }) => targetOf(request.task) ?? []);
  const [numbers, moves] = await Promise.all([numbersOf(db, sessionId, targets), readMoves(db, sessionId, last)]);
  const turns = page.reverse().map(({ row, request }): TurnRow => {
    const { turn } = row;
    const isStranded = turn?.status === "queued" && !turn.adopt && !row.has_worker;
    return {
      number: row.number,
      run_id: row.run_id,
      session_id: sessionId,
      component: { type: turn?.component.type ?? row.component_type, id: turn?.component.id ?? row.component_id },
      status: turn ? runStatus(turn) : row.status,
      created_at: isoTime(row.created_at),
      ended_at: row.ended_at === null ? undefined : isoTime(row.ended_at),
      message: request.message,
      attachments: request.attachments.map(({ name }) => name),
      metadata: request.metadata,
      operation: request.task?.kind,
      target: numbers.get(targetOf(request.task) ?? ""),
      has_stopped_work: row.has_stopped_work,
      is_stopping: Boolean(turn?.cancel),
      save_point: turn?.saved?.number,
      warning: isStranded ? noWorker(turn.provider).message : undefined,
      cost: row.cost,
      tokens: row.tokens,
    };
  });
  return { turns, has_earlier: rows.length > turns.length, moves };
}

function targetOf(task: Operation | undefined): string | undefined {
  if (task?.kind === "rewind") return task.to_run_id;
  return task?.kind === "keep" ? task.run_id : undefined;
}

async function numbersOf(db: Queryable, sessionId: string, runIds: readonly string[]): Promise<Map<string, number>> {
  if (runIds.length === 0) return new Map();
  const rows = await db.query<{ run_id: string; number: number }>(
    `select run_id, session_seq - 1 as number from admissions
     where session_id = $1 and run_id = any ($2) and request is not null`,
    [sessionId, runIds],
  );
  return new Map(rows.map(({ run_id, number }) => [run_id, number]));
}

async function readMoves(db: Queryable, sessionId: string, last: number): Promise<Move[]> {
  const rows = await db.query<{ number: number; kind: Move["kind"]; request: Buffer }>(
    `select a.session_seq - 1 as number, p.point->>'cause' as kind, a.request
     from recovery_points p join admissions a using (run_id)
     where p.session_id = $1 and p.point->>'cause' in ('rewind', 'keep') and a.session_seq <= $2::bigint + 1
     order by p.seq desc limit ${MAX_MOVES}`,
    [sessionId, last],
  );
  const targets = rows.map(({ request }) => targetOf(decodeRequest(request).task) ?? "");
  const numbers = await numbersOf(db, sessionId, targets);
  return rows.map(({ number, kind }, at) => ({ number, kind, target: numbers.get(targets[at] ?? "") ?? -1 })).reverse();
}
