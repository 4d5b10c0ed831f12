import { KiB } from "../../../../schemas/limits.js";
import { readFrom, sizeOfFile } from "../transcript.js";

/** Enough for a result and the steering messages that follow it. */
const SEARCHED_BYTES = 256 * KiB;
const RESULT = '_call_output"';
const STILL_RUNNING = /^[^\n]*?"(output|text)":"Script running with cell ID /;

/** Whether the last result past `from` says only that its script runs on. A steering message ends the wait for one. */
export function endsInRunningScript(transcript: string | undefined, from: number): boolean {
  const added = transcript && readFrom(transcript, Math.max(from, sizeOfFile(transcript) - SEARCHED_BYTES));
  if (!added) return false;
  const at = added.lastIndexOf(RESULT);
  return at >= 0 && STILL_RUNNING.test(added.toString("utf8", at, at + KiB));
}
