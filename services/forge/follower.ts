/** Claims the threads that are due, and holds each claim for the length of one look. Any number may run. */

import { isForgeTrigger } from "../../schemas/settings/triggers.js";
import { InFlight, type Loop, repeat } from "../../shared/base/async.js";
import { describeError } from "../../shared/base/errors.js";
import { watchClock } from "../../shared/db/clock-watch.js";
import { ForgeError } from "../../shared/forge/api.js";
import { reportTo } from "../../shared/service/service.js";
import { type LookParts, lookAt } from "./look.js";
import { claimThreads, type Followed, forget, postpone, release, renewClaim, retimeThreads } from "./threads.js";

const CONCURRENCY = 8;
const POLL_MS = 200;
const FIRST_RETRY_MS = 1000;
const MAX_RETRY_MS = 300_000;
/** A thread that the forge has refused for this many looks in a row, about an hour, waits for a delivery. */
const MAX_REFUSALS = 20;

export function followThreads(parts: LookParts): Loop {
  const { settings, db, log } = parts;
  const triggers = Object.keys(settings.triggers).filter((name) => isForgeTrigger(settings.triggers[name]));
  const claimMs = settings.queue.lease_seconds * 1000;
  const looks = new InFlight();
  const running = new Set<AbortController>();
  const report = reportTo(log);

  const follow = async (thread: Followed, claimedAt: number): Promise<void> => {
    const look = new AbortController();
    running.add(look);
    const renewals = holdClaim(parts, thread, claimMs, claimedAt, look);
    try {
      const next = await lookAt(parts, thread, look.signal);
      await (next === "forget" ? forget(db, thread) : release(db, thread, next));
    } catch (error) {
      // A comment may be on its way, so the claim is left to run out.
      if (look.signal.aborted) return;
      await retryLater(parts, thread, error);
    } finally {
      running.delete(look);
      await renewals.stop();
    }
  };
  const claimDue = async (): Promise<void> => {
    if (triggers.length === 0 || looks.size >= CONCURRENCY) return;
    const claimedAt = performance.now();
    for (const thread of await claimThreads(db, triggers, CONCURRENCY - looks.size, claimMs))
      looks.add(follow(thread, claimedAt).catch(report));
  };

  const claiming = repeat(POLL_MS, claimDue, report);
  const clock = triggers.length > 0 ? watchClock(db, () => retimeThreads(db, claimMs), report) : undefined;
  return {
    stop: async () => {
      await Promise.all([claiming.stop(), clock?.stop()]);
      for (const look of running) look.abort(new Error("The service is stopping."));
      await looks.idle();
    },
  };
}

/** Ends the look well before its claim can have run out. */
function holdClaim(
  { db }: LookParts,
  thread: Followed,
  claimMs: number,
  claimedAt: number,
  look: AbortController,
): Loop {
  const abortAfter = (askedAt: number): NodeJS.Timeout =>
    setTimeout(() => look.abort(new Error("The claim is running out.")), askedAt + claimMs * 0.75 - performance.now());
  let deadline = abortAfter(claimedAt);
  const renew = async (): Promise<void> => {
    const askedAt = performance.now();
    await renewClaim(db, thread, claimMs);
    clearTimeout(deadline);
    deadline = abortAfter(askedAt);
  };
  const renewals = repeat(claimMs / 4, renew, () => {});
  return { stop: () => renewals.stop().finally(() => clearTimeout(deadline)) };
}

async function retryLater({ db, log }: LookParts, thread: Followed, error: unknown): Promise<void> {
  const { trigger, repository, kind, number, failures } = thread;
  const about = { trigger, repository, kind, number, reason: describeError(error) };
  const fromForge = error instanceof ForgeError ? error : undefined;
  if (fromForge && !fromForge.mayPass && failures >= MAX_REFUSALS) {
    log.error(about, "the forge keeps refusing a thread, which now waits for a delivery");
    return release(db, thread, { inMs: null });
  }
  log.warn(about, "could not follow a thread, and will try again");
  await postpone(db, thread, fromForge?.waitMs ?? Math.min(FIRST_RETRY_MS * 2 ** failures, MAX_RETRY_MS));
}
