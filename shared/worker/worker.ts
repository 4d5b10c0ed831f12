/** A sandbox worker, for any provider. It has no database: all that it knows of a turn is in the lease. */

import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import type { HeartbeatReply } from "../../schemas/internal.js";
import type { Settings } from "../../schemas/settings/index.js";
import { subjects } from "../../schemas/subjects.js";
import { repeat, retry } from "../base/async.js";
import { SetupError } from "../base/errors.js";
import { UnansweredError } from "../bus/bus.js";
import { connectBus } from "../bus/nats-bus.js";
import { EgressProxy } from "../proxy/proxy.js";
import { createLog, type Running, reportTo, startService } from "../service/service.js";
import { checkStore } from "../store/identity.js";
import { openStore } from "../store/open-store.js";
import { ComputerPool } from "./computer-pool.js";
import { Health } from "./health.js";
import { Intake } from "./intake.js";
import type { Owner, Provider } from "./provider.js";
import { readyAhead } from "./ready-ahead.js";
import { Slots } from "./slots.js";

const SCHEDULER_WAIT_MS = 60_000;

export function startWorker(
  settings: Settings,
  name: string,
  connect: (owner: Owner) => Promise<Provider>,
): Promise<Running> {
  return startService(async (onStop) => {
    const worker_id = `${name}-${hostname()
      .replace(/[^\w-]/g, "-")
      .slice(0, 20)}-${randomBytes(4).toString("hex")}`;
    const log = createLog(settings, `sandbox-${name}`).child({ worker_id });
    const report = reportTo(log);
    const { max_concurrency, max_paused_turns } = settings.worker;
    const slots = new Slots(max_concurrency, max_paused_turns);
    const store = await openStore(settings);
    onStop(() => store.close());
    const bus = await connectBus(settings, log);
    onStop(() => bus.close());
    const proxy = await EgressProxy.start(settings, log);
    onStop(() => proxy.close());

    const beat = (leaving: boolean, warm = 0, problem?: string): Promise<HeartbeatReply> => {
      const load = { running: slots.running, warm, max_concurrency, problem };
      return bus.call(
        subjects.heartbeat,
        {},
        { type: "worker.heartbeat", v: 1, worker_id, provider: name, load, leaving },
        2000,
      );
    };
    const { deployment_id } = await retry(() => beat(true), AbortSignal.timeout(SCHEDULER_WAIT_MS)).catch(() => {
      throw new SetupError(
        `No scheduler answers in the namespace "${settings.namespace}". Start one: turnkeep serve scheduler`,
      );
    });
    await checkStore(store, deployment_id);

    const owner = { namespace: settings.namespace, deployment_id, worker_id };
    const provider = await connect(owner);
    onStop(() => provider.close?.());
    const pool = new ComputerPool(provider, owner, settings.worker, log);
    const health = new Health(pool, store, worker_id, log);
    const liveWorkers = async (): Promise<string[]> => (await beat(false, pool.warmCount, health.problem)).live_workers;
    onStop(() => beat(true).catch(() => {}));
    onStop(() => pool.close());
    onStop(() => health.close());

    const ids = { worker: worker_id };
    const leaseMs = settings.queue.lease_seconds * 1000;
    const upkeep = [
      bus.serve(subjects.retire, ids, ({ session_id }) => pool.retire(session_id)),
      bus.serve(subjects.removeStrays, ids, async () => ({
        removed: await pool.removeStrays(liveWorkers),
        busy: false,
      })),
      repeat(leaseMs / 4, liveWorkers, report),
      repeat(
        leaseMs,
        () => pool.removeStrays(liveWorkers),
        (error) => {
          report(error);
          // So an idle worker also learns that its provider is gone.
          if (!(error instanceof UnansweredError)) void health.examine();
        },
      ),
    ];
    onStop(() => Promise.all(upkeep.map((loop) => loop.stop())));
    await pool.removeStrays(liveWorkers).catch(report);
    await retry(liveWorkers, AbortSignal.timeout(SCHEDULER_WAIT_MS));

    const stopping = new AbortController();
    const orders = bus.serve(subjects.computerOrdered, ids, (order) =>
      readyAhead({ pool, store, proxy, slots, log, stopping: stopping.signal }, order),
    );
    onStop(() => {
      stopping.abort(new Error("The worker is being stopped."));
      return orders.stop();
    });

    const intake = new Intake(
      { settings: settings.worker, bus, store, pool, proxy, health, log },
      slots,
      name,
      worker_id,
    );
    onStop(() => intake.drain(settings.worker.drain_seconds * 1000));
    return { checkReady: () => (health.problem ? Promise.reject(new Error(health.problem)) : bus.flush()) };
  });
}
