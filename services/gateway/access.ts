/** Who is calling, and what they may reach. Every route states its scope in `config.access`, or the gateway does not start. */
import type { FastifyRequest } from "fastify";
import type { JsonObject } from "../../schemas/ids.js";
import { readSession, type SessionSummary } from "../../shared/db/reads.js";
import { RefusedError } from "../../shared/errors.js";
import { sessionNotFound } from "../../shared/session/decide-request.js";
import type { App, Gateway } from "./context.js";

/** `open` needs no credentials. A scope is AgentOS's `resource:action`. */
export type Access = "open" | "admin" | `${string}:${string}`;

export interface Caller {
  /** The token's subject, where there is one. */
  readonly user_id: string | undefined;
  /** Whether the caller may reach only what `user_id` owns. */
  readonly isIsolated: boolean;
  readonly claims: JsonObject;
  readonly scopes: readonly string[];
}

declare module "fastify" {
  interface FastifyContextConfig {
    access?: Access;
  }
  interface FastifyRequest {
    caller: Caller;
  }
}

export function guardRoutes(app: App, _gateway: Gateway): void {
  app.decorateRequest("caller");
  app.addHook("onRoute", ({ config, method, url }) => {
    if (!config?.access) throw new Error(`The route ${method} ${url} does not say who may use it.`);
  });
  app.addHook("onRequest", async (request) => {
    request.caller = { user_id: undefined, isIsolated: false, claims: {}, scopes: [] };
  });
}

/** The session, where the caller may reach it. Another user's is not found, just as one that does not exist. */
export async function ownSession({ db }: Gateway, { caller }: FastifyRequest, id: string): Promise<SessionSummary> {
  const session = await readSession(db, id);
  if (session && (!caller.isIsolated || session.user_id === caller.user_id)) return session;
  const { code, message } = sessionNotFound(id);
  throw new RefusedError(code, message);
}
