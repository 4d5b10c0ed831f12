/** The facts of a session. Folding them in `seq` order gives its rows. */

import { z } from "zod";
import { Capture, Conversations, RecoveryPoint, SavePoint } from "./checkpoint.js";
import { Failure } from "./errors.js";
import { Confinement, Published } from "./forge.js";
import { Count, Encoding, Id, Instant, JsonObject, ProviderName, Sha256 } from "./ids.js";
import { InteractiveKind } from "./interactive.js";
import { ToolCall } from "./output.js";
import { Answer, ComponentType } from "./requests.js";
import { CancellationStage } from "./run-events.js";
import { Steering } from "./steering.js";

/** `version` is that of a stored component, as it was admitted. */
export const Component = z.object({ type: ComponentType, id: Id, name: z.string(), version: Count.optional() });
export type Component = z.infer<typeof Component>;

export const SessionDetails = z.object({
  name: z.string().optional(),
  /** The name is that of the operation with which the session began, and gives way to its first prompt. */
  has_interim_name: z.boolean().optional(),
  metadata: JsonObject.optional(),
  session_state: JsonObject.optional(),
  summary: JsonObject.optional(),
  forked_from: z.object({ session_id: Id, run_id: Id }).optional(),
  /** The one that the session published last. */
  pull_request: Published.optional(),
  confinement: Confinement.optional(),
});
export type SessionDetails = z.infer<typeof SessionDetails>;

/** The rules that a run was admitted under. They travel with it, so any service can apply them. */
export const QueuePolicy = z.object({
  wait_ms: Count,
  start_ms: Count,
  capture_ms: Count,
  commit_ms: Count,
  approval_ms: Count,
  retry_delay_ms: Count,
});
export type QueuePolicy = z.infer<typeof QueuePolicy>;

/** Files and conversations that are already verified, and that a fork or rewind takes over. */
export const Adoption = z.object({
  checkpoint: Sha256.nullable(),
  conversations: Conversations,
  /** For kept work: the session's checkpoint that it grew from. Over any other, it would undo later turns. */
  onto: Sha256.nullish(),
  edits: RecoveryPoint.shape.edits,
});
export type Adoption = z.infer<typeof Adoption>;

/** Where a workflow stands. */
export const Step = z.object({
  index: Count,
  name: z.string(),
  agent: z.string().optional(),
  /** How often the workflow has looped back, by the index of the step that sent it. */
  loops: z.array(Count),
  /** Whether a person must confirm the step before it runs. */
  confirm: z.boolean(),
});
export type Step = z.infer<typeof Step>;

/** What was resolved when the turn was claimed. */
export const Terms = z.object({
  run_ms: Count,
  max_attempts: Count,
  /** False where the turn's changes are thrown away. */
  commit: z.boolean(),
  /** Absent for a script, which has no cuts. */
  on_interruption: z.enum(["continue", "fail"]).optional(),
  /** Whether the newest save point counts as stopped work, if the turn ends with no better. */
  keeps_stopped_work: z.boolean().optional(),
  /** The stored version that was used. */
  version: Count.nullable(),
  /** For a workflow: this step, and the step that follows its success or its failure. */
  route: z.object({ step: Step, passed: Step.nullable(), failed: Step.nullable() }).nullable(),
});
export type Terms = z.infer<typeof Terms>;

export const Timings = z.record(z.string().max(32), z.number());
export type Timings = z.infer<typeof Timings>;

/** What a worker knows at the end of an attempt. */
export const AttemptReport = z.object({
  /** Null where the turn succeeded. With a capture beside it, the capture is stopped work. */
  failure: Failure.nullable(),
  capture: Capture.nullable(),
  /** The answer as data, where the run asked for an `output_schema`. */
  structured_output: z.json().optional(),
  published: Published.optional(),
  /** Whether the worker keeps the computer for the next turn. */
  kept_warm: z.boolean(),
  timings_ms: Timings,
});
export type AttemptReport = z.infer<typeof AttemptReport>;

export const Continuation = z.object({ id: Id.nullable(), answers: z.array(Answer), answered_by: Id.nullable() });
export type Continuation = z.infer<typeof Continuation>;

/** The next attempt goes on from the newest save point, or with none from the recovery point, and its model is told. */
export const GoingOn = z.object({
  /** Null if this is one of the agent's `max_attempts`, which has its whole time again. */
  run_left_ms: z.number().nullable(),
  drops_save_point: z.boolean().optional(),
});
export type GoingOn = z.infer<typeof GoingOn>;

export const EndStatus = z.enum(["COMPLETED", "CANCELLED", "ERROR"]);
export type EndStatus = z.infer<typeof EndStatus>;

/** Of a user or of a group. */
export const BudgetWarning = z.object({
  user_id: z.string().optional(),
  group: z.string().optional(),
  period: z.enum(["day", "month"]),
  unit: z.enum(["usd", "tokens"]),
  limit: z.number(),
  spent: z.number(),
  message: z.string(),
});
export type BudgetWarning = z.infer<typeof BudgetWarning>;

function fact<Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) {
  return z.object({ type: z.literal(type), ...shape });
}

const run = { run_id: Id };

export const SessionFact = z.discriminatedUnion("type", [
  fact("session.created", { user_id: Id.nullable(), component: Component.nullable(), details: SessionDetails }),
  fact("session.updated", { details: SessionDetails }),
  /** The only fact left after a deletion, so it repeats the counters that must never fall. */
  fact("session.deleted", { epoch: Count, generation: Count, last_session_seq: Count, user_id: Id.nullish() }),
  /** A model call of this session took a daily or monthly budget to 80%. */
  fact("budget.warned", { warning: BudgetWarning }),
  /** A worker is asked to ready a computer ahead of the next turn, and will be offered that turn first. */
  fact("computer.expected", { worker_id: z.string(), generation: Count }),
  fact("turn.admitted", {
    ...run,
    /** Who asked, if that is not the session's owner. */
    user_id: Id.optional(),
    session_seq: Count,
    component: Component,
    cause: RecoveryPoint.shape.cause,
    provider: ProviderName,
    encoding: Encoding,
    fair_rank: Count,
    policy: QueuePolicy,
    interactive: InteractiveKind.optional(),
    adopt: Adoption.nullable(),
    step: Step.nullable(),
  }),
  /** The turn is at the head of its session, and may be offered from `ready_at`. A workflow may learn its first step here. */
  fact("turn.readied", {
    ...run,
    ready_at: Instant,
    provider: ProviderName,
    step: Step.optional(),
    /** The build of its agent's `setup` that it waits for. */
    setup_run: z.string().optional(),
  }),
  /** The database's clock has stepped back, and the turn's deadline with it. */
  fact("turn.retimed", { ...run, back_ms: z.number() }),
  fact("turn.adopting", run),
  fact("turn.leased", { ...run, epoch: Count, generation: Count, worker_id: z.string(), terms: Terms }),
  /** From here on, the harness may have acted. */
  fact("turn.started", { ...run, generation: Count, resumed: z.boolean() }),
  fact("turn.paused", { ...run, tools: z.array(ToolCall) }),
  /** `allows` names the calls that need no approval for the rest of the session. */
  fact("turn.continued", { ...run, continuation: Continuation, allows: z.array(z.string()).optional() }),
  fact("turn.steered", { ...run, steering: Steering }),
  /** The paused turn has given up its worker and its computer. */
  fact("turn.parked", run),
  /** The harness is given the answer. From here on, an approved call may have run. */
  fact("turn.resumed", run),
  fact("turn.saved", { ...run, epoch: Count, save_point: SavePoint }),
  /** The harness has finished, and the worker is capturing. */
  fact("turn.capturing", run),
  fact("checkpoint.captured", { ...run, report: AttemptReport }),
  fact("turn.cancel_requested", { ...run, stage: CancellationStage, reason: z.string() }),
  fact("turn.requeued", { ...run, failure: Failure, going_on: GoingOn.optional() }),
  /** The turn is over without a checkpoint, and waits for the committer to record that. */
  fact("turn.stopped", { ...run, failure: Failure.nullable(), timings_ms: Timings }),
  fact("recovery_point.appended", { point: RecoveryPoint, warm_worker: z.string().nullable() }),
  fact("step.ended", { ...run, failure: Failure.nullable(), next: Step }),
  fact("run.ended", {
    ...run,
    status: EndStatus,
    failure: Failure.nullable(),
    stopped_work: Sha256.nullable(),
    stopped_conversations: Conversations.optional(),
  }),
]);
export type SessionFact = z.infer<typeof SessionFact>;
export type FactOf<Type extends SessionFact["type"]> = Extract<SessionFact, { type: Type }>;

export const Envelope = z.object({
  v: z.literal(1),
  id: z.string(),
  session_id: Id,
  seq: Count,
  causation_id: z.string().nullable(),
  at: Instant,
});

export const SessionEvent = z.intersection(Envelope, SessionFact);
export type SessionEvent = z.infer<typeof SessionEvent>;
