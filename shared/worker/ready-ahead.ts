/** Makes a warm computer with no turn. Nothing runs in it that could change the session, so it needs no lease. */

import { Prepared } from "../../schemas/frames.js";
import { type ComputerOrdered, READY_AHEAD_MS, type Readiness } from "../../schemas/ready-ahead.js";
import { abortable } from "../base/async.js";
import { describeError } from "../base/errors.js";
import { finish, receive } from "../channel/messages.js";
import { readFromStore } from "../checkpoint/pack-source.js";
import type { EgressProxy } from "../proxy/proxy.js";
import type { Log } from "../service/service.js";
import type { Store } from "../store/store.js";
import { startCold } from "./cold-start.js";
import type { Computer } from "./computer.js";
import { type ComputerPool, tagOf } from "./computer-pool.js";
import type { Slots } from "./slots.js";

export interface ReadyAheadParts {
  readonly pool: ComputerPool;
  readonly store: Store;
  readonly proxy: EgressProxy;
  readonly slots: Slots;
  readonly log: Log;
  readonly stopping: AbortSignal;
}

export function readyAhead(parts: ReadyAheadParts, order: ComputerOrdered): Promise<Readiness> {
  return parts.pool.aheadOfTurns(order.session_id, async () => {
    if (parts.pool.isInUse(order.session_id)) return { ready: false, reason: "A run is using the session." };
    const slot = parts.slots.take();
    if (!slot) return { ready: false, reason: "The worker is busy with turns." };
    const limit = new AbortController();
    const late = setTimeout(() => limit.abort(new Error("It took too long.")), READY_AHEAD_MS);
    try {
      return await warmUp(parts, order, AbortSignal.any([parts.stopping, limit.signal]));
    } finally {
      clearTimeout(late);
      slot.close();
    }
  });
}

async function warmUp(
  { pool, store, proxy, log }: ReadyAheadParts,
  order: ComputerOrdered,
  signal: AbortSignal,
): Promise<Readiness> {
  const { session_id, agent_id, agent, run_id, checkpoint, generation } = order;
  const tag = tagOf({ run: run_id, checkpoint: checkpoint?.id ?? null }, agent);
  const warm = pool.takeWarm(session_id, tag, 0);
  let computer: Computer | undefined = warm?.computer;
  try {
    await abortable(warm?.awake ?? Promise.resolve(), signal);
    if (!computer) {
      if (generation === undefined) return { ready: false, reason: "The session has no warm computer." };
      computer = await startCold({
        pool,
        log,
        spec: { session_id, generation, agent },
        // The turn checks its own conversation, as on any warm computer.
        request: { restore: checkpoint, agent_id, harness: agent.harness, conversation: null },
        read: readFromStore(store),
        signal,
        hold: (held) => {
          computer = held;
        },
      });
      pool.spares.expect({ agent, base: null, store });
    }
    await abortable(startHarness(computer, proxy, order), signal);
    if (!pool.keepWarm(session_id, computer, tag)) throw new Error("The worker keeps no warm computers.");
    return { ready: true };
  } catch (error) {
    if (computer) await pool.destroy(computer);
    return { ready: false, reason: describeError(error) };
  }
}

/** If it does not start, or the image is too old to know how, the turn starts its own. */
async function startHarness(computer: Computer, proxy: EgressProxy, order: ComputerOrdered): Promise<void> {
  const { agent_id, agent, conversation, questions } = order;
  if (!conversation) return;
  const network = proxy.expectedNetwork(agent);
  const stream = computer.ask({ op: "start_harness", agent_id, agent, conversation, questions, network });
  await receive(stream, Prepared, 1024).catch(() => {});
  finish(stream);
}
