import type { ChildProcess } from "node:child_process";
import type { Readable } from "node:stream";
import type { Conversation } from "../../../schemas/checkpoint.js";
import { describeError, TurnFailure } from "../../../shared/errors.js";
import { executableOf, type Process } from "../processes.js";
import { packagePath } from "./environment.js";

/** Keeps the end of what a stream says, for an error message. */
export function tailOf(stream: Readable | null): () => string {
  let tail = "";
  stream?.setEncoding("utf8").on("data", (text: string) => {
    tail = (tail + text).slice(-2000);
  });
  return () => tail.trim();
}

export function isRunning(child: ChildProcess | undefined): boolean {
  return child?.pid !== undefined && child.exitCode === null && child.signalCode === null;
}

/** A harness, and the programs of its own package that it has started. */
export function withHelpers(harness: ChildProcess | undefined, all: readonly Process[]): Set<number> {
  const helpers = all.filter(
    (other) => other.parent === harness?.pid && executableOf(other).startsWith(packagePath("")),
  );
  return new Set([harness?.pid ?? 0, ...helpers.map((helper) => helper.pid)]);
}

export function cannotResume(conversation: Conversation, version: string, error: unknown): TurnFailure {
  return new TurnFailure(
    "native_state_missing",
    `${conversation.harness} ${version} could not resume the conversation that version ${conversation.version} wrote: ` +
      `${describeError(error)} The session is unchanged.`,
  );
}
