import { request as httpRequest, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import type { ModelSettings } from "../../../schemas/settings/models.js";
import { answerFromScript } from "../scripted-model/scripted-model.js";

export type Vendor = "anthropic" | "openai";

export interface ModelRequest {
  /** From `/v1` on, with its query. */
  readonly path: string;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
}

export interface ModelResponse {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: AsyncIterable<Buffer> | Iterable<Buffer>;
}

export type ModelRoute = (request: ModelRequest, signal: AbortSignal) => Promise<ModelResponse>;

const VENDORS = {
  anthropic: { url: "https://api.anthropic.com", credential: (key: string) => ({ "x-api-key": key }) },
  openai: { url: "https://api.openai.com", credential: (key: string) => ({ authorization: `Bearer ${key}` }) },
} as const;

/** Headers that describe the call. Credentials, cookies and hop-by-hop headers from the computer are dropped. */
const FORWARDED =
  /^(accept|content-type|user-agent|originator|(session|thread)-id|anthropic-.*|openai-beta|x-(app|claude-code-.*|codex-.*|stainless-.*))$/;

/** Undefined where the vendor has no key. */
export function modelRoute(settings: ModelSettings, vendor: Vendor): ModelRoute | undefined {
  if (settings.scripted) return async (request) => answerFromScript(request);
  const { api_key, base_url = VENDORS[vendor].url } = settings[vendor];
  if (!api_key) return undefined;
  return async ({ path, headers, body }, signal) => {
    const url = new URL(base_url.replace(/(\/v1)?\/*$/, "") + path);
    const kept = Object.fromEntries(Object.entries(headers).filter(([name]) => FORWARDED.test(name)));
    const options = { method: "POST", signal, headers: { ...kept, ...VENDORS[vendor].credential(api_key) } };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      (url.protocol === "https:" ? httpsRequest : httpRequest)(url, options, resolve).on("error", reject).end(body);
    });
    return { status: response.statusCode ?? 502, headers: response.headers, body: response };
  };
}
