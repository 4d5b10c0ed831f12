/** The safety net. It ends what has run out of time, and repeats from the rows whatever NATS has lost. */

import { describeError } from "../../shared/base/errors.js";
import type { ClockStep } from "../../shared/db/clock-watch.js";
import type { SchedulerParts } from "./parts.js";

const EXPIRY_BATCH = 64;
const REDRIVE_BATCH = 256;

export async function sweepOnce(parts: SchedulerParts): Promise<void> {
  const { tables, handOver, log } = parts;
  await tables.clock.look((step) => retimeTurns(parts, step));
  const published = handOver.takePublished();
  if (published.length > 0) await tables.clearOutbox(published);
  if ((await tables.isAnythingDue?.()) === false) return;
  for (const { session_id, run_id, has_worker, lease_expired_at } of await tables.overdue(EXPIRY_BATCH)) {
    try {
      const { locked } = await tables.transact({ session_id, run_id }, async (session) =>
        session.apply(
          { type: "expire", run_id, lease_expired: session.leaseExpired, lease_expired_at, has_worker },
          run_id,
        ),
      );
      handOver.afterCommit(locked);
    } catch (error) {
      log.warn({ session_id, run_id, reason: describeError(error) }, "could not expire a turn");
    }
  }
  for (const stalled of await tables.takeStalled(REDRIVE_BATCH)) handOver.pass(stalled, stalled.now);
  for (const event of await tables.takeUnpublished(REDRIVE_BATCH)) handOver.publish(event);
}

async function retimeTurns(parts: SchedulerParts, step: () => ClockStep): Promise<void> {
  parts.log.warn({ step_ms: step().step_ms }, "the database's clock has stepped back");
  const turns = await parts.tables.shortenWaits();
  for (let at = 0; at < turns.length; at += EXPIRY_BATCH) {
    const retiming = turns.slice(at, at + EXPIRY_BATCH).map(async ({ session_id, run_id }) => {
      const { locked } = await parts.tables.transact({ session_id, run_id }, async (session) =>
        session.apply({ type: "retime", run_id, ...step() }, run_id),
      );
      parts.handOver.afterCommit(locked);
    });
    await Promise.all(retiming);
  }
}
