/** What a client sends on a WebSocket. A start or a continue also has the fields of its form. */
import { z } from "zod";
import { Id } from "../ids.js";
import { OptionalId } from "./common.js";

export const SocketAction = z.looseObject({
  action: z.string().max(64),
  /** Comes back on the action's own answer: `queued` or `error`. */
  request_id: z.string().max(256).optional(),
  agent_id: OptionalId,
  team_id: OptionalId,
  workflow_id: OptionalId,
});
export type SocketAction = z.infer<typeof SocketAction>;

export const Authenticate = z.object({ token: z.string().max(16 * 1024) });

export const StartOptions = z.looseObject({
  idempotency_key: z.string().min(1).max(512).optional(),
  traceparent: z.string().optional(),
});

export const NamedRun = z.object({ run_id: Id, session_id: OptionalId, user_id: OptionalId });
