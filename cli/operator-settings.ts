/** Apart from `operator.ts`, so that a developer's commands start without loading the settings' schemas. */
import type { Settings } from "../schemas/settings/index.js";
import { SetupError } from "../shared/base/errors.js";
import { loadSettings } from "./config.js";
import { dataFolder, type OperatorFlags, readConnection, withPrivateStore } from "./operator.js";

/** The settings of the configuration file if that names a database, else those of the `up` that runs on `data`. */
export function loadOperatorSettings(flags: OperatorFlags): Settings {
  const configured = loadSettings(flags.config);
  if (configured.postgres.url && flags.data === undefined) return configured;
  const data = dataFolder(flags.data);
  const connection = readConnection(data);
  if (!connection) {
    throw new SetupError(
      `Turnkeep is not running on ${data}. Start it, give its folder with --data, or give a --config that names postgres.url.`,
    );
  }
  const settings = flags.config === undefined && connection.config ? loadSettings(connection.config) : configured;
  return {
    ...withPrivateStore(settings, data),
    namespace: connection.namespace,
    postgres: { ...settings.postgres, url: connection.postgres },
    nats: { ...settings.nats, url: connection.nats, token: connection.natsToken ?? undefined },
  };
}
