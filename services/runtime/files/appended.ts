import { statSync, truncateSync } from "node:fs";
import { toByteString } from "../../../shared/checkpoint/tree.js";
import { prepareToSetTimes } from "./times.js";

/** The result takes back whatever has been appended to the file since, and the time that this gave it. */
export function noteEndOf(path: string): () => Promise<void> {
  const { size, mtimeNs } = statSync(path, { bigint: true });
  return async () => {
    if (statSync(path, { bigint: true }).size <= size) return;
    truncateSync(path, Number(size));
    await prepareToSetTimes()(() => [[toByteString(path), mtimeNs]], true);
  };
}
