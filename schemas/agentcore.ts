/**
 * What a worker and the server in an AgentCore microVM say to each other. A call is JSON, and its answer is a stream
 * of server-sent events: the two forms that AgentCore documents. Every call may be lost, repeated or late.
 */
import { z } from "zod";
import { Count, Sha256 } from "./ids.js";
import { MiB } from "./limits.js";

export const AGENTCORE_PROTOCOL = 1;

export const agentCoreLimits = {
  /** Channel bytes in one call, or in one event of an answer. */
  chunkBytes: MiB,
  /** The same as base64 in JSON, with room to spare. */
  messageBytes: 2 * MiB,
  writesInFlight: 4,
  /** Output that the server keeps until the worker confirms it. The runtime waits when this is full. */
  unconfirmedBytes: 16 * MiB,
  /** Output in one answer, which keeps it under the service's 100 MB. */
  answerBytes: 48 * MiB,
} as const;

const Base64 = z.string().max(agentCoreLimits.messageBytes);

export const ClaimedConfiguration = z.strictObject({
  computer: z.string().max(256),
  environment: z.record(z.string(), z.string()),
  listen_ms: Count,
  patience_ms: Count,
});
export type ClaimedConfiguration = z.infer<typeof ClaimedConfiguration>;

/** `key` is the worker's secret for this computer, and `configuration` the fingerprint of what it claimed. */
export const Fence = z.object({ key: Sha256, configuration: Sha256, incarnation: Sha256 });
export type Fence = z.infer<typeof Fence>;

export const Call = z.discriminatedUnion("op", [
  z.object({ op: z.literal("claim"), key: Sha256, configuration: ClaimedConfiguration }),
  /** Input, numbered by its place in the channel. `heard` confirms the output before that place. */
  z.object({ op: z.literal("write"), fence: Fence, offset: Count, bytes: Base64, heard: Count }),
  /** Streams the output from `heard` on, until a call with a higher number takes over. */
  z.object({ op: z.literal("listen"), fence: Fence, number: Count, heard: Count }),
  /** No turn needs the computer, and the worker will be silent until one does. It shares its numbers with `listen`. */
  z.object({ op: z.literal("rest"), fence: Fence, number: Count }),
  /** Ends every process of the agent. */
  z.object({ op: z.literal("release"), fence: Fence }),
]);
export type Call = z.infer<typeof Call>;

/** Refusals travel inside a 200, because AgentCore replaces any other status with an error of its own. */
export const RefusalReason = z.enum(["unclaimed", "other_claim", "other_protocol", "invalid", "ended"]);
export type RefusalReason = z.infer<typeof RefusalReason>;

/** An answer is any number of `output` events, and then one of the others. */
export const Answer = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("output"), offset: Count, bytes: Base64 }),
  z.object({ kind: z.literal("claimed"), incarnation: Sha256 }),
  z.object({ kind: z.literal("done"), received: Count }),
  z.object({ kind: z.literal("refused"), reason: RefusalReason, message: z.string().max(4096) }),
]);
export type Answer = z.infer<typeof Answer>;
