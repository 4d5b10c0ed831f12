/**
 * Whether a write through a shared mapping could have gone unseen. On a disk it moves ctime. On tmpfs it does not, but
 * making the mapping moves atime: always under `strictatime`, and under `relatime` while atime is not past ctime. Under
 * gVisor it may move nothing. So each file system is tried, and one that shows no sign has all its files read each time.
 */
import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  closeSync,
  fstatSync,
  futimesSync,
  openSync,
  readFileSync,
  type Stats,
  statSync,
  unlinkSync,
  writeSync,
} from "node:fs";
import { computerPaths } from "../../../schemas/frames.js";
import type { ByteString } from "../../../shared/checkpoint/tree.js";
import type { Stamp } from "./live-tree.js";

export interface MappedWriteRule {
  mayHideWrite(then: Stamp, now: Stats, trustedBefore: number): boolean;
  /** Whether the file will show no more accesses until its ctime moves. */
  isBlind(stamp: Stamp): boolean;
}

/** For each device, the time that a mapped write moved. */
export type Signs = ReadonlyMap<number, "ctime" | "atime">;

const TRIAL_MS = 10_000;
const FOLDERS = [computerPaths.workspace, computerPaths.home, computerPaths.runtime];
/** Node cannot map a file. A page that is read before it is written is the case that leaves the fewest signs. */
const WRITE_MAPPED = `import mmap
for fd in range(3, ${3 + FOLDERS.length}):
    with mmap.mmap(fd, 0) as page: page[0] ^= 1`;

/** Never fails. Call it before a restore, since it moves the folders' own times. */
export async function tryMappedWrites(): Promise<Signs> {
  const files: number[] = [];
  const signs = new Map<number, "ctime" | "atime">();
  try {
    for (const folder of FOLDERS) files.push(namelessFile(folder));
    const python = spawn("python3", ["-IS", "-c", WRITE_MAPPED], {
      stdio: ["ignore", "ignore", "ignore", ...files],
      timeout: TRIAL_MS,
    });
    const [status] = await once(python, "exit");
    for (const file of status === 0 ? files : []) {
      const { dev, mtimeMs, atimeMs } = fstatSync(file);
      // A write that moves mtime moves ctime with it.
      if (mtimeMs !== 0) signs.set(dev, "ctime");
      else if (atimeMs !== 0) signs.set(dev, "atime");
    }
  } catch {
    // An image without Python. No sign is known, which is slow and safe.
  }
  for (const file of files) closeSync(file);
  return signs;
}

/** It is dated 1970, so that a time is seen to move with no wait for the clock to tick. */
function namelessFile(folder: string): number {
  const path = `${folder}/.turnkeep-trial`;
  const file = openSync(path, "w+");
  unlinkSync(path);
  writeSync(file, Buffer.alloc(4096, 1));
  futimesSync(file, 0, 0);
  return file;
}

export function mappedWriteRule(root: ByteString, signs: Signs): MappedWriteRule {
  const never = (): boolean => false;
  const sign = signs.get(statSync(root).dev);
  if (sign === "ctime") return { mayHideWrite: never, isBlind: never };
  if (sign === undefined) return { mayHideWrite: () => true, isBlind: never };
  const isBlind = isRelatime(root) ? (stamp: Stamp) => stamp.atimeMs > stamp.ctimeMs : never;
  return {
    isBlind,
    mayHideWrite: (then, now, trustedBefore) =>
      now.atimeMs !== then.atimeMs || then.atimeMs >= trustedBefore || isBlind(then),
  };
}

function isRelatime(path: ByteString): boolean {
  const mounts = readFileSync("/proc/self/mountinfo", "latin1")
    .split("\n")
    .map((line) => line.split(" "))
    .filter(([, , , , point]) => point === "/" || `${path}/`.startsWith(`${point}/`));
  const options = mounts.sort((a, b) => (a[4]?.length ?? 0) - (b[4]?.length ?? 0)).at(-1)?.[5];
  return options?.split(",").includes("relatime") ?? true;
}
