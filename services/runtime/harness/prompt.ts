/** What a harness is told about a run's attachments. */
import { readFileSync } from "node:fs";
import { MiB } from "../../../schemas/limits.js";
import type { TurnPrompt } from "./harness.js";

const MAX_INLINE_BYTES = 4 * MiB;
/** Keeps a prompt inside the vendors' limit on a request. */
const MAX_INLINE_TOTAL_BYTES = 16 * MiB;

const SIGNATURES = [
  ["image/png", /^89504e470d0a1a0a/],
  ["image/jpeg", /^ffd8ff/],
  ["image/gif", /^474946383[79]61/],
  ["image/webp", /^52494646.{8}57454250/],
  ["application/pdf", /^255044462d/],
] as const;

export type MediaType = (typeof SIGNATURES)[number][0];

export interface Inline {
  readonly mediaType: MediaType;
  readonly base64: string;
}

/** The message with the attachments' paths, and those that the model can see directly, judged by their bytes. */
export function composePrompt(
  { message, attachments }: TurnPrompt,
  accepts: (type: MediaType) => boolean,
): { text: string; inline: Inline[] } {
  const inline: Inline[] = [];
  let room = MAX_INLINE_TOTAL_BYTES;
  const lines = attachments.map(({ path, size }) => {
    const bytes = size <= Math.min(MAX_INLINE_BYTES, room) ? readFileSync(path) : undefined;
    const mediaType = SIGNATURES.find(([, start]) => start.test(bytes?.toString("hex", 0, 12) ?? ""))?.[0];
    if (!bytes || !mediaType || !accepts(mediaType)) return `- ${path}`;
    room -= size;
    inline.push({ mediaType, base64: bytes.toString("base64") });
    return `- ${path} (included in this message)`;
  });
  return { text: lines.length === 0 ? message : `${message}\n\nAttached files:\n${lines.join("\n")}`, inline };
}
