import { z } from "zod";
import { ProviderName } from "./ids.js";

const positiveInteger = z.number().int().positive();

/** What one computer may use. Files that are held in memory count towards `memory_mb`. */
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

/** The settings of an agent that shape its computer. A warm computer serves only turns that agree on all of them. */
export const ComputerSettings = z.object({
  /** Defaults to the deployment's `provider`. */
  provider: ProviderName.optional(),
  image: z.string().min(1).optional(),
  network: z.enum(["none", "isolated"]).default("none"),
  /** On `disk`, the workspace does not count towards `limits.memory_mb`. */
  workspace_storage: z.enum(["memory", "disk"]).default("memory"),
  limits: ComputerLimits.prefault({}),
});
