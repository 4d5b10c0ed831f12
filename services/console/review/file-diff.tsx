/** One file of a diff. Each is read by itself, so that no file can keep another from being shown. */
import { useQuery } from "@tanstack/react-query";
import { ChevronRight, FileText, UnfoldVertical } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { HunkData } from "react-diff-view";
import type { DiffSummary } from "../../../schemas/http/workspace.js";
import { readUpTo, request, sessionPath } from "../data/api.js";
import type { Range } from "../data/changes.js";
import { rawPathOf } from "../data/paths.js";
import { hrefOf } from "../data/place.js";
import { countLines, hunksOf } from "../diff/hunks.js";
import { FileContent, imageTypeOf, readContent } from "../files/content.js";
import { Button } from "../ui/button.js";
import { bytes, counted } from "../ui/format.js";
import { Loaded } from "../ui/states.js";
import { CommentedHunks } from "./comments.js";
import type { useToggled } from "./toggled.js";
import { ChangeMark } from "./tree.js";

const MAX_PATCH_BYTES = 1024 * 1024;
/** A longer diff is drawn only on request. */
const MANY_LINES = 1000;
const WHOLE_FILE = 1_000_000;

type ChangedFile = DiffSummary["files"][number];
type Patch = { hunks: HunkData[]; isBinary: boolean; isCut: boolean };

interface Props {
  readonly range: Range;
  /** The run that has the newer files. */
  readonly runId: string | null;
  readonly file: ChangedFile;
  readonly isSplit: boolean;
  /** The files that are folded away, by their raw paths. */
  readonly folding: ReturnType<typeof useToggled>;
}

async function readPatch(
  { sessionId, query }: Range,
  raw_path: string,
  context: number | undefined,
  signal: AbortSignal,
): Promise<Patch> {
  const response = await request(sessionPath(sessionId, "diff"), { ...query, raw_path, context }, { signal });
  const { blob, isCut } = await readUpTo(response, MAX_PATCH_BYTES);
  const text = await blob.text();
  return { hunks: hunksOf(text), isBinary: /^GIT binary patch$/m.test(text), isCut };
}

export function FileDiff({ range, runId, file, isSplit, folding: [folded, toggle] }: Props): ReactNode {
  const { path, change, old_mode, new_mode } = file;
  const raw = rawPathOf(file);
  const isOpen = !folded.has(raw);
  const [context, setContext] = useState<number>();
  const isPicture = imageTypeOf(path) !== undefined && new_mode?.startsWith("100");
  const patch = useQuery({
    queryKey: ["patch", range, raw, context],
    queryFn: ({ signal }) => readPatch(range, raw, context, signal),
    enabled: !isPicture,
    placeholderData: (earlier) => earlier,
  });
  const lines = countLines(patch.data?.hunks ?? []);
  return (
    <section className="file-diff" aria-label={path}>
      <header>
        <button type="button" className="grow" aria-expanded={isOpen} onClick={() => toggle(raw)}>
          <ChevronRight className="chevron" />
          <ChangeMark change={change} />
          <code>{path}</code>
        </button>
        {old_mode && new_mode && old_mode !== new_mode && <small>{`${old_mode} → ${new_mode}`}</small>}
        {lines.added > 0 && <small data-tone="good">+{lines.added}</small>}
        {lines.deleted > 0 && <small data-tone="bad">−{lines.deleted}</small>}
        {change === "modified" && lines.all > 0 && (
          <Button
            className="quiet icon"
            label="Show all lines"
            aria-pressed={context !== undefined}
            action={() => setContext(context ? undefined : WHOLE_FILE)}
          >
            <UnfoldVertical />
          </Button>
        )}
        {change !== "deleted" && (
          <a
            className="button quiet icon"
            aria-label="View file"
            title="View file"
            href={hrefOf({ session: range.sessionId, view: "files", run: runId ?? undefined, path: raw })}
          >
            <FileText />
          </a>
        )}
      </header>
      {isOpen && isPicture && <NewPicture range={range} runId={runId} file={file} />}
      {isOpen && !isPicture && (
        <Loaded query={patch} failure="This file cannot be compared">
          {(data) => (
            <Lines sessionId={range.sessionId} file={file} patch={data} isSplit={isSplit && change === "modified"} />
          )}
        </Loaded>
      )}
    </section>
  );
}

function sizesOf({ old_size, new_size }: ChangedFile): string {
  return [old_size, new_size].flatMap((size) => (size === undefined ? [] : bytes(size))).join(" → ");
}

function Lines({
  sessionId,
  file,
  patch,
  isSplit,
}: {
  sessionId: string;
  file: ChangedFile;
  patch: Patch;
  isSplit: boolean;
}): ReactNode {
  const [isWanted, setWanted] = useState(false);
  const { all } = countLines(patch.hunks);
  if (patch.isBinary) return <p className="aside">A binary file, or one too large to compare: {sizesOf(file)}.</p>;
  if (all === 0)
    return <p className="aside">{file.change === "modified" ? "Its content is the same." : "An empty file."}</p>;
  if (all > MANY_LINES && !isWanted)
    return (
      <p className="aside">
        <Button action={() => setWanted(true)}>Show {counted(all, "line")}</Button>
      </p>
    );
  return (
    <>
      <CommentedHunks sessionId={sessionId} path={file.path} hunks={patch.hunks} isSplit={isSplit} />
      {patch.isCut && <p className="aside">This change is too large to show whole. The patch has the rest.</p>}
    </>
  );
}

function NewPicture({ range, runId, file }: Pick<Props, "range" | "runId" | "file">): ReactNode {
  const query = { run_id: runId ?? undefined, save_point: range.query.save_point, raw_path: rawPathOf(file) };
  const content = useQuery({
    queryKey: ["picture", range, query],
    queryFn: async ({ signal }) =>
      readContent(file.path, await request(sessionPath(range.sessionId, "files"), query, { signal })),
    gcTime: 10_000,
  });
  return (
    <div className="aside">
      <Loaded query={content} failure="This picture cannot be shown">
        {(data) => <FileContent name={file.path} content={data} />}
      </Loaded>
      <p>{sizesOf(file)}</p>
    </div>
  );
}
