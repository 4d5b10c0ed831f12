/** All that the scheduler's handlers need of Postgres. */

import type { CheckpointLocation, SavePoint } from "../../schemas/checkpoint.js";
import type { JsonObject } from "../../schemas/ids.js";
import type { LeaseRequested, WorkerHeartbeat } from "../../schemas/internal.js";
import type { TurnRequested } from "../../schemas/requests.js";
import type { RunEvent, RunStatus } from "../../schemas/run-events.js";
import type { SessionEvent } from "../../schemas/session-events.js";
import type { Head } from "../../shared/bus/hand-over.js";
import type { ClockWatch } from "../../shared/db/clock-watch.js";
import type { Exchange } from "../../shared/db/exchanges.js";
import type { RunSnapshot, RunStanding, SessionSummary } from "../../shared/db/reads.js";
import type { Ledger, LockedSession } from "../../shared/session/ledger.js";
import type { RunRecord } from "../../shared/session/run-record.js";
import type { Turn } from "../../shared/session/state.js";

export interface EarlierAdmission {
  readonly session_id: string;
  readonly session_seq: number;
  readonly fingerprint: string;
  /** Null where its session has been deleted. */
  readonly status: RunStatus | null;
}

export type QueuePlace =
  /** Turns are leased in the order of this number, which goes up by one for each turn that a user has waiting. */
  | { readonly fair_rank: number }
  /** The setting whose limit another run would pass. */
  | { readonly full: "max_queue_depth" | "max_user_queue_depth" };

export interface QueueStanding {
  readonly earlier: EarlierAdmission | null;
  readonly has_worker: boolean;
  /** Counts the run as waiting, for those that are admitted in the same transaction. */
  takePlace(): QueuePlace;
  /** Likewise, for a terminal or a preview only. False if its user has `limit` of them. */
  takeInteractivePlace?: (limit: number) => boolean;
}

export interface Admission {
  readonly request: TurnRequested;
  readonly fingerprint: string;
  readonly origin: JsonObject | null;
}

/** Statements inside a session's transaction. */
export interface SchedulerRows {
  queueStanding(request: TurnRequested, provider: string): Promise<QueueStanding>;
  /** Needed only under `queue.max_user_running_turns`. */
  countRunningTurns?(userId: string): Promise<number>;
  addTurn(locked: LockedSession, admission: Admission): void;
  locateCheckpoint(id: string): Promise<CheckpointLocation | undefined>;
}

/** A turn that a worker could take, read without its lock. */
export interface Candidate {
  readonly session_id: string;
  readonly session_epoch: number;
  readonly warm_worker: string | null;
  readonly turn: Turn;
  readonly request: TurnRequested;
  readonly origin: JsonObject | null;
}

export interface SchedulerTables extends Ledger<SchedulerRows> {
  /** For work that waits for NATS under the lock. It shares no transaction with the rest. */
  readonly admissions: Ledger<SchedulerRows>;
  /** The offered turn if it is still to be had, and before it the one whose turn it is by fairness, if another. */
  candidates(request: LeaseRequested): Promise<Candidate[]>;
  /** The turn, where this epoch holds a lease that had not run out. */
  renew(lease: { session_id: string; run_id: string; epoch: number }): Promise<Turn | undefined>;
  readHead(sessionId: string): Promise<{ head: Head; now: number } | undefined>;
  readSession(id: string): Promise<SessionSummary | undefined>;
  /** Needed only under `queue.max_user_stored_bytes`. Throws `RefusedError`. */
  checkStoredBytes?(owner: string | null): Promise<void>;
  readExchanges(sessionId: string): Promise<Exchange[]>;
  readRun(runId: string): Promise<RunRecord | undefined>;
  readAllRunEvents(runId: string): Promise<RunEvent[]>;
  readRunStanding(runId: string): Promise<RunStanding | undefined>;
  readRunSnapshot(runId: string): Promise<RunSnapshot | undefined>;
  /** Without a number, the newest. */
  readSavePoint(runId: string, number?: number): Promise<SavePoint | undefined>;
  /** Returns the ids of the workers that are alive. */
  noteWorker(heartbeat: WorkerHeartbeat): Promise<string[]>;
  readonly clock: ClockWatch;
  /** After a step back: brings in every lease, heartbeat and repeat, and lists all turns, with the heads first. */
  shortenWaits(): Promise<Array<{ session_id: string; run_id: string }>>;
  /** Whether any of the next three would find something. One look spares an idle scheduler the three. */
  isAnythingDue?(): Promise<boolean>;
  /** Turns whose deadline or lease has run out, oldest first. */
  overdue(
    limit: number,
  ): Promise<Array<{ session_id: string; run_id: string; has_worker: boolean; lease_expired_at: number | null }>>;
  /** Turns whose hand-over has gone unanswered, oldest first. Each is returned again only after a while. */
  takeStalled(limit: number): Promise<Array<Head & { now: number }>>;
  /** Events that JetStream never acknowledged. Each is returned again only after a while. */
  takeUnpublished(limit: number): Promise<SessionEvent[]>;
  clearOutbox(published: readonly SessionEvent[]): Promise<void>;
}
