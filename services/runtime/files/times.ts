import { spawn } from "node:child_process";
import { once } from "node:events";
import { lutimesSync } from "node:fs";
import type { ByteString } from "../../../shared/checkpoint/tree.js";
import { native } from "./paths.js";

/** A line gives the size of the records that follow it, with NULs between them. An empty line is answered. */
const SET_TIMES = `
import os, sys
for size in sys.stdin.buffer:
    if size == b"\\n":
        os.write(1, size)
        continue
    for record in sys.stdin.buffer.read(int(size)).split(b"\\0"):
        time, path = record.split(b" ", 1)
        os.utime(path, ns=(0, int(time)), follow_symlinks=False)
`;
const WRITE_RECORDS = 1000;

export type Timed = readonly [path: ByteString, mtimeNs: bigint];

/** It may be called again once it has resolved, until `isLast`. */
export type SetTimes = (entries: () => Iterable<Timed>, isLast: boolean) => Promise<void>;

/**
 * Gets ready to set modification times. Node stops at microseconds, so Python does it if the computer has it, and
 * starts while the files are written. Access times become 1970, from where any access moves them.
 */
export function prepareToSetTimes(): SetTimes {
  const python = spawn("/usr/bin/python3", ["-I", "-S", "-c", SET_TIMES], {
    stdio: ["pipe", "pipe", "ignore"],
    cwd: "/",
  });
  python.stdin.on("error", () => {});
  let isRunning = true;
  const ended = once(python, "exit")
    .catch(() => {})
    .then(() => {
      isRunning = false;
    });

  const write = (text: string): Promise<unknown> =>
    new Promise((resolve) => python.stdin.write(text, "latin1", resolve));

  const setWithPython = async (entries: Iterable<Timed>): Promise<void> => {
    const records: string[] = [];
    const takeRecords = (): string => {
      const text = records.splice(0).join("\0");
      return text && `${text.length}\n${text}`;
    };
    for (const [path, mtimeNs] of entries) {
      if (records.push(`${mtimeNs} ${path}`) === WRITE_RECORDS) await write(takeRecords());
    }
    await Promise.all([write(`${takeRecords()}\n`), Promise.race([once(python.stdout, "data"), ended])]);
  };

  return async (entries, isLast) => {
    if (isRunning) await setWithPython(entries());
    if (!isRunning) setWithNode(entries());
    if (!isLast) return;
    python.stdin.end();
    await ended;
  };
}

function setWithNode(entries: Iterable<Timed>): void {
  for (const [path, mtimeNs] of entries) {
    // As text, because Node reads a negative number as "now". The half keeps rounding from losing a microsecond.
    lutimesSync(native(path), 0, String((Number(mtimeNs / 1000n) + 0.5) / 1e6));
  }
}
