import { statSync, truncateSync } from "node:fs";
import { basename, dirname } from "node:path";
import { toByteString } from "../../../shared/checkpoint/tree.js";
import { Stamper } from "./stamper.js";

/** The result takes back whatever has been appended to the file since, and gives it its old time again. */
export function noteEndOf(path: string): () => Promise<void> {
  const { size, mtimeNs } = statSync(path, { bigint: true });
  return async () => {
    const now = statSync(path, { bigint: true });
    if (now.size < size || (now.size === size && now.mtimeNs === mtimeNs)) return;
    truncateSync(path, Number(size));
    const stamper = new Stamper();
    await stamper.stamp([{ folder: toByteString(dirname(path)), name: toByteString(basename(path)), mtimeNs }]);
    await stamper.end();
  };
}
