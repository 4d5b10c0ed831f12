import { KiB } from "../../schemas/limits.js";

const MAX_CHARS = 32 * KiB;
const MARKER = "\n[cut: the middle of a long output]\n";

/** A step's output, as later steps are told it. A long one keeps its start and its end, where tests give their verdict. */
export function abridge(text: string): string {
  if (text.length <= MAX_CHARS) return text;
  const half = (MAX_CHARS - MARKER.length) / 2;
  return `${text.slice(0, half)}${MARKER}${text.slice(-half)}`.toWellFormed();
}
