/** Where a backup is taken from and restored to: a data folder of `up`, or what a configuration file names. */

import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Settings } from "../../schemas/settings/index.js";
import { SetupError } from "../../shared/base/errors.js";
import type { OnStop } from "../../shared/service/service.js";
import { loadSettings } from "../config.js";
import { dataFolder, type OperatorFlags, readConnection, restoreMarkIn, withPrivateStore } from "../operator.js";
import { loadOperatorSettings } from "../operator-settings.js";
import { ensurePrograms } from "../private/install.js";
import { lockFolder } from "../private/lock.js";
import { startPrivatePostgres } from "../private/postgres.js";

/** If no `up` runs on the folder, its Postgres is started for the time being. */
export async function openSource(flags: OperatorFlags, onStop: OnStop): Promise<Settings> {
  const configured = loadSettings(flags.config);
  if (configured.postgres.url && flags.data === undefined) return configured;
  const data = dataFolder(flags.data);
  if (!existsSync(join(data, "postgres", "data"))) return loadOperatorSettings(flags);
  try {
    onStop(lockFolder(data));
  } catch (error) {
    if (readConnection(data)) return loadOperatorSettings(flags);
    throw error instanceof SetupError ? new SetupError(`Turnkeep is starting on ${data}. Try again soon.`) : error;
  }
  if (existsSync(restoreMarkIn(data))) throw new SetupError(`A restore into ${data} did not finish.`);
  return withOwnPostgres(configured, data, onStop);
}

export interface Target {
  readonly settings: Settings;
  /** Undefined for a deployment. */
  readonly data?: string;
  /** Until this is called, `up` refuses the folder. */
  finish(): void;
}

export async function openTarget(flags: OperatorFlags, onStop: OnStop): Promise<Target> {
  const configured = loadSettings(flags.config);
  if (configured.postgres.url && flags.data === undefined) return { settings: configured, finish: () => {} };
  const data = dataFolder(flags.data);
  const mark = restoreMarkIn(data);
  const contents = (): string[] => readdirSync(data).filter((name) => !["up.lock", "lost+found"].includes(name));
  mkdirSync(data, { recursive: true, mode: 0o700 });
  if (contents().length > 0) {
    const remedy = existsSync(mark) ? "An earlier restore did not finish: remove it" : "Give a new folder with --data";
    throw new SetupError(`${data} is not empty. ${remedy}.`);
  }
  onStop(lockFolder(data));
  writeFileSync(mark, "", { flush: true });
  const settings = configured.postgres.url
    ? withPrivateStore(configured, data)
    : await withOwnPostgres(configured, data, onStop);
  return { settings, data, finish: () => rmSync(mark) };
}

async function withOwnPostgres(settings: Settings, data: string, onStop: OnStop): Promise<Settings> {
  await ensurePrograms(["postgres"]);
  const { url, stop } = await startPrivatePostgres(join(data, "postgres"));
  onStop(stop);
  return { ...withPrivateStore(settings, data), postgres: { ...settings.postgres, url } };
}
