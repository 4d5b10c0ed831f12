/**
 * Starts scripts from a small process. Node would fork itself for each, and then fault on every page that it writes,
 * which costs more than all else that the runtime does in a short turn. Without Python, Node forks after all.
 */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { constants, openSync } from "node:fs";
import { Socket } from "node:net";
import { constants as system } from "node:os";
import { createInterface } from "node:readline";
import { Readable, type Writable } from "node:stream";
import type { Environment } from "./harness/environment.js";
import { partsOfRuntime } from "./processes.js";

/**
 * It speaks on descriptor 3. For each command it names three new pipes, reads the order, and answers with the
 * process's id and then its status. It takes another name, so that a script's `pkill python` spares it.
 */
const PROGRAM = `
import os, _signal
from os import posix_spawnp, waitstatus_to_exitcode
try:
    with open("/proc/self/comm", "w") as name: name.write("launcher")
except OSError: pass
os.set_inheritable(3, False)
orders = open(3, "rb")
say = lambda *words: os.write(3, " ".join(map(str, words)).encode() + b"\\n")
while True:
    (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = pipes = os.pipe(), os.pipe(), os.pipe()
    say(to_stdin, from_stdout, from_stderr)
    folder, command, argument, *variables = bytes.fromhex(orders.readline().decode()).split(b"\\0")
    environment = dict(variable.split(b"=", 1) for variable in variables)
    os.putenv("PATH", environment[b"PATH"])
    try:
        os.chdir(folder)
        pid = posix_spawnp(command, [command, argument], environment, setsid=True,
            file_actions=[(os.POSIX_SPAWN_DUP2, end, at) for at, end in enumerate((stdin, stdout, stderr))],
            setsigdef=(_signal.SIGPIPE, _signal.SIGXFSZ))
    except OSError as error:
        pid = 0
        os.write(stderr, f"Could not start {command.decode()} in {folder.decode()}: {error.strerror}".encode())
    os.chdir("/")
    for pipe in pipes:
        for end in pipe: os.close(end)
    say(pid)
    say(waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) if pid else 126)
`;

export interface Launched {
  readonly stdout: Readable;
  readonly stderr: Readable;
  readonly exit: Promise<[code: number | null, signal: string | null]>;
}

interface Order {
  readonly command: string;
  readonly argument: string;
  readonly cwd: string;
  readonly env: Environment;
  /** If it fails, the command is killed. */
  readonly input?: AsyncIterable<Uint8Array>;
}

let current: Launcher | undefined;
let isUsable = true;

/** One at a time, and each in a session of its own, so that a script's `kill 0` reaches nothing else. */
export async function launch(order: Order): Promise<Launched> {
  if (isUsable) {
    try {
      current ??= new Launcher();
      return await current.launch(order);
    } catch {
      isUsable = current?.hasLaunched ?? false;
      await dismissLauncher();
      return launch(order);
    }
  }
  const child = spawn(order.command, [order.argument], { cwd: order.cwd, env: order.env, detached: true });
  feed(child.stdin, order.input ?? [], () => child.kill("SIGKILL"));
  return { stdout: child.stdout, stderr: child.stderr, exit: once(child, "exit") as Launched["exit"] };
}

function feed(stdin: Writable, input: AsyncIterable<Uint8Array> | Uint8Array[], kill: () => void): void {
  stdin.on("error", () => {});
  Readable.from(input).on("error", kill).pipe(stdin);
}

/** Frees its memory. The next script starts another. */
export async function dismissLauncher(): Promise<void> {
  const launcher = current;
  current = undefined;
  await launcher?.end();
}

class Launcher {
  hasLaunched = false;
  private readonly python: ChildProcess;
  private readonly closed: Promise<unknown>;
  private readonly orders: Socket;
  private readonly answers: AsyncIterator<string>;

  constructor() {
    this.python = spawn("/usr/bin/python3", ["-I", "-S", "-"], {
      argv0: "launcher",
      stdio: ["pipe", "ignore", "ignore", "pipe"],
      cwd: "/",
      env: {},
      detached: true,
    });
    const { pid = 0, stdin, stdio } = this.python;
    partsOfRuntime.add(pid);
    this.closed = once(this.python, "exit")
      .catch(() => {})
      .then(() => partsOfRuntime.delete(pid));
    stdin?.on("error", () => {}).end(PROGRAM);
    this.orders = (stdio[3] as Socket).on("error", () => {});
    const lines = createInterface({ input: this.orders });
    this.orders.on("close", () => lines.close());
    this.answers = lines[Symbol.asyncIterator]();
  }

  /** Throws only if the order has not been given. */
  async launch({ command, argument, cwd, env, input }: Order): Promise<Launched> {
    const [toStdin, fromStdout, fromStderr] = (await this.wake().hear()).split(" ");
    const open = (end: string | undefined, writable: boolean): Socket => {
      const flags = (writable ? constants.O_WRONLY : constants.O_RDONLY) | constants.O_NONBLOCK;
      return new Socket({ fd: openSync(`/proc/${this.python.pid}/fd/${end}`, flags), writable, readable: !writable });
    };
    const [stdin, stdout, stderr] = [input && open(toStdin, true), open(fromStdout, false), open(fromStderr, false)];
    const fields = [cwd, command, argument, ...Object.entries(env).map(([name, value]) => `${name}=${value}`)];
    this.orders.write(`${Buffer.from(fields.join("\0")).toString("hex")}\n`);
    this.hasLaunched = true;

    // If the script's parent is killed, nobody can say how the script ends. That loses the computer.
    const hearNumber = (): Promise<number> =>
      this.hear().then(Number, () => (this === current ? process.exit(1) : -system.signals.SIGKILL));
    let pid = await hearNumber();
    const exit: Launched["exit"] = hearNumber().then((status) => {
      pid = 0;
      stdin?.destroy();
      return status >= 0 ? [status, null] : [null, signalName(-status)];
    });
    if (input && stdin) feed(stdin, input, () => pid > 0 && killQuietly(pid));
    return { stdout, stderr, exit };
  }

  async end(): Promise<void> {
    this.python.kill("SIGKILL");
    await this.closed;
  }

  /** A capture stops every process. */
  private wake(): this {
    if (!this.python.kill("SIGCONT")) throw new Error("The launcher has ended.");
    return this;
  }

  private async hear(): Promise<string> {
    const { done, value } = await this.answers.next();
    if (done) throw new Error("The launcher has ended.");
    return value;
  }
}

function signalName(number: number): string {
  return Object.entries(system.signals).find(([, each]) => each === number)?.[0] ?? `signal ${number}`;
}

function killQuietly(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch {}
}
