import type { ByteString } from "../../../shared/checkpoint/tree.js";

const NOT_ASCII = /[\x80-\xff]/;

/** A path as Node must be given it, so that its bytes reach the kernel unchanged. */
export function native(path: ByteString): string | Buffer {
  return NOT_ASCII.test(path) ? Buffer.from(path, "latin1") : path;
}
