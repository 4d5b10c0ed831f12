/**
 * A session, as its events fold. Only the first turn may hold a lease, and every lease has a higher epoch than all
 * before it.
 *
 *   queued → starting → running ⇄ paused
 *     ↑         │          ↓
 *     └─────────┴──── capturing → committing → (ended)
 *                    any of them → stopping → (ended)
 *
 * A paused turn that has been parked has no lease, and is queued again when it is answered.
 */

import type { RecoveryPoint, SavePoint } from "../../schemas/checkpoint.js";
import type { Failure, FailureCode } from "../../schemas/errors.js";
import type { LeaseStanding } from "../../schemas/internal.js";
import type { AnsweredCall, ToolCall } from "../../schemas/output.js";
import type { CancellationStage, RunStatus } from "../../schemas/run-events.js";
import type {
  AttemptReport,
  Component,
  Continuation,
  FactOf,
  SessionDetails,
  Terms,
} from "../../schemas/session-events.js";
import type { Steering } from "../../schemas/steering.js";

export type TurnStatus = "queued" | "starting" | "running" | "paused" | "capturing" | "committing" | "stopping";

/** The latest attempt. It stays after its lease has ended, for the run's record. */
export interface Attempt {
  readonly epoch: number;
  readonly generation: number;
  readonly worker_id: string;
  readonly terms: Terms;
  readonly resumed: boolean;
  readonly leased_at: number;
}

export interface Turn extends Omit<FactOf<"turn.admitted">, "type"> {
  readonly status: TurnStatus;
  readonly created_at: number;
  /** When the status last changed. */
  readonly since: number;
  /** Set while the turn is queued at the head of its session. */
  readonly ready_at: number | null;
  /** When the present phase runs out. No renewal moves it. */
  readonly deadline_at: number | null;
  /** Attempts whose harness may have started. */
  readonly attempts: number;
  /** Attempts that ended before that, and cost nothing. */
  readonly false_starts: number;
  readonly attempt: Attempt | null;
  readonly pause: { readonly tools: ToolCall[]; readonly remaining_ms: number } | null;
  readonly continuation: Continuation | null;
  readonly cancel: { readonly stage: CancellationStage; readonly reason: string } | null;
  readonly report: AttemptReport | null;
  // A turn that the first release stored has none of the following.
  /** The newest save point of the turn, or of a workflow's present step. */
  readonly saved?: SavePoint | null;
  readonly keeps_stopped_work?: boolean;
  /** When the deadline was set. */
  readonly timed_at?: number;
  /** For the run's record: how many save points it has taken, and how often it has gone on. */
  readonly save_points?: number;
  readonly continued?: number;
  /** Since the newest save point. */
  readonly interruptions?: number;
  /** False starts that were a worker's or the store's fault, and say nothing about the turn. */
  readonly lost_starts?: number;
  /** Starts in a row whose restore met damage. */
  readonly damaged_starts?: number;
  /** Why the present or next attempt goes on with what an earlier one began. */
  readonly going_on?: FailureCode | "paused" | null;
  /** What is left of the turn's time, while its clock stands still. */
  readonly run_left_ms?: number | null;
  /** A person's answer on which no harness has acted yet, and whether the run's stream has shown it. */
  readonly answered?: { readonly call: AnsweredCall; readonly is_shown: boolean } | null;
  readonly steering?: Steering[];
  /** Once set it stays, even if the turn goes on, so that a late copy of a refused message is refused too. */
  readonly refuses_steering?: true;
}

export interface Session {
  readonly id: string;
  /** Of the last event. */
  readonly seq: number;
  /** False before the session is created and after it is deleted. */
  readonly live: boolean;
  readonly user_id: string | null;
  readonly component: Component | null;
  readonly details: SessionDetails;
  readonly created_at: number;
  readonly updated_at: number;
  readonly epoch: number;
  readonly generation: number;
  readonly last_session_seq: number;
  readonly recovery_point: RecoveryPoint | null;
  /** The worker that kept the computer of the recovery point. A hint only. */
  readonly warm_worker: string | null;
  /** The scopes of the approvals that were given for the rest of the session. */
  readonly allowed?: string[];
  /** Unfinished turns, in order. A decision needs only the first two and the one that it is about. */
  readonly turns: readonly Turn[];
}

export function emptySession(id: string): Session {
  return {
    id,
    seq: 0,
    live: false,
    user_id: null,
    component: null,
    details: {},
    created_at: 0,
    updated_at: 0,
    epoch: 0,
    generation: 0,
    last_session_seq: 0,
    recovery_point: null,
    warm_worker: null,
    turns: [],
  };
}

export function findTurn(session: Session, runId: string): Turn | undefined {
  return session.turns.find((turn) => turn.run_id === runId);
}

const LEASED: ReadonlySet<TurnStatus> = new Set(["starting", "running", "paused", "capturing"]);

/** The attempt that a worker holds now, if any. A parked turn has none, nor has a workflow between steps. */
export function activeLease(turn: Turn): Attempt | null {
  return LEASED.has(turn.status) ? turn.attempt : null;
}

/** The fence: whether a worker with this epoch may still act for the turn. */
export function holdsLease(turn: Turn | undefined, epoch: number): turn is Turn & { attempt: Attempt } {
  return turn !== undefined && activeLease(turn)?.epoch === epoch;
}

/** What a worker with this epoch is told. */
export function leaseStanding(turn: Turn | undefined, epoch: number): LeaseStanding {
  if (!holdsLease(turn, epoch)) return { held: false, cancel_reason: null, continuation: null };
  return {
    held: true,
    cancel_reason: turn.cancel?.reason ?? null,
    continuation: turn.continuation,
    steering: turn.steering,
  };
}

export function isOfferable(turn: Turn): turn is Turn & { ready_at: number } {
  return turn.status === "queued" && turn.ready_at !== null && !turn.step?.confirm;
}

export function runStatus(turn: Turn): RunStatus {
  if (turn.status === "paused") return "PAUSED";
  if (turn.status === "queued" || turn.status === "stopping") {
    const hasBegun = turn.attempts > 0 || turn.attempt !== null || turn.step !== null;
    return hasBegun ? "RUNNING" : "PENDING";
  }
  return "RUNNING";
}

export function cancellation(turn: Turn): Failure | null {
  return turn.cancel && { code: "cancelled", message: turn.cancel.reason };
}
