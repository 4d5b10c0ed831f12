/** Slash commands run the command line's own, so that both take the same arguments and do the same. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { MiB } from "../../schemas/limits.js";
import { head } from "../../shared/base/text.js";

const MAX_OUTPUT_CHARS = MiB / 2;

export interface Surroundings {
  readonly url: string;
  readonly sessionId: string;
  readonly folder: string;
  readonly signal: AbortSignal;
}

export interface Outcome {
  readonly hasFailed: boolean;
  readonly stdout: string;
  readonly stderr: string;
}

/** If it has the terminal, its output is not returned, and its notes are both shown and returned. */
export async function runSubcommand(
  [name = "", ...args]: readonly string[],
  { url, sessionId, folder, signal }: Surroundings,
  { hasTerminal = false } = {},
): Promise<Outcome> {
  const words = [process.argv[1] as string, name, "--url", url, "--session", sessionId, ...args];
  const child = spawn(process.execPath, words, {
    cwd: folder,
    stdio: hasTerminal ? ["inherit", "inherit", "pipe"] : ["ignore", "pipe", "pipe"],
  });
  if (hasTerminal) child.stderr?.pipe(process.stderr, { end: false });
  const interrupt = (): boolean => child.kill("SIGINT");
  signal.addEventListener("abort", interrupt);
  const said = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream]?.setEncoding("utf8").on("data", (text: string) => {
      if (said[stream].length <= MAX_OUTPUT_CHARS) said[stream] += text;
    });
  }
  const [code] = await once(child, "close").finally(() => signal.removeEventListener("abort", interrupt));
  const shown = (text: string): string =>
    text.length > MAX_OUTPUT_CHARS
      ? `${head(text, MAX_OUTPUT_CHARS)}\n… For all of it: turnkeep ${name}`
      : text.trimEnd();
  return { hasFailed: code !== 0, stdout: shown(said.stdout), stderr: shown(said.stderr) };
}
