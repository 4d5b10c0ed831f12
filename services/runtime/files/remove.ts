import { randomUUID } from "node:crypto";
import { chmodSync, closeSync, lstatSync, openSync, readdirSync, renameSync, rmdirSync, unlinkSync } from "node:fs";
import type { ByteString } from "../../../shared/checkpoint/tree.js";
import { native } from "./paths.js";

/** Well inside both the longest path and the stack. */
const MAX_DEPTH_BYTES = 1024;

/** Removes an entry and all below it, whatever its modes and however deep. It never follows a link. */
export function removeTree(path: ByteString): void {
  const found = lstatSync(native(path), { throwIfNoEntry: false });
  if (found?.isDirectory()) {
    emptyDirectory(path);
    rmdirSync(native(path));
  } else if (found) {
    unlinkSync(native(path));
  }
}

/** Goes by the directory's descriptor, since the entry's whole path may be longer than the kernel takes. */
export function removeFrom(directory: ByteString, name: ByteString): void {
  const opened = openSync(native(directory), "r");
  try {
    removeTree(`/proc/self/fd/${opened}/${name}`);
  } finally {
    closeSync(opened);
  }
}

export function emptyDirectory(root: ByteString): void {
  let lifted = 0;
  const empty = (path: ByteString): void => {
    for (const name of readdirSync(native(path), "latin1")) {
      const child = `${path}/${name}`;
      if (!lstatSync(native(child)).isDirectory()) {
        unlinkSync(native(child));
        continue;
      }
      chmodSync(native(child), 0o700);
      // What lies too deep to be named is moved up, and emptied in a later round.
      if (child.length > MAX_DEPTH_BYTES && path !== root) {
        renameSync(native(child), native(`${root}/${randomUUID()}`));
        lifted++;
      } else {
        empty(child);
        rmdirSync(native(child));
      }
    }
  };
  if ((lstatSync(native(root)).mode & 0o700) !== 0o700) chmodSync(native(root), 0o700);
  for (let before = -1; before < lifted; ) {
    before = lifted;
    empty(root);
  }
}
