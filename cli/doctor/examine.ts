/** Checks each thing that a deployment depends on. It changes nothing, apart from one probe in the store. */

import { randomUUID } from "node:crypto";
import type pg from "pg";
import type { Settings } from "../../schemas/settings/index.js";
import { hasModelRoute } from "../../schemas/settings/models.js";
import { providerOf } from "../../services/scheduler/agents/resolver.js";
import { describeError } from "../../shared/base/errors.js";
import { checkJetStream } from "../../shared/bus/connection.js";
import { connectClient } from "../../shared/db/connection.js";
import { missingMigrations } from "../../shared/db/migrate.js";
import { readDeployment, readLiveWorkers } from "../../shared/db/reads.js";
import { noWorker } from "../../shared/session/decide-attempt.js";
import { checkStore } from "../../shared/store/identity.js";
import { openStore } from "../../shared/store/open-store.js";
import { describeRoutes } from "../config/shell.js";
import { loadSettings } from "../config.js";
import { dataFolder, type OperatorFlags, readConnection } from "../operator.js";
import { loadOperatorSettings } from "../operator-settings.js";
import { findProgram, isInstalled } from "../private/install.js";
import { firstAvailableProvider, loadProvider, providerNames } from "../providers.js";
import { openClient } from "../user/connection.js";
import { attempt, type Finding, need } from "./finding.js";

export function examinedSettings(flags: OperatorFlags): Settings {
  return readConnection(dataFolder(flags.data)) ? loadOperatorSettings(flags) : loadSettings(flags.config);
}

export async function* examine(flags: OperatorFlags): AsyncGenerator<Finding> {
  const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
  yield await attempt("Node", () =>
    need(major > 20 || (major === 20 && minor >= 20), process.version, "Install Node 20.20 or later."),
  );
  yield await attempt(
    "git",
    () => need(findProgram("git"), "installed", 'Install git, for "run --dir" and "apply".'),
    "warn",
  );

  const running = readConnection(dataFolder(flags.data));
  let settings: Settings | undefined;
  yield await attempt("configuration", () => {
    settings = examinedSettings(flags);
    return `agents: ${Object.keys(settings.agents).join(", ")}`;
  });
  if (!settings) return;
  const routes = settings.models.scripted ? ["scripted"] : describeRoutes(settings, process.env);
  const hasModel = settings.models.scripted || hasModelRoute(settings);
  yield await attempt(
    "model",
    () =>
      need(hasModel, routes.join("\n"), "No key is set here. Set ANTHROPIC_API_KEY or OPENAI_API_KEY for the workers."),
    "warn",
  );
  yield* providers(settings);

  const { postgres, nats } = settings;
  const program = (name: "postgres" | "nats-server") => (): string =>
    need(isInstalled(name), "installed", 'It is missing. "turnkeep up" offers to install it.');
  yield await (nats.url
    ? attempt("NATS", () => checkJetStream(settings as Settings))
    : attempt("NATS", program("nats-server"), "warn"));
  if (postgres.url) yield* deployment(settings);
  else yield await attempt("Postgres", program("postgres"), "warn");
  const gateway = async (): Promise<string> => {
    const client = await openClient({ data: running && flags.data });
    return `${(await client.http.json<unknown[]>("/agents")).length} agents can be listed`;
  };
  yield await attempt("gateway", gateway, running ? "fail" : "warn");
}

/** A problem is a failure only for the providers that `up` would use. */
async function* providers(settings: Settings): AsyncGenerator<Finding> {
  const used = Object.values(settings.agents).map((agent) => agent.provider);
  used.push(settings.provider ?? (await firstAvailableProvider(settings).catch(() => "docker")));
  for (const name of providerNames) {
    const { check } = await loadProvider(name);
    if (check) yield await attempt(check.name, () => check.run(settings), used.includes(name) ? "fail" : "warn");
  }
}

async function* deployment(settings: Settings): AsyncGenerator<Finding> {
  let client: pg.Client;
  try {
    client = await connectClient(settings);
  } catch (error) {
    return yield { name: "Postgres", status: "fail", detail: describeError(error) };
  }
  const db = { query: async <Row>(sql: string): Promise<Row[]> => (await client.query(sql)).rows };
  const database = await attempt("Postgres", async () => {
    need(
      (await missingMigrations(client, settings)).length === 0,
      "",
      "It is not set up for this version. Run: turnkeep migrate",
    );
    const [row] = await db.query<{ version: string; syncs: boolean }>(
      "select current_setting('server_version') as version, current_setting('fsync') = 'on' and current_setting('synchronous_commit') <> 'off' as syncs",
    );
    return need(
      row?.syncs,
      `version ${row?.version}`,
      "It does not sync its commits, so accepted runs can be lost. Turn on fsync and synchronous_commit.",
    );
  });
  yield database;
  if (database.status === "ok") {
    yield await attempt("store", async () => {
      const store = await openStore(settings);
      const owner = await readDeployment(db);
      if (owner) await checkStore(store, owner.id);
      const key = `unfinished/probe-${randomUUID()}`;
      await store
        .put(key, Buffer.from("probe"))
        .catch((error: unknown) => need(false, "", `${describeError(error)}. Check its room and its permissions.`));
      await store.delete(key).finally(() => store.close());
      return `${store.description} can be written`;
    });
    yield await attempt("workers", async () => {
      const alive = (await readLiveWorkers(db)).map((worker) => worker.provider);
      // With no provider set, `up` has chosen one by itself.
      const unserved = Object.values(settings.agents)
        .map((agent) => providerOf({ ...settings, provider: settings.provider ?? alive[0] }, agent))
        .find((provider) => !alive.includes(provider));
      return need(
        !unserved,
        `${alive.length} alive: ${[...new Set(alive)].join(", ")}`,
        noWorker(unserved ?? "").message,
      );
    });
  }
  await client.end();
}
