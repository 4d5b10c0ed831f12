/** Attempts at one task, side by side. */
import type { ReactNode } from "react";
import { Virtualizer } from "virtua";
import type { TurnRow } from "../../../schemas/http/turns.js";
import { Asking } from "../conversation/asking.js";
import { useChanges, wholeSession } from "../data/changes.js";
import { useRun } from "../data/news.js";
import { rawPathOf } from "../data/paths.js";
import { hrefOf } from "../data/place.js";
import { titleOf } from "../data/sessions.js";
import { type History, useHistory } from "../data/turns.js";
import { latestPrompt } from "../fold/history.js";
import { Bar } from "../frame/bar.js";
import { useSeeing } from "../home/attention.js";
import { Markdown, Output } from "../text/markdown.js";
import { counted, dollars, duration } from "../ui/format.js";
import { Scrolling } from "../ui/scrolling.js";
import { Empty, Loaded } from "../ui/states.js";
import { Status } from "../ui/status.js";
import { Elapsed } from "../ui/time.js";
import { FileDiff } from "./file-diff.js";
import { TakeHome } from "./take-home.js";
import { useToggled } from "./toggled.js";

const MAX_ATTEMPTS = 16;

export default function Compare({ ids }: { ids: readonly string[] }): ReactNode {
  const first = useHistory(ids[0]).data?.session;
  return (
    <>
      <Bar title={first ? `Attempts: ${titleOf(first)}` : "Attempts"} />
      {ids.length === 0 && (
        <Empty title="Nothing to compare">Start a session with several attempts, or fork a turn twice.</Empty>
      )}
      <div className="attempts">
        {[...new Set(ids)].slice(0, MAX_ATTEMPTS).map((id, at) => (
          <Attempt key={id} id={id} number={at + 1} />
        ))}
      </div>
    </>
  );
}

function Attempt({ id, number }: { id: string; number: number }): ReactNode {
  const query = useHistory(id);
  useSeeing(query.data?.session);
  return (
    <section className="attempt" aria-label={`Attempt ${number}`}>
      <Loaded query={query} failure="This attempt cannot be shown">
        {(history) => <Work history={history} number={number} />}
      </Loaded>
    </section>
  );
}

function Work({ history, number }: { history: History; number: number }): ReactNode {
  const whole = wholeSession(history);
  // What the attempts have in common would only hide how they differ.
  const range = { ...whole, query: { ...whole.query, since: "fork" } };
  const { data: changes } = useChanges(range);
  const folding = useToggled();
  const turn = latestPrompt(history.turns, history.moves);
  return (
    <>
      <div className="toolbar">
        <h2 className="grow">
          <a href={hrefOf({ session: range.sessionId })}>Attempt {number}</a>
        </h2>
        <TakeHome history={history} range={whole} />
      </div>
      <Scrolling className="attempt-work">
        <Virtualizer>
          <div className="stack tight diff-slot">
            {turn ? <Answer turn={turn} /> : <p className="muted">It has had no prompt yet.</p>}
            {changes && <h3>{changes.total === 0 ? "No changes" : `${counted(changes.total, "file")} changed`}</h3>}
          </div>
          {changes?.files.map((file) => (
            <div key={rawPathOf(file)} className="diff-slot">
              <FileDiff range={range} runId={changes.to} file={file} isSplit={false} folding={folding} />
            </div>
          ))}
        </Virtualizer>
      </Scrolling>
    </>
  );
}

/** How the latest prompt went, and the agent's last words. */
function Answer({ turn }: { turn: TurnRow }): ReactNode {
  const { items, waiting, ending } = useRun(turn);
  const { status, component, cost, created_at, ended_at } = turn;
  const words = items.findLast(({ kind }) => kind === "text");
  return (
    <>
      <p className="row facts">
        <Status status={status} />
        <span>{component.id}</span>
        {ended_at ? (
          <span>{duration(Date.parse(ended_at) - Date.parse(created_at))}</span>
        ) : (
          <Elapsed since={created_at} />
        )}
        {cost > 0 && <span>{dollars(cost)}</span>}
        <span>{counted(items.filter(({ kind }) => kind === "call").length, "tool call")}</span>
      </p>
      {words?.kind === "text" && (
        <Scrolling className="last-words">
          {words.isPlain ? <Output text={words.text} /> : <Markdown text={words.text} />}
        </Scrolling>
      )}
      {ending?.status === "ERROR" && <Scrolling className="failure">{ending.content}</Scrolling>}
      {waiting.length > 0 && <Asking key={waiting[0]?.tool_call_id} turn={turn} tools={waiting} />}
    </>
  );
}
