/** What services say to each other. Clients have no permission for these subjects. */

import { z } from "zod";
import { AgentSettings } from "./agent.js";
import { ToolSet } from "./agent-harness.js";
import { Capture, Changes, CheckpointLocation, CutNotes, RecoveryPoint, SavePoint } from "./checkpoint.js";
import { Failure } from "./errors.js";
import { Confinement, GitWork } from "./forge.js";
import { Bytes, Count, Id, JsonObject, message, ProviderName, Sha256 } from "./ids.js";
import { InteractivePlan } from "./interactive.js";
import { AnsweredCall, Output, Spend, ToolCall, Usage } from "./output.js";
import { Attachment, Refused, StoredBytes } from "./requests.js";
import { AttemptReport, Component, Continuation, SessionDetails, Terms } from "./session-events.js";
import { Steering } from "./steering.js";

const turn = { session_id: Id, run_id: Id };
const leased = { ...turn, epoch: Count };

export const Done = z.object({ done: z.literal(true) });
export const DoneOrRefused = z.union([Refused, Done]);
export type DoneOrRefused = z.infer<typeof DoneOrRefused>;

export const SetAside = message("request.set_aside", { subject: z.string(), reason: z.string(), start: Bytes });

export const TurnReady = message("turn.ready", turn);
export type TurnReady = z.infer<typeof TurnReady>;

export const TurnOffered = message("turn.offered", turn);
export type TurnOffered = z.infer<typeof TurnOffered>;

export const OfferReply = z.object({ taken: z.boolean() });

export const LeaseRequested = message("lease.requested", {
  ...turn,
  worker_id: z.string(),
  provider: ProviderName,
  /** True for an offer made to this worker alone. Any other may be answered with a turn that has waited longer. */
  directed: z.boolean(),
  /** To which a person's credential is encrypted. */
  public_key: z.string().max(256).optional(),
  /** See `abilities.ts`. */
  abilities: z.array(z.string()).max(1024).default([]),
});
export type LeaseRequested = z.infer<typeof LeaseRequested>;

/** What a turn is to do, resolved and free of secrets. */
export const TurnPlan = z.object({
  /** Names the conversation. */
  agent_id: Id,
  agent: AgentSettings,
  message: z.string(),
  /** Run the message as a bash script, whatever the agent's harness. */
  as_script: z.boolean(),
  /** The script's standard input. */
  stdin: StoredBytes.nullable(),
  attachments: z.array(Attachment),
  output_schema: JsonObject.nullable(),
  new_conversation: z.boolean(),
  git: GitWork.optional(),
  confinement: Confinement.optional(),
  questions: z.boolean().optional(),
  plan_first: z.boolean().optional(),
  commit: z.boolean(),
  /** Set for a terminal or a preview. */
  interactive: InteractivePlan.optional(),
});
export type TurnPlan = z.infer<typeof TurnPlan>;

/** `person` is the one whom a gateway saw ask for the run. */
export const LeasePass = z.object({ person: Id.nullable(), public_key: z.string(), signature: z.string() });
export type LeasePass = z.infer<typeof LeasePass>;

export const Lease = z.object({
  ...leased,
  user_id: Id.nullable(),
  attempt: Count,
  /** Reserved for this lease, in case it needs a new computer. */
  generation: Count,
  lease_ms: Count,
  start_ms: Count,
  run_ms: Count,
  approval_ms: Count,
  capture_ms: Count,
  recovery_point: RecoveryPoint.nullable(),
  /** What a new computer restores. */
  checkpoint: CheckpointLocation.nullable(),
  on_interruption: Terms.shape.on_interruption,
  /** Set if an earlier attempt has begun the turn. `answer` is a person's, on which no harness has acted yet. */
  going_on: z.object({ save_point: SavePoint.nullable(), answer: AnsweredCall.nullable() }).optional(),
  /** What has been approved for the rest of the session. */
  allowed: z.array(z.string()).optional(),
  plan: TurnPlan,
  /** Set if people may have credentials of their own. */
  pass: LeasePass.optional(),
  traceparent: z.string().optional(),
});
export type Lease = z.infer<typeof Lease>;

export const LeaseReply = z.object({
  lease: Lease.nullable(),
  /** What the offered turn needs and this worker cannot do. The offer is then left to another. */
  lacking: z.array(z.string()).optional(),
});
export type LeaseReply = z.infer<typeof LeaseReply>;

export const CredentialRequested = message("credential.requested", {
  ...leased,
  pass: LeasePass,
  kind: z.enum(["upstream", "model"]),
  name: z.string(),
});
export type CredentialRequested = z.infer<typeof CredentialRequested>;

export const CredentialReply = z.union([
  Refused,
  z.object({
    /** For whom the run acts now. */
    person: Id.nullable(),
    /** `{token, username}` as a JWE, for the pass's key. */
    sealed: z.string().nullable(),
  }),
]);
export type CredentialReply = z.infer<typeof CredentialReply>;

export const ToolsCalled = message("tools.called", {
  ...leased,
  pass: LeasePass,
  tools: ToolSet,
  /** One JSON-RPC message of MCP. */
  rpc: z.looseObject({ method: z.string() }),
});
export type ToolsCalled = z.infer<typeof ToolsCalled>;

export const ToolsReply = z.object({ status: Count, body: z.string() });
export type ToolsReply = z.infer<typeof ToolsReply>;

export const Progress = z.discriminatedUnion("phase", [
  z.object({ phase: z.literal("renew") }),
  /** `steered` is how many steering messages the model had when it made the call. */
  z.object({ phase: z.literal("pause"), tools: z.array(ToolCall), steered: Count.optional() }),
  z.object({ phase: z.literal("park") }),
  /** With `steered`, it counts only if the turn has taken no more steering messages than that. */
  z.object({ phase: z.literal("capture"), steered: Count.optional() }),
  z.object({ phase: z.literal("finish"), report: AttemptReport }),
]);
export type Progress = z.infer<typeof Progress>;

export const LeaseProgress = message("lease.progress", { ...leased, progress: Progress });
export type LeaseProgress = z.infer<typeof LeaseProgress>;

export const AttemptStart = message("attempt.start", {
  ...leased,
  generation: Count,
  resumed: z.boolean(),
  model: z.string(),
  model_provider: z.string(),
});
export type AttemptStart = z.infer<typeof AttemptStart>;

export const LeaseStanding = z.object({
  held: z.boolean(),
  cancel_reason: z.string().nullable(),
  continuation: Continuation.nullable(),
  /** All that the turn has taken. */
  steering: z.array(Steering).optional(),
});
export type LeaseStanding = z.infer<typeof LeaseStanding>;

/** For a turn that goes on: the calls that its stream shows after its save point. */
export const StartReply = LeaseStanding.extend({ calls_since: z.array(z.string()).optional() });
export type StartReply = z.infer<typeof StartReply>;

/** Changes of a turn that commit together with the run's event that tells of them. */
export const ApprovalStep = z.discriminatedUnion("type", [
  message("attempt.pause", { ...leased, tools: z.array(ToolCall), steered: Count.optional() }),
  message("attempt.resume", leased),
]);
export type ApprovalStep = z.infer<typeof ApprovalStep>;

const savePoint = { ...leased, capture: Capture, notes: CutNotes };

/** `serial` counts the attempt's captures, and tells this one from all others. */
export const SavePointCaptured = message("save_point.captured", { ...savePoint, serial: Count });
export type SavePointCaptured = z.infer<typeof SavePointCaptured>;

export const SavePointVerified = message("save_point.verified", savePoint);
export type SavePointVerified = z.infer<typeof SavePointVerified>;

/** `newest` is the turn's newest save point, which is the one that was sent unless that was turned down. */
export const SavePointReply = z.object({ newest: SavePoint.nullable(), failure: Failure.optional() });
export type SavePointReply = z.infer<typeof SavePointReply>;

export const WorkerLoad = z.object({
  running: Count,
  warm: Count,
  max_concurrency: Count,
  /** Why it takes no turns at present. */
  problem: z.string().optional(),
});
export type WorkerLoad = z.infer<typeof WorkerLoad>;

export const WorkerHeartbeat = message("worker.heartbeat", {
  worker_id: z.string(),
  provider: ProviderName,
  load: WorkerLoad,
  leaving: z.boolean(),
});
export type WorkerHeartbeat = z.infer<typeof WorkerHeartbeat>;

export const HeartbeatReply = z.object({ deployment_id: z.string(), live_workers: z.array(z.string()) });
export type HeartbeatReply = z.infer<typeof HeartbeatReply>;

/** Tells a worker that a renewal would bring news. */
export const LeaseNudged = message("lease.nudged", turn);

export const SteeringStored = message("steering.stored", { ...turn, number: Count });

export const RetireRequested = message("computer.retire", { session_id: Id });
export const StrayRemovalRequested = message("computers.sweep", {});
export const RemovedReply = z.object({ removed: Count, busy: z.boolean() });
export type RemovedReply = z.infer<typeof RemovedReply>;

export const OutputBatch = message("output.batch", {
  ...leased,
  /** Counts from 0 in each epoch. */
  n: Count,
  output: z.array(Output),
  /** Spent since the batch before. */
  usage: Usage.nullable(),
  /** The model that `usage` is of. */
  model: Id.optional(),
  want_spend: z.boolean(),
});
export type OutputBatch = z.infer<typeof OutputBatch>;

export const OutputReply = z.object({
  accepted: z.boolean(),
  spend: Spend.nullable(),
  /** The index that the run's next event will have. */
  next_index: Count.optional(),
});
export type OutputReply = z.infer<typeof OutputReply>;

export const CheckpointCaptured = message("checkpoint.captured", leased);
export type CheckpointCaptured = z.infer<typeof CheckpointCaptured>;

export const CommitterWork = z.discriminatedUnion("type", [
  message("checkpoint.verified", { ...leased, checkpoint: Sha256, changes: Changes, verify_ms: z.number() }),
  message("checkpoint.rejected", { ...leased, failure: Failure }),
  /** Asks the committer to act on a turn that needs no verification. */
  message("turn.settle", turn),
]);
export type CommitterWork = z.infer<typeof CommitterWork>;

export const SessionCommand = z.discriminatedUnion("type", [
  message("session.create", {
    session_id: Id,
    user_id: Id.nullable(),
    component: Component.nullable(),
    details: SessionDetails,
  }),
  message("session.update", { session_id: Id, details: SessionDetails }),
]);
export type SessionCommand = z.infer<typeof SessionCommand>;

export const SessionDelete = message("session.delete", { session_id: Id });
export type SessionDelete = z.infer<typeof SessionDelete>;
