import { spawn } from "node:child_process";
import { once } from "node:events";
import { lutimesSync } from "node:fs";
import type { Writable } from "node:stream";
import type { ByteString } from "../../../shared/checkpoint/tree.js";
import { native } from "./paths.js";

const SET_TIMES = `
import os, sys
for record in sys.stdin.buffer:
    time, path = record.split()
    os.utime(bytes.fromhex(path.decode()), ns=(0, int(time)), follow_symlinks=False)
`;

export type Timed = readonly [path: ByteString, mtimeNs: bigint];

export type SetTimes = (entries: () => Iterable<Timed>) => Promise<void>;

/**
 * Gets ready to set modification times, once. Node stops at microseconds, so Python does it where the computer has it,
 * and starts while the files are written. Access times become 1970, from where any access moves them.
 */
export function prepareToSetTimes(): SetTimes {
  const starting = startPython().catch(() => undefined);
  return async (entries) => {
    const python = await starting;
    if (python && (await setWithPython(python, entries()).catch(() => false))) return;
    for (const [path, mtimeNs] of entries()) {
      // As text, because Node reads a negative number as "now". The half keeps rounding from losing a microsecond.
      lutimesSync(native(path), 0, String((Number(mtimeNs / 1000n) + 0.5) / 1e6));
    }
  };
}

interface Python {
  readonly stdin: Writable;
  readonly exit: Promise<unknown[]>;
}

async function startPython(): Promise<Python> {
  const python = spawn("/usr/bin/python3", ["-I", "-S", "-c", SET_TIMES], {
    stdio: ["pipe", "ignore", "ignore"],
    cwd: "/",
  });
  const exit = once(python, "exit");
  exit.catch(() => {});
  return { stdin: python.stdin.on("error", () => {}), exit };
}

async function setWithPython({ stdin, exit }: Python, entries: Iterable<Timed>): Promise<boolean> {
  let batch = "";
  for (const [path, mtimeNs] of entries) {
    batch += `${mtimeNs} ${Buffer.from(path, "latin1").toString("hex")}\n`;
    if (batch.length < 65_536) continue;
    if (!stdin.write(batch)) await Promise.race([once(stdin, "drain"), exit]);
    batch = "";
  }
  stdin.end(batch);
  return (await exit)[0] === 0;
}
