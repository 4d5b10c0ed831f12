import { StringDecoder } from "node:string_decoder";
import { MiB } from "../../../schemas/limits.js";
import type { Usage } from "../../../schemas/output.js";
import { NO_USAGE } from "../usage.js";
import type { Vendor } from "./model-route.js";

const MAX_LINE_CHARS = 8 * MiB;

interface Reported {
  input_tokens?: number;
  output_tokens?: number;
  cache_read_input_tokens?: number;
  cache_creation_input_tokens?: number;
  input_tokens_details?: { cached_tokens?: number };
  output_tokens_details?: { reasoning_tokens?: number };
}

/** Reads what one model call used from its response as that passes by, streamed or not. */
export class UsageMeter {
  private readonly decoder = new StringDecoder();
  private line = "";
  private reported: Reported = {};

  constructor(private readonly vendor: Vendor) {}

  push(bytes: Buffer): void {
    const lines = (this.line + this.decoder.write(bytes)).split("\n");
    this.line = (lines.pop() ?? "").slice(0, MAX_LINE_CHARS);
    for (const line of lines) this.read(line);
  }

  finish(): Usage {
    this.read(this.line);
    const { reported } = this;
    const cached = count(reported.cache_read_input_tokens ?? reported.input_tokens_details?.cached_tokens);
    return {
      ...NO_USAGE,
      // OpenAI counts cached tokens among the input. Anthropic does not.
      input_tokens: count(count(reported.input_tokens) - (this.vendor === "openai" ? cached : 0)),
      output_tokens: count(reported.output_tokens),
      cache_read_tokens: cached,
      cache_write_tokens: count(reported.cache_creation_input_tokens),
      reasoning_tokens: count(reported.output_tokens_details?.reasoning_tokens),
    };
  }

  private read(line: string): void {
    if (!line.includes('"usage"')) return;
    try {
      const event = JSON.parse(line.replace(/^data:/, ""));
      const usage: Reported = (event.message ?? event.response ?? event).usage ?? {};
      Object.assign(this.reported, Object.fromEntries(Object.entries(usage).filter(([, value]) => value !== null)));
    } catch {}
  }
}

function count(value: unknown): number {
  return Number.isSafeInteger(value) && (value as number) > 0 ? (value as number) : 0;
}
