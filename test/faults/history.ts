// What the checker reads. The simulation and the chaos run both write it down.
import type { RecoveryPoint } from "../../schemas/checkpoint.js";
import type { RunEvent, RunStatus } from "../../schemas/run-events.js";
import type { SessionEvent } from "../../schemas/session-events.js";
import type { RunRecord } from "../../shared/session/run-record.js";
import type { Session } from "../../shared/session/state.js";

/**
 * A run as its client knows it. Its turn prints `<nonce> saw <sha256 of the file>`, appends its run id to the file,
 * and prints `<nonce> done`. The nonce is new each time that a harness runs it.
 */
export interface ClientRun {
  run_id: string;
  max_attempts: number;
  /** The last run of the session that was accepted before this one was sent. */
  after?: string;
  /** From the notice of acceptance. */
  session_seq?: number;
  /** The answer to a cancel. */
  cancel_status?: RunStatus;
  wants_cancel?: boolean;
  /** The script ends with a failure, after it has written its mark. */
  fails?: boolean;
  heard: RunEvent[];
}

export interface SessionHistory {
  id: string;
  told: ClientRun[];
  events: SessionEvent[];
  row: Omit<Session, "turns" | "recovery_point"> | undefined;
  recovery_points: RecoveryPoint[];
  ended: RunRecord[];
  unfinished: string[];
  /** By run id. */
  run_events: Map<string, RunEvent[]>;
  /** What a new computer finds once all is over. `conversation` lists the runs that it remembers, if there is one. */
  restored: { file: string; conversation?: string[] } | { error: string };
}

export interface History {
  sessions: SessionHistory[];
  /** A run's id for each time that its script ran, as seen from outside Turnkeep. */
  executions: string[];
  /** With the earlier runs that the model was reminded of. */
  model_calls: Array<{ run_id: string; conversation: string[] }>;
  /** Leased writes that were taken, with the session's epoch at the time when they arrived. */
  writes: Array<{ run_id: string; epoch: number; session_epoch: number }>;
  /** Checkpoints that a computer lied about. */
  forged: Set<string>;
  /** Keys that workers hold, and all that computers could read of their surroundings. */
  keys: string[];
  surroundings: string[];
}

export function emptyHistory(): History {
  return { sessions: [], executions: [], model_calls: [], writes: [], forged: new Set(), keys: [], surroundings: [] };
}
