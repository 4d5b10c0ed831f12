import type { Settings } from "../schemas/settings/index.js";
import type { Running } from "../shared/service/service.js";
import { type KnownProvider, loadProvider, providerNames } from "./providers.js";

type Start = (settings: Settings) => Promise<Running & { url?: string }>;

/** Each is loaded only when it is started, so that a process holds the code of its own service alone. */
const starters = {
  scheduler: async (settings) => (await import("../services/scheduler/index.js")).startScheduler(settings),
  committer: async (settings) => (await import("../services/committer/index.js")).startCommitter(settings),
  checkpointer: async (settings) => (await import("../services/checkpointer/index.js")).startCheckpointer(settings),
  notifier: async (settings) => (await import("../services/notifier/index.js")).startNotifier(settings),
  forge: async (settings) => (await import("../services/forge/index.js")).startForge(settings),
  gateway: async (settings) => (await import("../services/gateway/index.js")).startGateway(settings),
} as const satisfies Record<string, Start>;

const workers = providerNames.map((name): [string, Start] => [
  `sandbox-${name}`,
  async (settings) => (await loadProvider(name)).startWorker(settings),
]);

function observed(name: string, start: Start): Start {
  return async (settings) => (await import("../shared/telemetry/observed.js")).observed(name, start)(settings);
}

export const services = Object.fromEntries(
  [...Object.entries<Start>(starters), ...workers].map(([name, start]) => [name, observed(name, start)]),
) as typeof starters & Record<`sandbox-${KnownProvider}`, Start>;

export type ServiceName = keyof typeof services;
