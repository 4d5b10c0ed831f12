// The real services, put together as their `start` functions do, on the ports in memory.
import { Settings } from "../../../schemas/settings/index.js";
import { attachVerifier } from "../../../services/checkpointer/verification.js";
import { attachCommitter, tellScheduler } from "../../../services/committer/handlers.js";
import { attachScheduler } from "../../../services/scheduler/handlers.js";
import { offer } from "../../../services/scheduler/offers.js";
import { sweepOnce } from "../../../services/scheduler/sweep.js";
import { repeat, sleep } from "../../../shared/base/async.js";
import { HandOver } from "../../../shared/bus/hand-over.js";
import { PackSource, readFromStore } from "../../../shared/checkpoint/pack-source.js";
import { ComputerPool } from "../../../shared/worker/computer-pool.js";
import { Intake } from "../../../shared/worker/intake.js";
import { Slots } from "../../../shared/worker/slots.js";
import { collect } from "./collection.js";
import { memoryProvider } from "./computers.js";
import { rethrowBug } from "./memory-bus.js";
import { committerTables, packIndex, schedulerTables } from "./memory-tables.js";
import { world } from "./world.js";

const SWEEP_MS = 1000;
const COLLECT_MS = 700;

export const settings = Settings.parse({
  provider: "simulated",
  agents: {
    once: {
      harness: "claude",
      timeout_seconds: 100,
      max_attempts: 1,
      on_interruption: "fail",
      keep_stopped_work: false,
    },
    patient: { harness: "claude", timeout_seconds: 100, keep_stopped_work: false },
    keeping: { harness: "claude", timeout_seconds: 100, max_attempts: 2 },
    thrice: {
      harness: "claude",
      timeout_seconds: 100,
      max_attempts: 3,
      on_interruption: "fail",
      keep_stopped_work: false,
    },
  },
  queue: { lease_seconds: 2, redrive_seconds: 1, retry_delay_seconds: 0.1, approval_timeout_seconds: 100 },
  worker: { max_concurrency: 2, paused_computer_seconds: 1 },
});

const note = (fields, text) => world.note(`LOG ${text ?? fields} ${fields.reason ?? ""}`);
const log = { debug: note, info: note, warn: note, error: note, isLevelEnabled: () => false, child: () => log };

const catalogue = {
  admit: async ({ agent_id }) => {
    const component = { type: "agent", id: agent_id, name: agent_id };
    return { component, provider: settings.provider, origin: null, step: null };
  },
  resolve: async ({ request: { agent_id, message } }) => {
    return { agent_id, agent: settings.agents[agent_id], message, version: null, route: null };
  },
};

/** As the real one does, it holds a model's answer back until the cut lets it pass. */
const proxy = {
  describeModel: () => ({ model: "simulated", model_provider: "Anthropic" }),
  openTurn: ({ atCut }) => ({
    network: { bedrock_region: null, upstreams: [], authority: null },
    accept: async (tunnel) => {
      tunnel.on("error", () => {}).resume();
      try {
        const beforeAnswer = await atCut();
        await world.sleep(world.pick([5, 100, 1200]));
        await beforeAnswer();
        tunnel.end("answer");
      } catch (error) {
        tunnel.destroy(rethrowBug(error));
      }
    },
    close: async () => {},
  }),
};

const stopping = (...loops) => ({ stop: () => Promise.all(loops.map((loop) => loop.stop())) });

/** Each starts one service in the current process, and returns how to stop it in good order. */
export const services = {
  scheduler: ({ bus, db }) => {
    const handOver = new HandOver(bus, log, (head) => offer(bus, head));
    const parts = { settings, bus, log, handOver, catalogue, tables: schedulerTables(db) };
    const sweeps = repeat(SWEEP_MS, () => sweepOnce(parts), rethrowBug);
    return stopping(...attachScheduler(parts, "simulated"), sweeps);
  },
  committer: ({ bus, db }) => {
    const handOver = new HandOver(bus, log, (head) => tellScheduler(bus, head));
    const tables = committerTables(db);
    const sweeps = repeat(SWEEP_MS, () => tables.clearOutbox(handOver.takePublished()), rethrowBug);
    return stopping(...attachCommitter({ tables, bus, handOver, log }, () => sleep(5)), sweeps);
  },
  checkpointer: ({ bus, db, store }) => {
    const verifier = attachVerifier({ index: packIndex(db), source: new PackSource(readFromStore(store)), bus, log });
    const collector = repeat(COLLECT_MS, () => collect(db, store), rethrowBug);
    return stopping(verifier, collector);
  },
  worker: ({ bus, store, history, computers }) => {
    const worker_id = world.current.name;
    const owner = { namespace: bus.namespace, deployment_id: "simulated", worker_id };
    const spares = world.pick([0, 0, 1]);
    const pool = new ComputerPool(memoryProvider(history, computers, spares > 0), owner, settings.worker, log);
    const slots = new Slots(settings.worker.max_concurrency, settings.worker.max_paused_turns);
    const health = { isWell: true, untilWell: async () => {}, examine: async () => undefined };
    const intake = new Intake(
      { settings: settings.worker, bus, store, pool, proxy, health, log },
      slots,
      settings.provider,
      worker_id,
    );
    return {
      isTidy: () => {
        const unaccounted = [...computers].filter(({ owner }) => owner.name === worker_id).length - pool.warmCount;
        return slots.running === 0 && unaccounted >= 0 && unaccounted <= spares;
      },
      stop: () => intake.drain(world.pick([0, 1000, 10_000])).then(() => pool.close()),
    };
  },
};
