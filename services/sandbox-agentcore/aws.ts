import type { AgentCoreSettings } from "../../schemas/settings/agentcore.js";

export interface ClientOptions {
  readonly region?: string;
  readonly endpoint?: string;
  readonly credentials?: { accessKeyId: string; secretAccessKey: string };
}

/** What every AWS client is given. Whatever is left out, the SDK finds in its usual way. */
export function clientOptions(
  { runtime_arn, endpoint, credentials }: AgentCoreSettings,
  region?: string,
): ClientOptions {
  return {
    region: region ?? runtime_arn?.split(":")[3],
    endpoint,
    credentials: credentials && {
      accessKeyId: credentials.access_key_id,
      secretAccessKey: credentials.secret_access_key,
    },
  };
}

export function errorName(error: unknown): string {
  return error instanceof Error ? error.name : "";
}
