import { z } from "zod";
import { HarnessName, ProviderName } from "./ids.js";

const positiveInteger = z.number().int().positive();

/** What one computer may use. Workspace, home and /tmp are held in memory, and count towards `memory_mb`. */
export const ComputerLimits = z.strictObject({
  cpus: z.number().positive().default(2),
  memory_mb: positiveInteger.default(4096),
  pids: positiveInteger.default(1024),
  workspace_mb: positiveInteger.default(2048),
  home_mb: positiveInteger.default(1024),
  runtime_mb: positiveInteger.default(512),
  tmp_mb: positiveInteger.default(1024),
  files: positiveInteger.default(500_000),
});
export type ComputerLimits = z.infer<typeof ComputerLimits>;

/** An agent, the same in the configuration file and in a stored agent. It never holds a secret. */
export const AgentSettings = z.strictObject({
  harness: HarnessName,
  name: z.string().max(256).optional(),
  description: z.string().max(4096).optional(),
  /** Defaults to `queue.timeout_seconds`. */
  timeout_seconds: z.number().positive().optional(),
  /** Defaults to `queue.max_attempts`. */
  max_attempts: positiveInteger.max(10).optional(),
  /** Defaults to the deployment's `provider`. */
  provider: ProviderName.optional(),
  image: z.string().min(1).optional(),
  network: z.enum(["none", "isolated"]).default("none"),
  limits: ComputerLimits.prefault({}),
  model: z.string().min(1).optional(),
  /** Paths in the workspace that checkpoints leave out, in .gitignore's syntax. */
  exclude: z.array(z.string().max(1024)).max(256).default([]),
  keep_stopped_work: z.boolean().default(false),
});
export type AgentSettings = z.infer<typeof AgentSettings>;
export type AgentSettingsInput = z.input<typeof AgentSettings>;
