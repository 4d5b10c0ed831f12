/** `turnkeep up`: the whole deployment in one process, over real NATS and Postgres. */

import { once } from "node:events";
import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join, resolve } from "node:path";
import type { Settings } from "../schemas/settings/index.js";
import { hasModelRoute, isConfigured } from "../schemas/settings/models.js";
import { describeError, SetupError } from "../shared/base/errors.js";
import { hasForge } from "../shared/forge/addresses.js";
import { type OnStop, startService } from "../shared/service/service.js";
import { applyFlags, type SharedFlags } from "./commands/flags.js";
import { describeRoutes, ignoredVariables } from "./config/shell.js";
import { loadSettings } from "./config.js";
import { say, stopRequested } from "./lifetime.js";
import { connectionFileIn, dataFolder, restoreMarkIn, withPrivateStore } from "./operator.js";
import { lackOfRoom, watchDisk } from "./private/disk.js";
import type { Program } from "./private/install.js";
import { lockFolder } from "./private/lock.js";
import { startPrivateServers } from "./private/servers.js";
import { firstAvailableProvider, isKnownProvider, type KnownProvider, loadProvider } from "./providers.js";
import { services } from "./services.js";

export interface UpFlags extends SharedFlags {
  readonly data?: string;
  readonly provider?: string;
}

/** On a laptop, Ctrl-C should not take half a minute. */
const DRAIN_SECONDS = 5;

export async function up(flags: UpFlags): Promise<void> {
  const stop = stopRequested();
  const data = dataFolder(flags.data);
  const config = flags.config ?? process.env.TURNKEEP_CONFIG;
  const settings = withPrivateStore(applyFlags(loadSettings(config), flags), data);
  const running = await startService(async (onStop) => {
    mkdirSync(data, { recursive: true, mode: 0o700 });
    onStop(lockFolder(data));
    if (existsSync(restoreMarkIn(data)))
      throw new SetupError(`A restore into ${data} did not finish. Remove the folder, and restore again.`);
    const folders = settings.store?.type === "folder" ? [data, resolve(settings.store.path)] : [data];
    for (const folder of folders.filter((path) => path !== join(data, "store"))) onStop(watchDisk(folder).stop);
    const connectionFile = connectionFileIn(data);
    rmSync(connectionFile, { force: true });
    await checkPortIsFree(settings);

    const providers = await chooseProviders(settings, flags.provider);
    chooseModel(settings);
    const descriptors = await Promise.all(providers.map(loadProvider));
    const programs = descriptors.flatMap((provider) => provider.programs ?? []) as Program[];
    const losses = await startPrivateServers(settings, data, programs, onStop, say);
    for (const provider of descriptors) {
      // The one step that takes minutes, so Ctrl-C does not wait for it.
      const isStopped = await Promise.race([provider.prepare?.(settings, say), stop.then(() => true)]);
      if (isStopped) throw new SetupError("Stopped before start-up had finished.");
    }
    if (!config) settings.worker.drain_seconds = DRAIN_SECONDS;

    const http = await startServices(settings, providers, onStop);
    const { nats, postgres } = settings;
    const connection = {
      http,
      nats: nats.url,
      natsToken: nats.token ?? null,
      postgres: postgres.url,
      pid: process.pid,
      namespace: settings.namespace,
      config: config ? resolve(config) : null,
    };
    writeFileSync(`${connectionFile}.new`, `${JSON.stringify(connection, null, 2)}\n`, { mode: 0o600 });
    renameSync(`${connectionFile}.new`, connectionFile);
    onStop(() => rmSync(connectionFile, { force: true }));
    say(greeting(settings, http));
    return { losses };
  }).catch((error: unknown) => {
    const full = existsSync(data) && lackOfRoom(data);
    throw full ? new SetupError(`${describeError(error)}\n${full} Make room on it, and start again.`) : error;
  });
  try {
    await Promise.race([stop, ...running.losses]);
  } finally {
    say("Stopping…");
    await running.stop();
  }
}

/** Asked first, so that a taken port is not found only after minutes of set-up. */
async function checkPortIsFree({ gateway: { host, port } }: Settings): Promise<void> {
  const probe = createServer();
  await once(probe.listen(port, host), "listening").catch((error: unknown) => {
    throw new SetupError(
      `Cannot listen on port ${port}: ${describeError(error)}. Stop what uses it, or choose another with --port.`,
    );
  });
  await once(probe.close(), "close");
}

/** The default provider first, then any other that an agent names. */
async function chooseProviders(settings: Settings, asked: string | undefined): Promise<KnownProvider[]> {
  settings.provider = asked ?? settings.provider;
  if (settings.provider) {
    say(`Provider: ${settings.provider}`);
  } else {
    const available = await firstAvailableProvider(settings);
    settings.provider = available;
    say(`Provider: ${available} (${(await loadProvider(available)).whyChosen})`);
  }
  const named = Object.values(settings.agents).flatMap((agent) => agent.provider ?? []);
  return [...new Set([settings.provider, ...named])].filter(isKnownProvider);
}

function chooseModel(settings: Settings): void {
  if (settings.models.scripted) {
    say("Model: scripted, as asked. No real model is called.");
  } else if (hasModelRoute(settings)) {
    for (const line of describeRoutes(settings, process.env)) say(line);
  } else {
    settings.models.scripted = true;
    say("Model: scripted, because no key is set. Set ANTHROPIC_API_KEY or OPENAI_API_KEY for a real one.");
    for (const line of ignoredVariables(settings, process.env)) say(line);
  }
}

/** Returns the gateway's address. Workers stop first, while the services that end their turns still run. */
export async function startServices(settings: Settings, providers: KnownProvider[], onStop: OnStop): Promise<string> {
  say("Starting the services…");
  for (const start of [services.scheduler, services.committer, services.checkpointer, services.notifier])
    onStop((await start(settings)).stop);
  if (hasForge(settings)) onStop((await services.forge(settings)).stop);
  const gateway = await services.gateway(settings);
  onStop(gateway.stop);
  for (const name of providers) onStop((await services[`sandbox-${name}`](settings)).stop);
  return gateway.url;
}

function greeting({ agents, models }: Settings, http: string): string {
  const lacksOnlyClaude = !models.scripted && !isConfigured(models.anthropic);
  const usable = Object.entries(agents).filter(([, { harness }]) => !(lacksOnlyClaude && harness === "claude"));
  const [id = "claude", agent] = usable[0] ?? [];
  const script = "echo hello > hello.txt; ls";
  const message =
    agent?.harness === "shell" ? script : models.scripted ? `$ ${script}` : "Write hello.txt, then list the folder.";
  const request = `curl ${http}/agents/${encodeURIComponent(id)}/runs -d stream=false -d session_id=demo --data-urlencode 'message=${message}'`;
  return `\nTurnkeep is ready at ${http}. Try:\n\n  ${request}\n`;
}
