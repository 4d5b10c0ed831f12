import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { z } from "zod";
import { Settings } from "../schemas/settings/index.js";
import { describeError, SetupError } from "../shared/errors.js";

/** Reads the configuration file, if any. What it leaves out may come from the environment. */
export function loadSettings(file: string | undefined, env: NodeJS.ProcessEnv = process.env): Settings {
  const path = file ?? env.TURNKEEP_CONFIG;
  let written: unknown = {};
  try {
    if (path) written = parse(readFileSync(path, "utf8")) ?? {};
  } catch (error) {
    throw new SetupError(`Cannot read ${path}: ${describeError(error)}`);
  }
  const parsed = Settings.safeParse(written);
  if (!parsed.success) throw new SetupError(`${path} is not valid:\n${z.prettifyError(parsed.error)}`);
  const settings = parsed.data;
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
