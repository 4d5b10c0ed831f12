/** Comments on lines. They are kept in the browser until they go to the agent, all in one message. */
import { MessageSquare, Trash2 } from "lucide-react";
import { type KeyboardEvent, type ReactNode, useMemo, useState } from "react";
import { type ChangeData, getChangeKey, type HunkData, type RenderGutter } from "react-diff-view";
import { useUsualComponent } from "../conversation/reply.js";
import { randomId } from "../data/api.js";
import { go } from "../data/place.js";
import { startRun } from "../data/runs.js";
import { useStored } from "../data/stored.js";
import type { History } from "../data/turns.js";
import { Hunks } from "../diff/hunks.js";
import { Button } from "../ui/button.js";
import { Confirm, openDialog } from "../ui/dialog.js";
import type { Fields } from "../ui/form.js";
import { counted, firstLine } from "../ui/format.js";

interface Spot {
  readonly path: string;
  readonly line: number;
  readonly isDeleted: boolean;
  /** The line's text. A comment is shown only beside a line that still reads so. */
  readonly code: string;
}

type Comment = Spot & { readonly text: string };

const NONE: readonly Comment[] = [];

function useComments(sessionId: string): ReturnType<typeof useStored<readonly Comment[]>> {
  return useStored(`comments ${sessionId}`, NONE);
}

function spotOf(path: string, change: ChangeData): Spot {
  const line = change.type === "normal" ? change.newLineNumber : change.lineNumber;
  return { path, line, isDeleted: change.type === "delete", code: change.content };
}

function isAt(one: Spot, other: Spot): boolean {
  return (
    one.path === other.path && one.line === other.line && one.isDeleted === other.isDeleted && one.code === other.code
  );
}

function nameOf({ line, isDeleted }: Spot): string {
  return `${isDeleted ? "removed line" : "line"} ${line}`;
}

/** A file's lines are one stop for Tab, and the arrows move among them. */
function moveAmongLines(event: KeyboardEvent<HTMLElement>): void {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const all = [...(event.currentTarget.closest("table")?.querySelectorAll<HTMLElement>(".line-number") ?? [])];
  all[all.indexOf(event.currentTarget) + step]?.focus();
}

export function CommentedHunks({
  sessionId,
  path,
  hunks,
  isSplit,
}: {
  sessionId: string;
  path: string;
  hunks: HunkData[];
  isSplit: boolean;
}): ReactNode {
  const [comments, change] = useComments(sessionId);
  const [opened, setOpened] = useState<Spot>();
  const renderGutter = useMemo<RenderGutter>(
    () =>
      ({ change: line, side, renderDefault }) => {
        if (side !== (line.type === "delete" ? "old" : "new")) return renderDefault();
        const spot = spotOf(path, line);
        const open = (): void => {
          change((now) => (now.some((one) => isAt(one, spot)) ? now : [...now, { ...spot, text: "" }]));
          setOpened(spot);
        };
        return (
          <button
            type="button"
            className="line-number"
            aria-label={`Comment on ${nameOf(spot)}`}
            tabIndex={line === hunks[0]?.changes[0] ? 0 : -1}
            onClick={open}
            onKeyDown={moveAmongLines}
          >
            {spot.line}
          </button>
        );
      },
    [path, hunks, change],
  );
  // Only their places, so that typing in a comment does not draw the whole file again.
  const spots = JSON.stringify(comments.filter((one) => one.path === path).map(({ text: _, ...spot }) => spot));
  return useMemo(() => {
    const commented: Spot[] = JSON.parse(spots);
    const widgets = hunks
      .flatMap((hunk) => hunk.changes)
      .flatMap((line) => {
        const spot = commented.find((one) => isAt(one, spotOf(path, line)));
        if (!spot) return [];
        const key = getChangeKey(line);
        return [
          [
            key,
            <CommentBox
              key={key}
              sessionId={sessionId}
              spot={spot}
              isNew={opened !== undefined && isAt(spot, opened)}
            />,
          ],
        ];
      });
    return (
      <Hunks
        path={path}
        hunks={hunks}
        viewType={isSplit ? "split" : "unified"}
        renderGutter={renderGutter}
        widgets={Object.fromEntries(widgets)}
      />
    );
  }, [spots, hunks, path, sessionId, opened, isSplit, renderGutter]);
}

function CommentBox({ sessionId, spot, isNew }: { sessionId: string; spot: Spot; isNew: boolean }): ReactNode {
  const [comments, change] = useComments(sessionId);
  const write = (text: string): void => change((now) => now.map((one) => (isAt(one, spot) ? { ...one, text } : one)));
  return (
    <div className="comment">
      <textarea
        // biome-ignore lint/a11y/noAutofocus: the user has just asked for this box.
        autoFocus={isNew}
        aria-label={`Your comment on ${nameOf(spot)}`}
        placeholder="Say what should change here…"
        value={comments.find((one) => isAt(one, spot))?.text ?? ""}
        onChange={({ target }) => write(target.value)}
      />
      <Button
        className="quiet icon"
        label="Remove the comment"
        action={() => change((now) => now.filter((one) => !isAt(one, spot)))}
      >
        <Trash2 />
      </Button>
    </div>
  );
}

function messageOf(comments: readonly Comment[]): string {
  const parts = comments
    .toSorted((a, b) => a.path.localeCompare(b.path) || a.line - b.line)
    .map(
      (comment) => `${comment.path}, ${nameOf(comment)}:\n> ${firstLine(comment.code, 300)}\n${comment.text.trim()}`,
    );
  return ["Please address these review comments.", ...parts].join("\n\n");
}

export function SendComments({ history }: { history: History }): ReactNode {
  const { session } = history;
  const [all, change] = useComments(session.session_id);
  const component = useUsualComponent(history);
  const comments = all.filter(({ text }) => text.trim() !== "");
  if (comments.length === 0 || !component) return null;
  const verb = `Send ${counted(comments.length, "comment")}`;
  const review = (): void => {
    const key = randomId();
    const send = async ({ message = "" }: Fields): Promise<void> => {
      await startRun(session, { component, message, key });
      change(() => NONE);
      go({ session: session.session_id });
    };
    openDialog(
      `${verb} to ${component.id}`,
      <Confirm verb="Send" action={send}>
        <textarea name="message" aria-label="The message" rows={10} required defaultValue={messageOf(comments)} />
      </Confirm>,
    );
  };
  return (
    <Button className="primary" label={verb} action={review}>
      <MessageSquare /> <span className="wide-only">{verb}</span>
      <span className="narrow-only">{comments.length}</span>
    </Button>
  );
}
