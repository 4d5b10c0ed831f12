/** A diff's files, one below the other, beside their tree. On a phone the tree opens above them. */
import { ListTree } from "lucide-react";
import { type ReactNode, useMemo, useRef, useState } from "react";
import { VList, type VListHandle } from "virtua";
import type { DiffSummary } from "../../../schemas/http/workspace.js";
import type { Range } from "../data/changes.js";
import { rawPathOf } from "../data/paths.js";
import { Button } from "../ui/button.js";
import { counted } from "../ui/format.js";
import { Empty } from "../ui/states.js";
import { FileDiff } from "./file-diff.js";
import { useToggled } from "./toggled.js";
import { Tree } from "./tree.js";

/** The file that is this far below the list's top edge is the one being read. */
const READING_PX = 24;

interface Props {
  readonly range: Range;
  readonly summary: DiffSummary;
  readonly isSplit: boolean;
}

export function ChangedFiles({ range, summary, isSplit }: Props): ReactNode {
  const { total, added, modified, deleted } = summary;
  const kinds = Object.entries({ added, modified, deleted }).flatMap(([kind, count]) =>
    count > 0 ? `${count.toLocaleString("en")} ${kind}` : [],
  );
  const list = useRef<VListHandle>(null);
  const folding = useToggled();
  const [filter, setFilter] = useState("");
  const [current, setCurrent] = useState(0);
  const [showsTree, setShowsTree] = useState(false);
  const files = useMemo(() => {
    const wanted = filter.trim().toLowerCase();
    return summary.files.filter(({ path }) => path.toLowerCase().includes(wanted));
  }, [summary, filter]);
  const choose = (at: number): void => {
    setShowsTree(false);
    setCurrent(at);
    list.current?.scrollToIndex(at);
  };
  return (
    <div className="review">
      <div className="review-files" data-open={showsTree}>
        <div className="row">
          <p className="facts grow">
            <b>{counted(total, "file")}</b>: {kinds.join(", ")}
            {total > summary.files.length &&
              `. The first ${summary.files.length.toLocaleString("en")} are shown, and the patch has all.`}
          </p>
          <Button
            className="quiet icon narrow-only"
            label="Find a file"
            aria-pressed={showsTree || filter !== ""}
            action={() => setShowsTree(!showsTree)}
          >
            <ListTree />
          </Button>
        </div>
        <input
          aria-label="Filter the files"
          placeholder="Filter the files"
          value={filter}
          onChange={({ target }) => {
            setFilter(target.value);
            list.current?.scrollTo(0);
          }}
        />
        <Tree files={files} current={current} onChoose={choose} />
      </div>
      {files.length === 0 ? (
        <Empty title="No file matches">None of the changed files has that in its path.</Empty>
      ) : (
        <VList
          ref={list}
          className="diffs"
          data={files}
          itemSize={240}
          bufferSize={400}
          tabIndex={0}
          role="region"
          aria-label="Changed files"
          onScroll={(offset) => setCurrent(list.current?.findItemIndex(offset + READING_PX) ?? 0)}
        >
          {(file) => (
            <div key={rawPathOf(file)} className="diff-slot">
              <FileDiff range={range} runId={summary.to} file={file} isSplit={isSplit} folding={folding} />
            </div>
          )}
        </VList>
      )}
    </div>
  );
}
