/** The changed files by folder. A chain of folders with nothing else in them takes one line. */
import { ChevronRight } from "lucide-react";
import { type ReactNode, useMemo } from "react";
import { VList } from "virtua";
import type { DiffSummary } from "../../../schemas/http/workspace.js";
import { useToggled } from "./toggled.js";

type Files = DiffSummary["files"];
type Entry = { names: string[]; at: number };
/** `at` is a file's place in the summary. A folder has none. */
type Line = { path: string; name: string; depth: number; at?: number };

const MAX_INDENT = 10;

function linesOf(entries: Entry[], closed: ReadonlySet<string>, shared = 0, depth = 0): Line[] {
  const groups = new Map<string | number, Entry[]>();
  for (const entry of entries) {
    const key = entry.names.length > shared + 1 ? (entry.names[shared] ?? "") : entry.at;
    const group = groups.get(key) ?? [];
    group.push(entry);
    groups.set(key, group);
  }
  return [...groups].flatMap(([key, members]): Line[] => {
    const names = members[0]?.names ?? [];
    if (typeof key === "number") return [{ path: names.join("/"), name: names.at(-1) ?? "", depth, at: key }];
    let end = shared + 1;
    while (members.every((one) => one.names.length > end + 1 && one.names[end] === names[end])) end++;
    const path = names.slice(0, end).join("/");
    const folder = { path, name: names.slice(shared, end).join("/"), depth };
    return closed.has(path) ? [folder] : [folder, ...linesOf(members, closed, end, depth + 1)];
  });
}

export function ChangeMark({ change }: { change: Files[number]["change"] }): ReactNode {
  return (
    <span className="change-mark" data-change={change} role="img" aria-label={change} title={change}>
      {change[0]?.toUpperCase()}
    </span>
  );
}

interface Props {
  readonly files: Files;
  /** The place in `files` of the one that is being read. */
  readonly current: number;
  readonly onChoose: (at: number) => void;
}

export function Tree({ files, current, onChoose }: Props): ReactNode {
  const [closed, toggle] = useToggled();
  const lines = useMemo(
    () =>
      linesOf(
        files.map(({ path }, at) => ({ names: path.split("/"), at })),
        closed,
      ),
    [files, closed],
  );
  return (
    <VList className="tree" data={lines} itemSize={28} role="navigation" aria-label="Tree of changed files">
      {({ path, name, depth, at }) => {
        const file = at === undefined ? undefined : files[at];
        return (
          <button
            key={`${at} ${path}`}
            type="button"
            className="item"
            title={path}
            style={{ paddingLeft: 8 + Math.min(depth, MAX_INDENT) * 12 }}
            aria-expanded={file ? undefined : !closed.has(path)}
            aria-current={at === current || undefined}
            onClick={() => (at === undefined ? toggle(path) : onChoose(at))}
          >
            {file ? <ChangeMark change={file.change} /> : <ChevronRight className="chevron" />}
            <span className="clip">{name}</span>
          </button>
        );
      }}
    </VList>
  );
}
