/** Readying a session's computer before its next turn. It is only a shortcut: no run is made, and nothing depends on it. */
import { z } from "zod";
import { AgentSettings } from "./agent.js";
import { CheckpointLocation, Conversation } from "./checkpoint.js";
import { Count, Id, message } from "./ids.js";
import { Refused } from "./requests.js";

export const ComputerWanted = message("computer.wanted", {
  session_id: Id,
  agent_id: Id,
  user_id: Id.nullable(),
  /** The worker that should have had a warm computer has none. */
  afresh: z.boolean(),
  /** As the turn will say. */
  questions: z.boolean().optional(),
});
export type ComputerWanted = z.infer<typeof ComputerWanted>;

export const ComputerOrdered = message("computer.ordered", {
  session_id: Id,
  agent_id: Id,
  agent: AgentSettings,
  /** Of the session's recovery point. */
  run_id: Id.nullable(),
  checkpoint: CheckpointLocation.nullable(),
  /** Set if the turn will continue a conversation, on which its harness may be started. */
  conversation: Conversation.optional(),
  questions: z.boolean().optional(),
  /** Reserved for a new computer. Without it, the worker only keeps the one that it has for longer. */
  generation: Count.optional(),
});
export type ComputerOrdered = z.infer<typeof ComputerOrdered>;

export const Readiness = z.object({ ready: z.boolean(), reason: z.string().optional() });
export type Readiness = z.infer<typeof Readiness>;

export const WantedReply = z.union([Refused, z.object({ worker_id: z.string(), order: ComputerOrdered }), Readiness]);
export type WantedReply = z.infer<typeof WantedReply>;

/** For making the computer and restoring its files. */
export const READY_AHEAD_MS = 120_000;
