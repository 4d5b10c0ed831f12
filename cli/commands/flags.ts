import { type Command, InvalidArgumentError, Option } from "commander";
import type { Settings } from "../../schemas/settings/index.js";

/** The flags that `up` and `serve` both take. They win over the configuration file. */
export interface SharedFlags {
  readonly config?: string;
  readonly port?: number;
  readonly model?: "scripted";
  readonly postgres?: string;
  readonly nats?: string;
}

export function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65535) return Number(text);
  throw new InvalidArgumentError("Give a number from 0 to 65535.");
}

export function withSharedFlags(command: Command): Command {
  return command
    .option("--config <file>", "the configuration file, YAML or JSON")
    .option("--port <port>", "the gateway's port (default: 7777)", parsePort)
    .addOption(new Option("--model <model>", "answer model calls from a script, with no key").choices(["scripted"]))
    .option("--postgres <url>", "the Postgres to use")
    .option("--nats <url>", "the NATS to use");
}

export function applyFlags(settings: Settings, flags: SharedFlags): Settings {
  return {
    ...settings,
    gateway: { ...settings.gateway, port: flags.port ?? settings.gateway.port },
    models: { ...settings.models, scripted: settings.models.scripted || flags.model === "scripted" },
    postgres: { ...settings.postgres, url: flags.postgres ?? settings.postgres.url },
    nats: { ...settings.nats, url: flags.nats ?? settings.nats.url },
  };
}
