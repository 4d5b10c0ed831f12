import type { Duplex } from "node:stream";
import type { Conversation } from "../../schemas/checkpoint.js";
import type { TakeTurn } from "../../schemas/frames.js";
import type { Lease } from "../../schemas/internal.js";
import type { Attachment } from "../../schemas/requests.js";
import { send } from "../channel/messages.js";
import { describeError, TurnFailure } from "../errors.js";
import type { Store } from "../store/store.js";
import { readUpload } from "../store/uploads.js";

const PART_BYTES = 512 * 1024;

/** The conversation that the turn continues, if any. */
export function conversationOf({ plan, recovery_point }: Lease): Conversation | null {
  if (plan.new_conversation || plan.as_script || plan.agent.harness === "shell") return null;
  return recovery_point?.conversations.find(({ agent_id }) => agent_id === plan.agent_id) ?? null;
}

export function inlineBytes({ content = "" }: Attachment): Uint8Array {
  return typeof content === "string" ? Buffer.from(content, "base64") : content;
}

export function turnRequest(lease: Lease): TakeTurn {
  const { agent_id, agent, message, as_script, stdin, attachments, output_schema } = lease.plan;
  return {
    ...{ op: "turn", run_id: lease.run_id, agent_id, agent, message, as_script, output_schema },
    stdin_bytes: stdin?.size ?? 0,
    attachments: attachments.map((item) => ({
      name: item.name,
      mime_type: item.mime_type,
      size: item.stored?.size ?? inlineBytes(item).length,
    })),
    conversation: conversationOf(lease),
  };
}

/** Sends the attachments and the standard input. It stops quietly where the turn has ended without reading them. */
export async function sendTurnBytes(stream: Duplex, store: Store, { plan, session_id }: Lease): Promise<void> {
  const sources = plan.attachments.map((item) =>
    item.stored ? readUpload(store, session_id, item.stored) : [inlineBytes(item)],
  );
  if (plan.stdin) sources.push(readUpload(store, session_id, plan.stdin));
  try {
    for (const source of sources) {
      for await (const bytes of source) {
        for (let offset = 0; offset < bytes.length; offset += PART_BYTES) {
          if (stream.destroyed || stream.writableEnded) return;
          await send(stream, { kind: "bytes", bytes: bytes.subarray(offset, offset + PART_BYTES) });
        }
      }
    }
  } catch (cause) {
    if (!stream.destroyed)
      throw new TurnFailure("store_failed", `Could not read an upload: ${describeError(cause)}`, { cause });
  }
}
