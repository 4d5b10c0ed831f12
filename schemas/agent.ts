import { z } from "zod";
import { ComputerSettings } from "./agent-computer.js";
import { WorkspaceSettings } from "./agent-workspace.js";
import { HarnessName } from "./ids.js";

/** An agent, the same in the configuration file and in a stored agent. It never holds a secret. */
export const AgentSettings = z.strictObject({
  harness: HarnessName,
  name: z.string().max(256).optional(),
  description: z.string().max(4096).optional(),
  /** Defaults to `queue.timeout_seconds`. */
  timeout_seconds: z.number().positive().optional(),
  /** Defaults to `queue.max_attempts`. */
  max_attempts: z.number().int().positive().max(10).optional(),
  model: z.string().min(1).optional(),
  ...ComputerSettings.shape,
  ...WorkspaceSettings.shape,
});
export type AgentSettings = z.infer<typeof AgentSettings>;
export type AgentSettingsInput = z.input<typeof AgentSettings>;
