/** How a command finds the deployment that it is about. */
import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import type { Settings } from "../schemas/settings/index.js";

export const DEFAULT_DATA = ".turnkeep";

/** What `turnkeep up` writes into its data folder while it runs. */
export interface ConnectionFile {
  readonly http: string;
  readonly nats: string;
  readonly natsToken: string | null;
  readonly postgres: string;
  readonly pid: number;
  readonly namespace: string;
  /** The configuration file that it was started with. */
  readonly config: string | null;
}

export interface OperatorFlags {
  readonly config?: string;
  readonly data?: string;
}

export function dataFolder(given: string | undefined): string {
  return resolve(given ?? (process.env.TURNKEEP_DATA || DEFAULT_DATA));
}

export function connectionFileIn(data: string): string {
  return join(data, "connection.json");
}

/** There while a restore is filling the folder. */
export function restoreMarkIn(data: string): string {
  return join(data, "restoring");
}

export function readConnection(data: string): ConnectionFile | undefined {
  const file = connectionFileIn(data);
  return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;
}

/** Under `up`, every service is in one process, so they all see the same folder. */
export function withPrivateStore(settings: Settings, data: string): Settings {
  const store = settings.store ?? { type: "folder", path: join(data, "store"), shared: true };
  return { ...settings, store: store.type === "folder" ? { ...store, shared: true } : store };
}

export function withOperatorFlags(command: Command): Command {
  return command
    .option("--config <file>", "the deployment's configuration file")
    .option("--data <dir>", `the data folder of a running "turnkeep up" (default: ${DEFAULT_DATA})`);
}
