import type { Duplex } from "node:stream";
import type { TakeTurn, TurnNetwork } from "../../schemas/frames.js";
import type { JsonObject } from "../../schemas/ids.js";
import type { Lease } from "../../schemas/internal.js";
import { PLAN_TOOL } from "../../schemas/questions.js";
import type { Attachment } from "../../schemas/requests.js";
import type { Steering } from "../../schemas/steering.js";
import { describeError, TurnFailure } from "../base/errors.js";
import { send } from "../channel/messages.js";
import { editsNotice } from "../session/edits.js";
import { noticeOf } from "../session/going-on.js";
import { steeringText } from "../session/steering.js";
import { conversationOf, harnessOf } from "../session/turn-plan.js";
import { MissingObjectError, type Store } from "../store/store.js";
import { inlineBytes, readUpload } from "../store/uploads.js";
import { schemaForVendor } from "./answer-schema.js";

const PART_BYTES = 512 * 1024;

/** A save point holds the prompt and its attachments already. */
function attachmentsOf({ plan, going_on }: Lease): Attachment[] {
  return going_on?.save_point ? [] : plan.attachments;
}

function messageOf({ plan, going_on, recovery_point }: Lease, callsSince: readonly string[]): string {
  const edits = harnessOf(plan) === "shell" ? undefined : recovery_point?.edits;
  const prompt = edits ? `${plan.message}\n\n${editsNotice(edits)}` : plan.message;
  if (!going_on || plan.git) return prompt;
  const notice = noticeOf(going_on, callsSince);
  return going_on.save_point ? notice : `${prompt}\n\n${notice}`;
}

/** The request's, or else the agent's. Only a model's turn has one. */
export function outputSchemaOf({ plan }: Lease): JsonObject | undefined {
  return plan.git || plan.as_script ? undefined : (plan.output_schema ?? plan.agent.output_schema);
}

export function turnRequest(
  lease: Lease,
  network: TurnNetwork,
  callsSince: readonly string[],
  steering: readonly Steering[],
): TakeTurn {
  const answer = lease.going_on?.answer;
  const { agent_id, agent, as_script, stdin } = lease.plan;
  const schema = outputSchemaOf(lease);
  return {
    op: "turn",
    run_id: lease.run_id,
    agent_id,
    agent,
    message: [messageOf(lease, callsSince), ...steering.map((each) => steeringText(each))].join("\n\n"),
    questions: lease.plan.questions,
    plan: lease.plan.plan_first,
    plan_approved: answer?.tool_name === PLAN_TOOL && answer.confirmed,
    earlier_model_calls: lease.going_on?.save_point?.model_calls,
    as_script,
    git: lease.plan.git,
    network,
    output_schema: schema ? schemaForVendor(schema) : null,
    stdin_bytes: stdin?.size ?? 0,
    attachments: attachmentsOf(lease).map((item) => ({
      name: item.name,
      mime_type: item.mime_type,
      size: item.stored?.size ?? inlineBytes(item).length,
    })),
    conversation: conversationOf(lease),
  };
}

/** Sends the attachments and the standard input. It stops quietly where the turn has ended without reading them. */
export async function sendTurnBytes(stream: Duplex, store: Pick<Store, "get">, lease: Lease): Promise<void> {
  const { plan, session_id } = lease;
  const sources = attachmentsOf(lease).map((item) =>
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
    if (stream.destroyed) return;
    const advice = cause instanceof MissingObjectError ? " Uploads are kept for a day. Send the files again." : "";
    throw new TurnFailure("store_failed", `Could not read an upload: ${describeError(cause)}${advice}`, { cause });
  }
}
