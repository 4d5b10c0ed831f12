// What the checker reads. The simulation and the chaos run both write it down.
import type { RecoveryPoint } from "../../schemas/checkpoint.js";
import type { RunEvent, RunStatus } from "../../schemas/run-events.js";
import type { SessionEvent } from "../../schemas/session-events.js";
import type { RunRecord } from "../../shared/session/run-record.js";
import type { Session } from "../../shared/session/state.js";

/**
 * A run as its client knows it. Each step of its turn has a mark, `<run id>.<number>`. The step prints
 * `<mark> <nonce> saw <sha256 of the file>`, appends the mark to the file, and prints `<mark> <nonce> done`. The nonce
 * is new each time that the step runs.
 */
export interface ClientRun {
  run_id: string;
  /** None for an operation. */
  steps: number;
  /** Whether a model takes the steps, as tool calls. */
  uses_model: boolean;
  /** Whether its agent goes on after an interruption. */
  goes_on: boolean;
  max_attempts: number;
  /** The step that needs an approval. */
  asks_at?: number;
  /** The step before which the model asks a question. */
  questions_at?: number;
  /** What the client answered, each time that it was asked. Each is `<run id>.chose-<number>`. */
  choices?: string[];
  /** Each message is `<run id>.said-<number>`. It has its `number` if it was accepted, and else `refused`. */
  steers?: Array<{ message: string; number?: number; refused?: string }>;
  /** Words that the model's last answer has. None if that is empty. */
  answer?: string;
  /** For a fork or a rewind: what it starts from. */
  adopts?: { run_id: string; save_point?: number };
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
  /** What a new computer finds once all is over. */
  restored: Restored;
  /** Those that should still be kept. */
  save_points?: Array<{ run_id: string; number: number; restored: Restored }>;
}

/** If there is a conversation, `conversation` lists the runs that it remembers, and `steering` the messages in it. */
type Restored = { file: string; conversation?: string[]; steering?: string[] } | { error: string };

export interface ModelCall {
  run_id: string;
  /** The earlier runs that the model was reminded of. */
  conversation: string[];
  /** Whether it had been told of an interruption. */
  is_told: boolean;
  /** The steering messages and the answers to questions that it was sent, of whichever runs. */
  steering: string[];
  choices: string[];
}

export interface History {
  sessions: SessionHistory[];
  /** A step's mark for each time that it ran, as seen from outside Turnkeep. */
  executions: string[];
  model_calls: ModelCall[];
  /** Leased writes that were taken, with the session's epoch at the time when they arrived. */
  writes: Array<{ run_id: string; epoch: number; session_epoch: number }>;
  /** Checkpoints that a computer lied about. */
  forged: Set<string>;
  /** Runs whose computer lost part of their conversation. */
  forgetful: Set<string>;
  /** Keys that workers hold, and all that computers could read of their surroundings. */
  keys: string[];
  surroundings: string[];
}

export function emptyHistory(): History {
  return {
    sessions: [],
    executions: [],
    model_calls: [],
    writes: [],
    forged: new Set(),
    forgetful: new Set(),
    keys: [],
    surroundings: [],
  };
}
