import { lstatSync, type Stats } from "node:fs";
import type { ByteString } from "../../../shared/checkpoint/tree.js";

const NOT_ASCII = /[\x80-\xff]/;

/** A path as Node must be given it, so that its bytes reach the kernel unchanged. */
export function native(path: ByteString): string | Buffer {
  return NOT_ASCII.test(path) ? Buffer.from(path, "latin1") : path;
}

/**
 * From inside the directory, since walking down to it for each entry is a third of the kernel's work. Undefined where
 * Node cannot name the directory so. The caller goes back to the root.
 */
export function statsInside(directory: ByteString, names: readonly ByteString[]): Stats[] | undefined {
  if (native(directory) !== directory) return undefined;
  process.chdir(directory);
  return names.map((name) => lstatSync(native(name)));
}
