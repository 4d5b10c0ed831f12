/** What a worker and the runtime say on their channel. The worker checks all that the runtime sends. */

import { z } from "zod";
import { AgentSettings } from "./agent.js";
import { AppPort, ServiceProblem } from "./agent-services.js";
import { CheckpointLimits, CheckpointLocation, Conversation, Skipped, TranscriptMarks } from "./checkpoint.js";
import { Failure } from "./errors.js";
import { GitWork } from "./forge.js";
import { Bytes, Count, Id, JsonObject, Sha256 } from "./ids.js";
import { TerminalOrder } from "./interactive.js";
import { HarnessOutput, ToolCall } from "./output.js";
import { Answer } from "./requests.js";
import { UpstreamKind } from "./settings/models.js";
import { Steering } from "./steering.js";

export const RUNTIME_PROTOCOL = 2;

/** The same on every provider, because transcripts hold absolute paths. */
export const computerPaths = {
  workspace: "/workspace",
  home: "/home/agent",
  runtime: "/runtime",
  tmp: "/tmp",
  programs: "/opt/turnkeep",
} as const;

/** What Node is started with. With more threads, V8's compiler would take the cores from the work that it compiles. */
export const RUNTIME_ARGUMENTS = ["--v8-pool-size=1", `${computerPaths.programs}/runtime.mjs`] as const;

export { TUNNEL_PORT } from "./agent-services.js";

/** What the proxy serves at that port itself. For all other addresses it is an HTTP proxy. */
export const tunnelPaths = { model: "/model", mcp: "/mcp", tools: "/tools" } as const;

/** A CONNECT with this header gets no answer: the runtime sends it ahead of a client that knows of no proxy. */
export const QUIET_CONNECT = "turnkeep-quiet";

/** What a computer needs to know of its worker's routes and upstreams. None of it is secret. */
export const TurnNetwork = z.object({
  /** Set where the model is on Bedrock. */
  bedrock_region: z.string().nullable(),
  /** The route has what only OpenAI itself has, such as its compaction. */
  is_openai: z.boolean().optional(),
  upstreams: z.array(z.object({ kind: UpstreamKind, url: z.string(), scopes: z.array(z.string()).optional() })),
  /** The certificate with which the worker answers for https upstreams. */
  authority: z.string().nullable(),
});
export type TurnNetwork = z.infer<typeof TurnNetwork>;

export const Hello = z.object({ protocol: Count });

/** Readies the computer for a turn. It runs no harness, so it may be repeated. */
export const Prepare = z.object({
  op: z.literal("prepare"),
  /** Given to a new computer only. */
  restore: CheckpointLocation.nullable(),
  agent_id: Id,
  /** So that the computer can load what it will need meanwhile. */
  harness: AgentSettings.shape.harness.optional(),
  conversation: Conversation.nullable(),
});
export type Prepare = z.infer<typeof Prepare>;

export const StagedAttachment = z.object({ name: z.string(), mime_type: z.string().optional(), size: Count });
export type StagedAttachment = z.infer<typeof StagedAttachment>;

/** Followed by `bytes` messages: those of each attachment in turn, then those of the standard input. */
export const TakeTurn = z.object({
  op: z.literal("turn"),
  run_id: Id,
  agent_id: Id,
  agent: AgentSettings,
  message: z.string(),
  as_script: z.boolean(),
  git: GitWork.optional(),
  stdin_bytes: Count,
  attachments: z.array(StagedAttachment),
  output_schema: JsonObject.nullable(),
  network: TurnNetwork,
  /** Model calls that the turn made before it was interrupted. */
  earlier_model_calls: Count.optional(),
  questions: z.boolean().optional(),
  plan: z.boolean().optional(),
  /** The turn's plan was approved while it had no computer. */
  plan_approved: z.boolean().optional(),
  conversation: Conversation.nullable(),
});
export type TakeTurn = z.infer<typeof TakeTurn>;

/** Starts the harness that a turn with these fields would start, if that runs nothing else. Answered by `Prepared`. */
export const StartHarness = TakeTurn.pick({ agent_id: true, agent: true, network: true, questions: true }).extend({
  op: z.literal("start_harness"),
  conversation: Conversation,
});
export type StartHarness = z.infer<typeof StartHarness>;

export const TakeCapture = z.object({
  op: z.literal("capture"),
  /** Stopped work: end the harness too, and leave out what does not fit. */
  stopped: z.boolean(),
  /** A save point: freeze the processes for the read, and end or remove nothing. */
  mid_turn: z.boolean().optional(),
  /** What the last capture sent was not kept, so nothing may build on it. */
  afresh: z.boolean().optional(),
  /** For stopped work whose conversation is damaged. */
  files_only: z.boolean().optional(),
  /** For the manifest. */
  origin: Sha256,
  exclude: z.array(z.string()),
  limits: CheckpointLimits,
});
export type TakeCapture = z.infer<typeof TakeCapture>;

/** The first message of a stream that the worker opens. */
export const RuntimeRequest = z.discriminatedUnion("op", [
  z.object({ op: z.literal("hello") }),
  Prepare,
  StartHarness,
  TakeTurn,
  TakeCapture,
  /** Answered once the port accepts a connection. */
  z.object({ op: z.literal("await_port"), port: AppPort }),
  /** Raw bytes follow, both ways. */
  z.object({ op: z.literal("connect"), port: AppPort }),
  z.object({ op: z.literal("terminal"), order: TerminalOrder }),
]);
export type RuntimeRequest = z.infer<typeof RuntimeRequest>;

/** The first message of a stream that the runtime opens. Both carry raw bytes after it. */
export const WorkerRequest = z.discriminatedUnion("op", [
  z.object({ op: z.literal("tunnel") }),
  z.object({ op: z.literal("read"), pack: Sha256, offset: Count, length: Count }),
]);
export type WorkerRequest = z.infer<typeof WorkerRequest>;

export const Prepared = z.object({ prepared: z.literal(true) });

export const PortOpen = z.object({ open: z.literal(true) });

export const TurnInput = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("bytes"), bytes: Bytes }),
  z.object({ kind: z.literal("answer"), answer: Answer }),
  z.object({ kind: z.literal("steer"), steering: Steering }),
  /** Answers `idle`, after all steering messages that the turn has taken. */
  z.object({ kind: z.literal("idle") }),
]);
export type TurnInput = z.infer<typeof TurnInput>;

export const TurnMessage = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("output"), output: HarnessOutput }),
  z.object({ kind: z.literal("approval"), tool: ToolCall }),
  /** The save point that is being taken holds all output up to here, and so many steering messages. */
  z.object({ kind: z.literal("cut"), steered: Count.optional() }),
  /** The harness has the steering messages up to this one, and puts them into the next model call that it makes. */
  z.object({ kind: z.literal("queued"), number: Count }),
  z.object({ kind: z.literal("delivered"), number: Count }),
  /** The harness has nothing left to do. */
  z.object({ kind: z.literal("idle") }),
  ServiceProblem.extend({ kind: z.literal("service_failed") }),
  z.object({ kind: z.literal("result"), failure: Failure.nullable(), structured_output: z.json().optional() }),
]);
export type TurnMessage = z.infer<typeof TurnMessage>;

export const CaptureSummary = z.object({
  kind: z.literal("summary"),
  checkpoint: Sha256,
  conversation: z.object({ record: Conversation, marks: TranscriptMarks }).nullable(),
  skipped: Skipped,
  /** Commands that the turn had left running. */
  killed: z.array(z.string().max(256)).max(32),
});
export type CaptureSummary = z.infer<typeof CaptureSummary>;

export const CaptureMessage = z.discriminatedUnion("kind", [
  /** A compressed block, and its part of a pack's index. */
  z.object({ kind: z.literal("block"), stored: Bytes, description: Bytes }),
  CaptureSummary,
  /** This is no moment for a save point. Nothing was read or sent. */
  z.object({ kind: z.literal("passed") }),
]);
export type CaptureMessage = z.infer<typeof CaptureMessage>;
