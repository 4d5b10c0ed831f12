/** Reads that several services need. None takes a lock. */

import type { CheckpointLocation, Conversations, PackRef, RecoveryPoint, SavePoint } from "../../schemas/checkpoint.js";
import { limits } from "../../schemas/limits.js";
import { type ReplayPage, TurnRequested } from "../../schemas/requests.js";
import type { RunEvent, RunStatus } from "../../schemas/run-events.js";
import { decode } from "../base/codec.js";
import { RefusedError } from "../base/errors.js";
import { noWorker } from "../session/decide-attempt.js";
import { isReserved } from "../session/reserved.js";
import { inputOf, type RunRecord, stepResultsOf, transcriptOf } from "../session/run-record.js";
import { runStatus, type Session, type Turn } from "../session/state.js";
import { steeringOf } from "../session/steering.js";
import type { Queryable, Shareable } from "./database.js";
import { readStandingEvents } from "./standing-events.js";

export interface Deployment {
  readonly id: string;
  readonly secret: string;
}

export async function readDeployment(db: Queryable): Promise<Deployment | undefined> {
  return (await db.query<Deployment>("select id, secret from deployment"))[0];
}

export type SessionSummary = Omit<Session, "turns">;

export async function readSession(db: Queryable, id: string): Promise<SessionSummary | undefined> {
  if (isReserved(id)) return undefined;
  const [row] = await db.query<{ state: SessionSummary; point: RecoveryPoint | null }>(
    `select state, (select point from recovery_points where session_id = $1 order by seq desc limit 1)
     from sessions where id = $1 and live`,
    [id],
  );
  return row && { ...row.state, recovery_point: row.point };
}

export async function readTurn(db: Queryable, runId: string): Promise<Turn | undefined> {
  return (await db.query<{ state: Turn }>("select state from turns where run_id = $1", [runId]))[0]?.state;
}

export function decodeRequest(stored: Uint8Array): TurnRequested {
  return TurnRequested.parse(decode(stored));
}

export interface RunStanding {
  readonly session_id: string;
  readonly user_id: string | null;
  readonly status: RunStatus;
}

/** Finds a run, ended or not, by its id alone. */
export async function readRunStanding(db: Queryable, runId: string): Promise<RunStanding | undefined> {
  const [row] = await db.query<RunStanding & { turn: Turn | null }>(
    `select session_id, user_id, status, null::json as turn from runs where run_id = $1
     union all select session_id, user_id, null, state from turns where run_id = $1`,
    [runId],
  );
  return (
    row && { session_id: row.session_id, user_id: row.user_id, status: row.turn ? runStatus(row.turn) : row.status }
  );
}

/** An ended run as it was recorded, or an unfinished one as it stands. */
export async function readRun(db: Queryable, runId: string): Promise<RunRecord | undefined> {
  const ended = async (): Promise<RunRecord | undefined> =>
    (await db.query<{ record: RunRecord }>("select record from runs where run_id = $1", [runId]))[0]?.record;
  // A run moves from `turns` to `runs` and never back, so this order cannot miss it.
  return (await readUnfinishedRun(db, runId)) ?? ended();
}

interface UnfinishedRow {
  state: Turn;
  session_id: string;
  user_id: string | null;
  request: Buffer;
  head: string;
  has_worker: boolean;
}

async function readUnfinishedRun(db: Queryable, runId: string): Promise<RunRecord | undefined> {
  const [row] = await db.query<UnfinishedRow>(
    `select t.state, t.session_id, t.user_id, a.request,
       (select run_id from turns where session_id = t.session_id order by session_seq limit 1) as head,
       exists (select from workers where provider = t.provider and alive_until > now_ms()) as has_worker
     from turns t join admissions a using (run_id) where run_id = $1`,
    [runId],
  );
  if (!row) return undefined;
  const { state: turn, session_id, user_id, head } = row;
  const request = decodeRequest(row.request);
  const events = await readStandingEvents(db, runId);
  const isStranded = turn.status === "queued" && !turn.adopt && !row.has_worker;
  return {
    run_id: runId,
    session_id,
    user_id,
    session_seq: turn.session_seq,
    component: turn.component,
    ...transcriptOf(events),
    step_results: stepResultsOf(events),
    steering: steeringOf(events),
    status: runStatus(turn),
    created_at: turn.created_at,
    input: inputOf(request),
    metadata: { ...request.metadata, agno_component_version: turn.component.version },
    waiting_on: head === runId ? undefined : head,
    warning: isStranded ? noWorker(turn.provider).message : undefined,
  };
}

/** Only for a run of one attempt, whose output is bounded. */
export async function readAllRunEvents(db: Queryable, runId: string): Promise<RunEvent[]> {
  const rows = await db.query<{ event: RunEvent }>(
    "select event from run_events where run_id = $1 order by event_index",
    [runId],
  );
  return rows.map((row) => row.event);
}

/** A page that fits one NATS message, with the run's status at the same instant. */
export async function readReplayPage(
  db: Queryable,
  run: { session_id: string; run_id: string },
  fromIndex: number,
  maxBytes: number = limits.replayPageBytes,
): Promise<ReplayPage | undefined> {
  if (isReserved(run.session_id)) return undefined;
  const [row] = await db.query<{
    status: RunStatus | null;
    turn: Turn | null;
    total: number;
    events: RunEvent[] | null;
  }>(
    `select (select status from runs where run_id = $1 and session_id = $2),
       (select state from turns where run_id = $1 and session_id = $2) as turn,
       (select coalesce(max(event_index) + 1, 0) from run_events where run_id = $1) as total,
       (select json_agg(event order by event_index) from (
          select event, event_index, size, sum(size) over (order by event_index) as bytes from run_events
          where run_id = $1 and event_index >= $3::bigint order by event_index limit 1000) page
        where bytes <= $4 or bytes = size) as events`,
    [run.run_id, run.session_id, fromIndex, maxBytes],
  );
  const status = row?.turn ? runStatus(row.turn) : row?.status;
  return row && status ? { status, total: row.total, events: row.events ?? [] } : undefined;
}

/** Where a verified checkpoint's chunks are. Undefined where it was never verified, or is being collected. */
export async function locateCheckpoint(db: Shareable, id: string): Promise<CheckpointLocation | undefined> {
  const { packs } = await db.queryShared<{ packs: Array<PackRef | null> | null }>(
    `select (select json_agg(
        (select json_build_object('id', id, 'size', size, 'index_bytes', index_bytes) from packs
         where id = listed.id and condemned_at is null) order by listed.place)
      from checkpoints c, unnest(c.packs) with ordinality as listed (id, place) where c.id = wanted.id) as packs
     from unnest($1::text[]) with ordinality as wanted (id, place) order by place`,
    [id],
  );
  return packs?.every((pack) => pack !== null) ? { id, packs } : undefined;
}

/** What a session held once a run had ended. */
export interface RunSnapshot {
  readonly session_id: string;
  readonly user_id: string | null;
  readonly recovery_point: RecoveryPoint | null;
  readonly stopped_work: string | null;
  /** Null if the stopped work holds those of the recovery point. */
  readonly stopped_conversations: Conversations | null;
  /** Of a run with stopped work: its request, as `decodeRequest` reads it. */
  readonly stopped_request?: Buffer | null;
  /** An earlier run that has not ended, if this one was cancelled while it waited behind that. */
  readonly waiting_on?: string | null;
}

/** A run may end before those ahead of it. Its place in the session counts, not the time of its end. */
export async function readRunSnapshot(db: Queryable, runId: string): Promise<RunSnapshot | undefined> {
  const [row] = await db.query<RunSnapshot>(
    `select r.session_id, r.user_id, r.stopped_work, r.stopped_conversations,
       (select request from admissions where run_id = r.run_id and r.stopped_work is not null) as stopped_request,
       (select p.point from runs e,
          lateral (select point from recovery_points where id = e.recovery_point and run_id = e.run_id limit 1) p
        where e.session_id = r.session_id and e.session_seq <= r.session_seq
        order by e.session_seq desc limit 1) as recovery_point,
       (select run_id from turns where session_id = r.session_id and session_seq < r.session_seq
        order by session_seq limit 1) as waiting_on
     from runs r where r.run_id = $1`,
    [runId],
  );
  return row;
}

/** Without a number, the newest. */
export async function readSavePoint(db: Queryable, runId: string, number?: number): Promise<SavePoint | undefined> {
  const [row] = await db.query<{ point: SavePoint }>(
    "select point from save_points where run_id = $1 and number = coalesce($2::bigint, number) order by number desc limit 1",
    [runId, number],
  );
  return row?.point;
}

export async function readLiveWorkers(db: Queryable): Promise<Array<{ id: string; provider: string }>> {
  return db.query("select id, provider from workers where alive_until > now_ms() order by id");
}

export function noSavePoint(runId: string, number: number | undefined): RefusedError {
  return number === undefined
    ? new RefusedError("run_conflict", `Run ${runId} has not ended, and has no save point yet. Wait for one.`)
    : new RefusedError(
        "run_not_found",
        `Run ${runId} has no save point ${number}. They are kept for a day after a run.`,
      );
}
