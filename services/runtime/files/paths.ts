import { lstatSync, type Stats } from "node:fs";
import type { ByteString } from "../../../shared/checkpoint/tree.js";

const NOT_ASCII = /[\x80-\xff]/;
const STATS_AHEAD = 64;

/** A path as Node must be given it, so that its bytes reach the kernel unchanged. */
export function native(path: ByteString): string | Buffer {
  return NOT_ASCII.test(path) ? Buffer.from(path, "latin1") : path;
}

/**
 * Goes into a directory, since walking down to it for each entry is a third of the kernel's work. Returns what to put
 * before a name there: nothing, or its path where Node cannot go there. The caller goes back to the root.
 */
export function enter(directory: ByteString): ByteString {
  if (NOT_ASCII.test(directory)) return `${directory}/`;
  process.chdir(directory);
  return "";
}

/** Gives the stats of each place in `names`, to be asked for in order. They are taken a few ahead, as `enter` allows. */
export function statsInside(directory: ByteString, names: readonly ByteString[]): (place: number) => Stats | undefined {
  if (NOT_ASCII.test(directory)) return () => undefined;
  let ahead: Stats[] = [];
  return (place) => {
    if (place % STATS_AHEAD === 0) {
      process.chdir(directory);
      ahead = names.slice(place, place + STATS_AHEAD).map((name) => lstatSync(native(name)));
    }
    return ahead[place % STATS_AHEAD];
  };
}
