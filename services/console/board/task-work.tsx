/** What a Task has changed. */
import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { download, pathOf, readUpTo, request } from "../data/api.js";
import { countLines, Hunks, hunksOf } from "../diff/hunks.js";
import { Button } from "../ui/button.js";
import { counted } from "../ui/format.js";
import { Loaded } from "../ui/states.js";

const MAX_PATCH_BYTES = 2 * 1024 * 1024;
/** Of a larger change, the rest of the files are drawn on request. */
const OPEN_FILES = 20;
const OPEN_LINES = 500;

/** A reviewer may not be let into the session, so this reads the Task's own patch, which comes only whole. */
export function Work({ id, runId }: { id: string; runId: string }): ReactNode {
  const path = pathOf("company", "tasks", id, "diff");
  const patch = useQuery({
    queryKey: ["task diff", id, runId],
    queryFn: async () => {
      const { blob, isCut } = await readUpTo(await request(path), MAX_PATCH_BYTES);
      const parts = (await blob.text()).split(/^(?=diff --git )/m).filter(Boolean);
      return {
        isCut,
        files: parts.map((part) => ({
          name: /^diff --git "?a\/(.*?)"? "?b\/\1"?$/m.exec(part)?.[1] ?? "",
          hunks: hunksOf(part),
        })),
      };
    },
  });
  const [shown, setShown] = useState<readonly number[]>([]);
  return (
    <Loaded query={patch} failure="Its changes cannot be shown">
      {({ files, isCut }) => (
        <>
          <div className="row">
            <h2 className="grow">{counted(files.length, "file")} changed</h2>
            <Button action={() => download("task.patch", path, {})}>Download the patch</Button>
          </div>
          {isCut && (
            <p className="note">
              This change is too large to show whole, and has more files than these. The patch has all.
            </p>
          )}
          {files.map(({ name, hunks }, at) => {
            const { all } = countLines(hunks);
            const isDrawn = shown.includes(at) || (at < OPEN_FILES && all <= OPEN_LINES);
            const key = `${at} ${name}`;
            return (
              <section key={key} className="file-diff" aria-label={name}>
                <p className="edit-path wraps">{name}</p>
                {all === 0 && <p className="aside">It has no lines to show.</p>}
                {all > 0 && isDrawn && <Hunks path={name} hunks={hunks} />}
                {all > 0 && !isDrawn && (
                  <p className="aside">
                    <Button action={() => setShown([...shown, at])}>Show {counted(all, "line")}</Button>
                  </p>
                )}
              </section>
            );
          })}
        </>
      )}
    </Loaded>
  );
}
