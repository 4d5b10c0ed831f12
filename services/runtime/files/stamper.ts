/**
 * Gives entries their times and modes, and tells how each looks then. Python does it if the computer has it: Node's
 * times stop at microseconds, and a second process works while the runtime writes.
 */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, lstatSync, lutimesSync } from "node:fs";
import type { Socket } from "node:net";
import { receiveBytes } from "../../../shared/channel/messages.js";
import type { ByteString } from "../../../shared/checkpoint/tree.js";
import type { Stamp } from "./live-tree.js";
import { native } from "./paths.js";

/**
 * A line gives the size of the records that follow it, with NULs between them. A record is a folder to go to, or an
 * entry there. Each entry is answered with its stamp, whose times are rounded exactly as Node rounds them.
 */
const PROGRAM = `
import os, sys, _struct
def in_ms(ns): return ns // 10**9 * 1e3 + ns % 10**9 / 1e6
for size in sys.stdin.buffer:
    stamps = []
    for record in sys.stdin.buffer.read(int(size)).split(b"\\0"):
        if record.startswith(b"/"):
            os.chdir(record)
            continue
        time, mode, name = record.split(b" ", 2)
        if time: os.utime(name, ns=(0, int(time)), follow_symlinks=False)
        stats = os.lstat(name)
        if mode and stats.st_mode & 0o7777 != int(mode):
            os.chmod(name, int(mode))
            stats = os.lstat(name)
        stamps += stats.st_ino, in_ms(stats.st_ctime_ns), in_ms(stats.st_atime_ns)
    sys.stdout.buffer.write(_struct.pack(f"<{len(stamps)}d", *stamps))
    sys.stdout.buffer.flush()
`;
const STAMP_BYTES = 24;

export interface Wanted {
  readonly folder: ByteString;
  readonly name: ByteString;
  /** With it, the access time becomes 1970, from where any access moves it. */
  readonly mtimeNs?: bigint;
  readonly mode?: number;
}

export class Stamper {
  private readonly python = spawn("/usr/bin/python3", ["-I", "-S", "-c", PROGRAM], {
    stdio: ["pipe", "pipe", "ignore"],
    cwd: "/",
  });
  private readonly ended = once(this.python, "exit").catch(() => {});

  constructor() {
    this.python.stdin.on("error", () => {});
  }

  /** In the order given, and one call at a time. If Python fails or ends, Node does it all again. */
  async stamp(entries: readonly Wanted[]): Promise<Stamp[]> {
    if (entries.length === 0) return [];
    const text = recordsOf(entries).join("\0");
    this.python.stdin.write(`${text.length}\n${text}`, "latin1");
    const stamps = await receiveBytes(this.python.stdout as Socket, STAMP_BYTES * entries.length).catch(() => null);
    if (!stamps) return entries.map(stampWithNode);
    return entries.map((_, at) => ({
      ino: stamps.readDoubleLE(STAMP_BYTES * at),
      ctimeMs: stamps.readDoubleLE(STAMP_BYTES * at + 8),
      atimeMs: stamps.readDoubleLE(STAMP_BYTES * at + 16),
    }));
  }

  /** Waited for, or a capture could take it for a process that the turn has left. */
  async end(): Promise<void> {
    this.python.kill("SIGKILL");
    await this.ended;
  }
}

function recordsOf(entries: readonly Wanted[]): string[] {
  const records: string[] = [];
  let current: ByteString | undefined;
  for (const { folder, name, mtimeNs = "", mode = "" } of entries) {
    if (folder !== current) records.push(folder);
    current = folder;
    records.push(`${mtimeNs} ${mode} ${name}`);
  }
  return records;
}

function stampWithNode({ folder, name, mtimeNs, mode }: Wanted): Stamp {
  const path = native(`${folder}/${name}`);
  // As text, because Node reads a negative number as "now". The half keeps rounding from losing a microsecond.
  if (mtimeNs !== undefined) lutimesSync(path, 0, String((Number(mtimeNs / 1000n) + 0.5) / 1e6));
  const stats = lstatSync(path);
  if (mode === undefined || (stats.mode & 0o7777) === mode) return stats;
  chmodSync(path, mode);
  return lstatSync(path);
}
