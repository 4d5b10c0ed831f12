import { z } from "zod";
import { Namespace, ProviderName } from "../ids.js";
import { AgentCoreSettings } from "./agentcore.js";
import { CompanySettings } from "./company.js";
import { componentSettings } from "./components.js";
import { NatsSettings, PostgresSettings } from "./connections.js";
import { AttachmentSettings, GatewaySettings } from "./gateway.js";
import { InteractiveSettings } from "./interactive.js";
import { egressSettings } from "./models.js";
import { operationsSettings } from "./operations.js";
import { DockerSettings, KubernetesSettings, LocalSettings } from "./providers.js";
import { QueueSettings, WorkerSettings } from "./queue.js";
import { CredentialSettings } from "./sign-in.js";
import { storageSettings } from "./store.js";
import { Triggers } from "./triggers.js";

/** For each provider that has settings, under its name. */
export const providerSettings = {
  docker: DockerSettings.prefault({}),
  agentcore: AgentCoreSettings.prefault({}),
  kubernetes: KubernetesSettings.prefault({}),
  local: LocalSettings.prefault({}),
};

/** The configuration of a deployment. Each service reads the parts that it needs. */
export const Settings = z.strictObject({
  namespace: Namespace.default("default"),
  /** For agents that name none. `turnkeep up` chooses by itself where this is not set. */
  provider: ProviderName.optional(),
  ...componentSettings,
  company: CompanySettings.optional(),
  postgres: PostgresSettings.prefault({}),
  nats: NatsSettings.prefault({}),
  ...storageSettings,
  gateway: GatewaySettings.prefault({}),
  credentials: CredentialSettings.optional(),
  attachments: AttachmentSettings.prefault({}),
  queue: QueueSettings.prefault({}),
  interactive: InteractiveSettings.prefault({}),
  worker: WorkerSettings.prefault({}),
  ...egressSettings,
  triggers: Triggers,
  ...providerSettings,
  ...operationsSettings,
});
export type Settings = z.infer<typeof Settings>;
