import type { Changes } from "../../schemas/checkpoint.js";
import { limits } from "../../schemas/limits.js";
import { head } from "../text.js";
import { sameChunks } from "./chunks.js";
import { asDirectory, listingOf, pairUp, sameBelow } from "./compare.js";
import type { CheckpointReader } from "./reader.js";
import { type ByteString, childPath, type DirectoryEntry, displayPath, type Entry } from "./tree.js";

/** The files and links that differ between two workspaces. `reader` must hold the packs of both. */
export async function summariseChanges(
  reader: CheckpointReader,
  before: DirectoryEntry | undefined,
  after: DirectoryEntry,
): Promise<Changes> {
  const changes: Changes = { total: 0, files: [] };
  const walk = async (path: ByteString, from?: DirectoryEntry, to?: DirectoryEntry): Promise<void> => {
    if (sameBelow(from, to)) return;
    for (const pair of pairUp(await listingOf(reader, from), await listingOf(reader, to))) {
      const name = (pair.before ?? pair.after)?.name ?? "";
      if (name === ".git") continue;
      const [was, is] = [pair.before, pair.after].map((entry) => (entry?.kind === "directory" ? undefined : entry));
      if ((was || is) && !sameContent(was, is) && changes.total++ < limits.listedPaths) {
        const change = was && is ? "modified" : is ? "added" : "deleted";
        changes.files.push({ path: head(displayPath(childPath(path, name)), 512), change });
      }
      const [below, belowNow] = [asDirectory(pair.before), asDirectory(pair.after)];
      if (below || belowNow) await walk(childPath(path, name), below, belowNow);
    }
  };
  await walk("", before, after);
  return changes;
}

function sameContent(a: Entry | undefined, b: Entry | undefined): boolean {
  if (a?.kind === "file" && b?.kind === "file") return a.mode === b.mode && sameChunks(a.chunks, b.chunks);
  if (a?.kind === "symlink" && b?.kind === "symlink") return a.target === b.target;
  return a?.kind === b?.kind;
}
