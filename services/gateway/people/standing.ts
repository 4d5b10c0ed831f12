/** Streams and sockets outlast the check that let them in, so they are checked again while they last. */
import { RefusedError } from "../../../shared/base/errors.js";
import type { Gateway } from "../context.js";
import { HttpError } from "../http-errors.js";
import { type Caller, covers, hasClaims } from "./caller.js";
import { readAccess } from "./shares.js";

const RECHECK_SECONDS = 15;

/** An earlier caller as it stands now. Throws 401 or 403 if it has lost anything that it had. */
async function recheck({ authenticator, db }: Gateway, earlier: Caller): Promise<Caller> {
  const caller = { ...(await authenticator.renew(earlier)), needs: earlier.needs, shared: earlier.shared };
  if (!earlier.scopes.every((scope) => covers(caller.scopes, scope)))
    throw new RefusedError("forbidden", "Your roles have changed. Try again.");
  for (const sessionId of caller.shared) {
    const access = await readAccess(db, caller, sessionId);
    if (access !== "write" && access !== caller.needs)
      throw new RefusedError("forbidden", `Session ${sessionId} is no longer shared with you.`);
  }
  return caller;
}

/** Calls `cut` once the caller would be refused. An outage cuts nobody off. Returns what ends the watch. */
export function whileAllowed(gateway: Gateway, caller: Caller, cut: (reason: string) => void): () => void {
  if (!hasClaims(caller)) return () => {};
  const everyMs = Math.min(RECHECK_SECONDS, gateway.settings.gateway.heartbeat_seconds) * 1000;
  let isOver = false;
  const check = async (): Promise<void> => {
    try {
      await recheck(gateway, caller);
    } catch (error) {
      const isRefused = error instanceof RefusedError || (error instanceof HttpError && error.statusCode < 500);
      if (isRefused && !isOver) return cut(error.message);
    }
    if (!isOver) timer.refresh();
  };
  const timer = setTimeout(check, everyMs).unref();
  return () => {
    isOver = true;
    clearTimeout(timer);
  };
}
