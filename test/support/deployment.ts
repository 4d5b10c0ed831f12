// A whole deployment in a namespace of its own: the real services, in this process or each in its own.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect } from "nats";
import pg from "pg";
import { afterAll, beforeAll } from "vitest";
import { services } from "../../cli/services.js";
import { Settings } from "../../schemas/settings/index.js";
import { packageRoot } from "../../shared/base/programs.js";
import { connectBus } from "../../shared/bus/nats-bus.js";
import { connectionConfig } from "../../shared/db/migrate.js";
import { createLog } from "../../shared/service/service.js";
import { httpUser } from "./http.js";
import { startModel } from "./model.js";

export const CLI = join(packageRoot, "dist/cli/main.js");
export const CORE_SERVICES = ["scheduler", "committer", "checkpointer", "gateway"];

export function merge(base, changes = {}) {
  const isMap = (value) => value?.constructor === Object;
  const isOtherKind = (old, value) => old.type && value.type && old.type !== value.type;
  const merged = { ...base };
  for (const [key, value] of Object.entries(changes))
    merged[key] = isMap(value) && isMap(base[key]) && !isOtherKind(base[key], value) ? merge(base[key], value) : value;
  return merged;
}

/**
 * `settings` are as in a configuration file. `start` names the services to start at once: by default the four core
 * ones and a worker for `provider`. With `apart`, each is a process of its own.
 */
export async function startDeployment({
  provider = "local",
  settings: changes = {},
  start: first = undefined,
  apart = false,
} = {}) {
  const folder = mkdtempSync(join(tmpdir(), "turnkeep-test-"));
  const model = await startModel();
  const written = merge(
    {
      ...JSON.parse(process.env.TURNKEEP_TEST_SERVERS),
      namespace: `t${randomBytes(5).toString("hex")}`,
      provider,
      store: { type: "folder", path: join(folder, "store"), shared: true },
      gateway: { port: 0 },
      // Spares have tests of their own. Here each would be one more computer to start, and seldom used.
      worker: { drain_seconds: 0, max_spare_computers: 0 },
      models: model.settings,
      log_level: process.env.TURNKEEP_TEST_LOG ?? "error",
    },
    changes,
  );
  const settings = Settings.parse(written);
  const running = [];

  /** Starts one more service, with these changes to its settings. A process also has `child`, `kill()` and `output()`. */
  const start = async (name, own = {}, options = {}) => {
    const config = merge(written, own);
    const service =
      (options.apart ?? apart)
        ? await serve(name, config, folder, options)
        : await services[name](Settings.parse(config));
    running.push(Object.assign(service, { name }));
    return service;
  };
  const [scheduler, ...others] = first ?? [...CORE_SERVICES, `sandbox-${provider}`];
  if (scheduler) await start(scheduler);
  await Promise.all(others.map((name) => start(name)));

  const pool = new pg.Pool({ ...connectionConfig(settings), max: 2 }).on("error", () => {});
  const bus = await connectBus(settings, createLog({ log_level: "silent" }, "test"));
  const url = running.find((service) => service.name === "gateway")?.url;
  return {
    ...httpUser(url),
    url,
    folder,
    written,
    settings,
    model,
    bus,
    start,
    service: (name) => running.findLast((service) => service.name === name),
    sql: async (text, values = []) => (await pool.query(text, values)).rows,
    /** A plain NATS connection, as an outside client has. The caller closes it. */
    nats: () => connect({ servers: settings.nats.url, token: settings.nats.token }),
    stop: async () => {
      const isWorker = (service) => service.name.startsWith("sandbox-");
      await Promise.all(running.filter(isWorker).map((service) => service.stop()));
      await Promise.all(running.map((service) => service.stop()));
      await Promise.all([pool.end(), bus.close(), deleteStreams(settings)]);
      model.stop();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** One deployment for the tests of the enclosing file or `describe`. The object is filled in before they run. */
export function useDeployment(options = {}) {
  const deployment = {};
  beforeAll(
    async () =>
      void Object.assign(deployment, await startDeployment(typeof options === "function" ? await options() : options)),
  );
  afterAll(() => deployment.stop?.());
  return deployment;
}

/** As if NATS had lost all that it held of this deployment. */
export async function deleteStreams({ nats, namespace }) {
  const connection = await connect({ servers: nats.url, token: nats.token }).catch(() => undefined);
  if (!connection) return;
  const { streams } = await connection.jetstreamManager();
  for await (const name of streams.names()) if (name.startsWith(`TURNKEEP_${namespace}_`)) await streams.delete(name);
  await connection.close();
}

async function serve(name, config, folder, { cli = CLI, node = process.execPath }) {
  const file = join(folder, `${name}-${randomBytes(4).toString("hex")}.json`);
  writeFileSync(file, JSON.stringify(config));
  const { PATH, DOCKER_HOST } = process.env;
  const child = spawn(node, [cli, "serve", name, "--config", file], {
    env: { PATH, DOCKER_HOST, AWS_EC2_METADATA_DISABLED: "true" },
  });
  const exit = once(child, "exit");
  let output = "";
  const ready = new Promise((resolve) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => {
        if (process.env.TURNKEEP_TEST_LOG) process.stderr.write(text);
        output = (output + text).slice(-1_000_000);
        const found = /is ready(?: at (\S+))?\n/.exec(text);
        if (found) resolve(found[1]);
      });
    }
  });
  const url = await Promise.race([
    ready,
    exit.then(() => Promise.reject(new Error(`${name} did not start: ${output}`))),
  ]);
  const end = (signal) => {
    child.kill(signal);
    child.kill("SIGCONT");
    return exit;
  };
  return { url, child, output: () => output, kill: () => end("SIGKILL"), stop: () => end("SIGTERM") };
}
