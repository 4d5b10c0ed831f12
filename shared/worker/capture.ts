import type { AgentSettings } from "../../schemas/agent.js";
import type { Capture, CheckpointLimits } from "../../schemas/checkpoint.js";
import { CaptureMessage } from "../../schemas/frames.js";
import type { Lease } from "../../schemas/internal.js";
import { MiB } from "../../schemas/limits.js";
import { finish, receive } from "../channel/messages.js";
import { originOf } from "../checkpoint/manifest.js";
import { PackWriter } from "../checkpoint/pack-writer.js";
import { TurnFailure } from "../errors.js";
import type { Store } from "../store/store.js";
import type { Computer } from "./computer.js";

/** Room for an entry's line in its listing and in an index, with the longest name. */
const BYTES_PER_ENTRY = 512;
/** Counted for every block, so that a flood of tiny ones ends too. */
const MIN_BLOCK_COST = 4096;

export function checkpointLimits({ limits }: AgentSettings): CheckpointLimits {
  return {
    workspace_bytes: limits.workspace_mb * MiB,
    home_bytes: limits.home_mb * MiB,
    // The harness's own files need the other half of /runtime.
    conversation_bytes: Math.floor((limits.runtime_mb * MiB) / 2),
    entries: limits.files,
  };
}

/** Has the computer capture itself, and stores what it sends. Resolves once all of that is durable. */
export async function captureComputer(
  computer: Computer,
  store: Store,
  lease: Lease,
  stopped: boolean,
): Promise<{ capture: Capture; killed: string[] }> {
  const { agent, agent_id, as_script } = lease.plan;
  const limits = checkpointLimits(agent);
  const origin = originOf(lease.session_id, lease.epoch);
  const stream = computer.ask({ op: "capture", stopped, origin, exclude: agent.exclude, limits });
  const packs = new PackWriter(store);
  let allowance =
    1.02 * (limits.workspace_bytes + limits.home_bytes + limits.conversation_bytes) + limits.entries * BYTES_PER_ENTRY;

  let message = await receive(stream, CaptureMessage, 2 * MiB);
  for (; message.kind === "block"; message = await receive(stream, CaptureMessage, 2 * MiB)) {
    allowance -= Math.max(MIN_BLOCK_COST, message.stored.length + message.description.length);
    if (allowance < 0)
      throw new TurnFailure("checkpoint_too_large", "The computer sent more than its limits can hold.");
    await packs.add(message);
  }
  finish(stream);

  const mustHaveSpoken = !stopped && !as_script && agent.harness !== "shell";
  const spoken = mustHaveSpoken ? message.conversation : null;
  const earlier = lease.recovery_point?.conversations ?? [];
  const own = lease.plan.new_conversation
    ? undefined
    : earlier.find((conversation) => conversation.agent_id === agent_id);
  if (mustHaveSpoken && (!spoken || (own && own.native_id !== spoken.record.native_id))) {
    throw new TurnFailure(
      "native_state_missing",
      "The checkpoint does not hold this turn's conversation, so the turn was not kept.",
    );
  }
  return {
    killed: message.killed,
    capture: {
      checkpoint: message.checkpoint,
      base: lease.checkpoint?.id ?? null,
      new_packs: await packs.finish(),
      conversations: spoken
        ? [...earlier.filter((other) => other.agent_id !== agent_id), { ...spoken.record, agent_id }]
        : earlier,
      spoke: spoken && { agent_id, marks: spoken.marks },
      limits,
      skipped: message.skipped,
    },
  };
}
