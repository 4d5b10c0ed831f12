import { z } from "zod";
import { AgentSettings } from "../agent.js";
import { Id, Namespace, ProviderName } from "../ids.js";
import { NatsSettings, PostgresSettings } from "./connections.js";
import { AttachmentSettings, GatewaySettings } from "./gateway.js";
import { ModelSettings } from "./models.js";
import { DockerSettings, LocalSettings } from "./providers.js";
import { QueueSettings, WorkerSettings } from "./queue.js";
import { StoreSettings } from "./store.js";

/** The configuration of a deployment. Each service reads the parts that it needs. */
export const Settings = z.strictObject({
  namespace: Namespace.default("default"),
  /** For agents that name none. `turnkeep up` chooses by itself where this is not set. */
  provider: ProviderName.optional(),
  agents: z.record(Id, AgentSettings).prefault({
    claude: { harness: "claude", name: "Claude Code", keep_stopped_work: true },
    codex: { harness: "codex", name: "Codex", keep_stopped_work: true },
    shell: { harness: "shell", name: "Shell", keep_stopped_work: true },
  }),
  postgres: PostgresSettings.prefault({}),
  nats: NatsSettings.prefault({}),
  store: StoreSettings.optional(),
  gateway: GatewaySettings.prefault({}),
  attachments: AttachmentSettings.prefault({}),
  queue: QueueSettings.prefault({}),
  worker: WorkerSettings.prefault({}),
  models: ModelSettings.prefault({}),
  docker: DockerSettings.prefault({}),
  local: LocalSettings.prefault({}),
  log_level: z.enum(["silent", "error", "warn", "info", "debug"]).default("info"),
});
export type Settings = z.infer<typeof Settings>;
export type SettingsInput = z.input<typeof Settings>;
