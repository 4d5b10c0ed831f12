import { z } from "zod";
import { LocalSettings } from "./providers.js";

const RuntimeArn = z
  .string()
  .regex(
    /^arn:aws[a-z-]*:bedrock-agentcore:[a-z0-9-]+:\d{12}:runtime\/[\w-]+$/,
    "must be arn:aws:bedrock-agentcore:REGION:ACCOUNT:runtime/ID, as `turnkeep agentcore deploy` prints it",
  );

export const AgentCoreSettings = z
  .strictObject({
    runtime_arn: RuntimeArn.optional(),
    /** In place of AWS's own, for every AWS service that the provider and its commands call. */
    endpoint: z.url({ protocol: /^https?$/ }).optional(),
    /** Defaults to the AWS SDK's usual chain. */
    credentials: z.strictObject({ access_key_id: z.string().min(1), secret_access_key: z.string().min(1) }).optional(),
    /** The runtime's own two limits. `deploy` sets them from here, and workers retire computers before them. */
    idle_seconds: z.number().int().min(1).max(28_800).default(900),
    max_lifetime_seconds: z.number().int().min(1).max(28_800).default(28_800),
    /** How long one call streams output before the next takes over. */
    listen_seconds: z.number().min(0.1).max(600).default(20),
    /** How long calls may fail before the computer counts as lost. */
    patience_seconds: z.number().min(1).max(600).default(60),
    environment: LocalSettings.shape.environment,
  })
  .refine((settings) => settings.idle_seconds <= settings.max_lifetime_seconds, {
    path: ["idle_seconds"],
    message: "must not be above max_lifetime_seconds",
  });
export type AgentCoreSettings = z.infer<typeof AgentCoreSettings>;
