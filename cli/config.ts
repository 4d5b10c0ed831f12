import { Settings } from "../schemas/settings/index.js";
import { readConfigFile } from "./config/file.js";

/** Reads the configuration file, if any. What it leaves out may come from the environment. */
export function loadSettings(file: string | undefined, env: NodeJS.ProcessEnv = process.env): Settings {
  const path = file ?? env.TURNKEEP_CONFIG;
  const settings = path ? readConfigFile(path, env) : Settings.parse({});
  settings.postgres.url ??= env.TURNKEEP_POSTGRES_URL || undefined;
  settings.nats.url ??= env.TURNKEEP_NATS_URL || undefined;
  settings.nats.token ??= env.TURNKEEP_NATS_TOKEN || undefined;
  settings.models.anthropic.api_key ??= env.ANTHROPIC_API_KEY || undefined;
  settings.models.openai.api_key ??= env.OPENAI_API_KEY || undefined;
  return settings;
}

/** Whether any real model can be reached. */
export function hasModelRoute({ models }: Settings): boolean {
  return Boolean(models.anthropic.api_key || models.openai.api_key);
}
