import { writeFileSync } from "node:fs";
import { setImmediate as nextLoop } from "node:timers/promises";
import { computerPaths } from "../../../schemas/frames.js";
import { MiB } from "../../../schemas/limits.js";
import { TurnFailure } from "../../../shared/base/errors.js";
import { Tail } from "../../../shared/base/tail.js";
import { launch } from "../launcher.js";
import type { Environment } from "./environment.js";
import type { TurnIo, TurnOutcome, TurnPrompt } from "./harness.js";
import { workingFolder } from "./working-folder.js";

/** A file, because one argument may not be longer than 128 KiB. */
const SCRIPT = `${computerPaths.runtime}/script`;
/** More than a pipe holds. Whatever comes after that much, once bash has ended, is not the script's own output. */
const MAX_BYTES_AFTER_EXIT = MiB;

/** Runs the message as a bash script. Its standard output is the content, and a non-zero exit fails the turn. */
export async function runScript(prompt: TurnPrompt, io: TurnIo, environment: Environment): Promise<TurnOutcome> {
  writeFileSync(SCRIPT, prompt.message);
  const env = { ...environment, TURNKEEP_ATTACHMENTS: prompt.attachments.map(({ path }) => path).join("\n") };
  const bash = await launch({ command: "bash", argument: SCRIPT, cwd: workingFolder(), env, input: prompt.stdin });
  const errors = new Tail(bash.stderr);

  let heard = 0;
  let sending: Promise<void> = Promise.resolve();
  bash.stdout.setEncoding("utf8").on("data", (content: string) => {
    heard += content.length;
    bash.stdout.pause();
    sending = sending.then(() => io.emit({ event: "RunContent", content })).then(() => void bash.stdout.resume());
    sending.catch(() => {});
  });

  const [code, signal] = await bash.exit;
  // A job left in the background keeps the pipe open, so read until it is empty, not until it closes.
  for (let before = -1, limit = heard + MAX_BYTES_AFTER_EXIT; heard !== before && heard < limit; ) {
    before = heard;
    await sending;
    await nextLoop();
    await nextLoop();
  }
  bash.stdout.destroy();
  bash.stderr.destroy();
  await sending;
  if (code === 0) return {};
  const ending = signal ? `was ended by ${signal}` : `exited with status ${code}`;
  throw new TurnFailure("command_failed", `The script ${ending}. ${errors.text}`.trim());
}
