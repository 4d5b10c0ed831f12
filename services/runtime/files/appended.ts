import { statSync, truncateSync } from "node:fs";
import { basename, dirname } from "node:path";
import { toByteString } from "../../../shared/checkpoint/tree.js";
import { Stamper } from "./stamper.js";

/** The result takes back whatever has been appended to the file since, and the time that this gave it. */
export function noteEndOf(path: string): () => Promise<void> {
  const { size, mtimeNs } = statSync(path, { bigint: true });
  return async () => {
    if (statSync(path, { bigint: true }).size <= size) return;
    truncateSync(path, Number(size));
    const stamper = new Stamper();
    await stamper.stamp([{ folder: toByteString(dirname(path)), name: toByteString(basename(path)), mtimeNs }]);
    await stamper.end();
  };
}
