/** The deployment that lives for one demo: what `up` runs, in a temporary folder, but with each worker a process. */
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Settings } from "../../schemas/settings/index.js";
import { SetupError } from "../../shared/base/errors.js";
import { packageRoot } from "../../shared/base/programs.js";
import { connect, type Turnkeep } from "../../shared/client/index.js";
import type { OnStop } from "../../shared/service/service.js";
import { applyShell } from "../config/shell.js";
import { say } from "../lifetime.js";
import type { Program } from "../private/install.js";
import { startPrivateServers } from "../private/servers.js";
import { firstAvailableProvider, type KnownProvider, loadProvider } from "../providers.js";
import { startServices } from "../up.js";

/** Shorter than the default, so that nobody has to watch a dead worker for long. */
export const LEASE_SECONDS = 4;

export interface WorkerProcess {
  readonly pid: number;
  /** Resolves once the process is gone. */
  end(signal: NodeJS.Signals): Promise<unknown>;
}

export interface Stage {
  readonly client: Turnkeep;
  /** Resolves once the worker takes turns. */
  startWorker(): Promise<WorkerProcess>;
}

export async function setStage(asked: KnownProvider | undefined, stop: AbortSignal, onStop: OnStop): Promise<Stage> {
  const folder = mkdtempSync(join(tmpdir(), "turnkeep-demo-"));
  onStop(() => rmSync(folder, { recursive: true, force: true }));
  const written = {
    store: { type: "folder", path: join(folder, "store"), shared: true },
    models: { scripted: true },
    queue: { lease_seconds: LEASE_SECONDS },
    worker: { drain_seconds: 0, max_spare_computers: 0 },
    log_level: "silent",
  };
  const token = randomBytes(24).toString("hex");
  const settings = Settings.parse({ ...written, gateway: { port: 0, security_key: token } });
  // For a company's proxy, which the image's build may need.
  applyShell(settings, process.env);
  const name = asked ?? (await quickestProvider(settings));
  settings.provider = name;
  const provider = await loadProvider(name);
  await startPrivateServers(settings, folder, (provider.programs ?? []) as Program[], onStop, say);
  await Promise.race([provider.prepare?.(settings, say), stop.aborted || once(stop, "abort")]);
  stop.throwIfAborted();

  const client = await connect({ http: await startServices(settings, [], onStop), token });
  onStop(() => client.close());
  const config = join(folder, "worker.json");
  const nats = { url: settings.nats.url, token: settings.nats.token };
  writeFileSync(config, JSON.stringify({ ...written, nats }), { mode: 0o600 });
  return {
    client,
    startWorker: () => {
      stop.throwIfAborted();
      return startWorker(name, config, onStop);
    },
  };
}

/** `local` needs no image, whose first build takes minutes. If it does not work here, the choice is that of `up`. */
async function quickestProvider(settings: Settings): Promise<KnownProvider> {
  try {
    await (await loadProvider("local")).check?.run(settings);
    return "local";
  } catch {
    return firstAvailableProvider(settings);
  }
}

async function startWorker(provider: KnownProvider, config: string, onStop: OnStop): Promise<WorkerProcess> {
  const command = [join(packageRoot, "dist/cli/main.js"), "serve", `sandbox-${provider}`, "--config", config];
  const child = spawn(process.execPath, command, { stdio: ["ignore", "pipe", "inherit"] });
  const exit = once(child, "exit");
  const end = (signal: NodeJS.Signals): Promise<unknown> => {
    child.kill(signal);
    return exit;
  };
  onStop(() => end("SIGTERM"));
  // It prints one line, which says that it is ready.
  const isReady = await Promise.race([once(child.stdout, "data").then(() => true), exit.then(() => false)]);
  if (!isReady) throw new SetupError("The worker did not start, for the reason above.");
  return { pid: child.pid as number, end };
}
