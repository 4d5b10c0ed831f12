/** `shell`: this terminal, joined to one in the session's computer. */

import { spawnSync } from "node:child_process";
import { createInterface } from "node:readline/promises";
import { type Command, Option } from "commander";
import { RefusedError, type SessionHandle, type Terminal, type TerminalOptions } from "../../shared/client/index.js";
import { CommandError, exitCodes } from "../exit.js";
import { openSession, sessionCommand } from "../user/connection.js";
import { findSource, scriptOf } from "../user/interactive.js";
import { note, plain, printJson } from "../user/terminal.js";
import { interruptible } from "../user/watch.js";
import { type ReadFlags, savePointOption } from "../user/work-in-progress.js";

type ShellFlags = ReadFlags & { agent?: string; copy?: boolean; wait?: boolean; run?: string };

const END_OF_INPUT = "\x04";
/** As in ssh: the way out if the connection hangs, since every other key goes to the computer. */
const HANG_UP_KEYS = "\r~.";
/** Undoes what a full-screen program had no chance to: its screen, colours, hidden cursor, mouse and paste modes. */
const RESET_SCREEN = "\x1b7\x1b[?1049l\x1b8\x1b[0m\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?2004l\r\n";

export function addShellCommand(program: Command): void {
  sessionCommand(program, "shell [command...]", "open a terminal in the session's computer")
    .option("--copy", "work on a throw-away copy of the newest files, also while a turn runs")
    .addOption(new Option("--wait", "wait for a running turn to end").conflicts(["copy", "run"]))
    .option("--run <run>", "work on a throw-away copy of the files after this run")
    .addOption(savePointOption())
    .option("-a, --agent <id>", "the agent whose computer and services to use (default: the session's last)")
    .passThroughOptions()
    .action(shell);
}

async function shell(words: string[], flags: ShellFlags): Promise<void> {
  const open = await openSession(flags);
  const options = {
    ...screenSize(),
    command: scriptOf(words),
    copy: flags.copy,
    wait: flags.wait,
    ...(await findSource(open, flags)),
    // With both kinds of line end, since the screen may be raw by then.
    onNotice: (message: string) => process.stderr.write(`${plain(message)}\n`.replaceAll("\n", "\r\n")),
  };
  const terminal = await openOrOffer(open.client.session(open.session.id, { agent_id: flags.agent }), options);
  const fate = terminal.isCopy ? "This is a throw-away copy" : "What you change is committed when you leave";
  if (process.stdin.isTTY) note(`${fate}. To hang up, type Enter ~ .`, "dim");

  const end = await join(terminal);
  const hasFailed = end.status !== "COMPLETED" || (words.length > 0 && end.exit_code !== 0);
  process.exitCode = hasFailed ? exitCodes.badNews : 0;
  if (flags.json) return printJson({ terminal_id: terminal.id, ...end });
  if (end.reason) note(end.reason, end.status === "ERROR" ? "red" : "yellow");
  if (end.has_stopped_work && end.changed_files === 0 && end.status === "ERROR")
    note("Your work up to its last save point is set aside. To go on from it: turnkeep keep", "yellow");
  if (end.changed_files === 0) return;
  const files = `${end.changed_files} changed ${end.changed_files === 1 ? "file" : "files"}`;
  note(end.status === "COMPLETED" ? `Committed ${files}.` : `Set aside ${files}. To go on from them: turnkeep keep`);
}

async function openOrOffer(session: SessionHandle, options: TerminalOptions): Promise<Terminal> {
  if (options.wait) note("Waiting until the session is free…", "dim");
  try {
    return await interruptible((signal) => session.terminal({ ...options, signal }));
  } catch (error) {
    const mayBeBusy = !options.copy && !options.wait && options.run_id === undefined;
    if (!(mayBeBusy && error instanceof RefusedError && error.code === "run_conflict")) throw error;
    return openOrOffer(session, { ...options, ...(await askWhatElse()) });
  }
}

async function askWhatElse(): Promise<{ copy: true } | { wait: true }> {
  const busy = "A turn or another terminal is using the session.";
  if (!process.stdin.isTTY)
    throw new CommandError(`${busy} Give --copy for a throw-away copy of its newest save point, or --wait.`);
  note(busy, "yellow");
  const asking = createInterface({ input: process.stdin, output: process.stderr });
  const left = new Promise<string>((resolve) => asking.on("close", () => resolve("n")));
  const question = asking.question("Open a throw-away copy of its newest save point? [Y/n, or w to wait] ");
  const answer = (await Promise.race([question.catch(() => "n"), left])).trim();
  asking.close();
  if (/^(y(es)?)?$/i.test(answer)) return { copy: true };
  if (/^w(ait)?$/i.test(answer)) return { wait: true };
  throw new CommandError("No terminal was opened.", exitCodes.cancelled);
}

/** A pipe has no size, and a serial line may say that it has none. */
function screenSize(): { rows: number; cols: number } {
  return { rows: process.stdout.rows || 24, cols: process.stdout.columns || 80 };
}

async function join(terminal: Terminal): Terminal["ended"] {
  const { stdin, stdout } = process;
  const resize = (): void => terminal.resize(screenSize().rows, screenSize().cols);
  // The window may have changed while the computer started.
  resize();
  stdout.on("resize", resize);
  if (stdin.isTTY) {
    stdin.setRawMode(true);
    // Node's raw mode still adds a carriage return to each line feed, which full-screen programs use to move down.
    spawnSync("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
  }
  terminal.on("error", () => {});
  stdin.on("end", () => terminal.write(END_OF_INPUT)).pipe(terminal, { end: false });
  // After the pipe, so that no key is written once the terminal has been ended.
  if (stdin.isTTY) watchForHangUp(terminal);
  // A reader such as `head` that has gone would otherwise leave the output unread, and the terminal open.
  stdout.on("error", () => terminal.end().resume());
  const shown = new Promise((resolve) => terminal.on("end", resolve).on("close", resolve).pipe(stdout));
  const [ending] = await Promise.allSettled([terminal.ended, shown]);
  if (stdin.isTTY) stdin.setRawMode(false);
  if (stdout.isTTY && (ending.status === "rejected" || ending.value.exit_code === null)) stdout.write(RESET_SCREEN);
  if (ending.status === "fulfilled") return ending.value;
  const sequel = terminal.isCopy
    ? ""
    : " What you changed is committed: see turnkeep log. If that shows the terminal as failed, run turnkeep keep.";
  throw new CommandError(`${(ending.reason as Error).message}${sequel}`);
}

function watchForHangUp(terminal: Terminal): void {
  let latest = "\r";
  process.stdin.on("data", (keys: Buffer) => {
    latest = (latest + keys.toString("latin1")).slice(-HANG_UP_KEYS.length);
    if (latest !== HANG_UP_KEYS) return;
    // From here on Ctrl-C ends this program, should the gateway not answer.
    process.stdin.unpipe(terminal).setRawMode(false);
    terminal.end();
  });
}
