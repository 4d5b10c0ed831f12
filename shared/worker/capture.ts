import type { AgentSettings } from "../../schemas/agent.js";
import type { Capture, CheckpointLimits, Conversations } from "../../schemas/checkpoint.js";
import { CaptureMessage, type TakeCapture } from "../../schemas/frames.js";
import type { Lease } from "../../schemas/internal.js";
import { MiB } from "../../schemas/limits.js";
import { TurnFailure } from "../base/errors.js";
import { finish, receive } from "../channel/messages.js";
import { originOf } from "../checkpoint/manifest.js";
import { PackWriter } from "../checkpoint/pack-writer.js";
import { Allowance } from "../checkpoint/room.js";
import { conversationOf, harnessOf } from "../session/turn-plan.js";
import type { Store } from "../store/store.js";
import type { Computer } from "./computer.js";

/** What a computer needs beside its files: the runtime while it restores, then a harness. */
const WORKING_MEMORY_MB = 512;

export function checkpointLimits({ limits, workspace_storage }: AgentSettings): CheckpointLimits {
  return {
    workspace_bytes: limits.workspace_mb * MiB,
    home_bytes: limits.home_mb * MiB,
    // The harness's own files need the other half of /runtime.
    conversation_bytes: Math.floor((limits.runtime_mb * MiB) / 2),
    entries: limits.files,
    memory: {
      bytes: Math.max(limits.memory_mb - WORKING_MEMORY_MB, limits.memory_mb / 2) * MiB,
      holds_workspace: workspace_storage === "memory",
    },
  };
}

/** The checkpoint that a capture builds on: the turn's newest save point, or what the turn began with. */
export interface CaptureBase {
  readonly checkpoint: string | null;
  readonly conversations: Conversations;
}

export interface CaptureOrder extends Pick<TakeCapture, "stopped" | "afresh" | "files_only"> {
  readonly base: CaptureBase;
  /** Set for a save point. */
  readonly serial?: number;
  /** Called when the computer has read its files. Their upload may still be under way. */
  onRead?(): void;
}

export interface Captured {
  readonly capture: Capture;
  readonly killed: string[];
}

/**
 * Has the computer capture itself, and stores what it sends. Resolves once all of that is durable, or with nothing
 * if the computer has passed over a save point.
 */
export async function captureComputer(
  computer: Computer,
  store: Pick<Store, "put">,
  lease: Lease,
  { base, serial, onRead, ...order }: CaptureOrder,
): Promise<Captured | undefined> {
  const { agent, agent_id } = lease.plan;
  const limits = checkpointLimits(agent);
  const origin = originOf(lease.session_id, lease.epoch, serial);
  const mid_turn = serial !== undefined;
  const stream = computer.askOnly({ op: "capture", ...order, mid_turn, origin, exclude: agent.exclude, limits });
  const packs = new PackWriter(store);
  const allowance = new Allowance(limits);

  let message: CaptureMessage;
  try {
    message = await receive(stream, CaptureMessage, 2 * MiB);
    for (; message.kind === "block"; message = await receive(stream, CaptureMessage, 2 * MiB)) {
      allowance.spend(message.stored.length + message.description.length);
      await packs.add(message);
    }
  } catch (error) {
    // A computer that is still reading keeps its processes frozen.
    stream.destroy();
    throw error;
  }
  finish(stream);
  onRead?.();
  if (message.kind === "passed") return undefined;

  const spoken = harnessOf(lease.plan) === "shell" ? null : message.conversation;
  const own = conversationOf(lease);
  const isMissing = harnessOf(lease.plan) !== "shell" && !spoken && !order.stopped;
  const isUnproven = spoken?.marks.length === 0 && !order.stopped && !mid_turn;
  if (isMissing || isUnproven || (own && spoken && own.native_id !== spoken.record.native_id)) {
    throw new TurnFailure(
      "native_state_missing",
      "The checkpoint does not hold this turn's conversation, so the turn was not kept.",
    );
  }
  const others = base.conversations.filter((other) => other.agent_id !== agent_id);
  return {
    killed: message.killed,
    capture: {
      checkpoint: message.checkpoint,
      base: base.checkpoint,
      new_packs: await packs.finish(),
      conversations: spoken ? [...others, { ...spoken.record, agent_id }] : base.conversations,
      spoke: spoken && { agent_id, marks: spoken.marks },
      limits,
      skipped: message.skipped,
    },
  };
}
