/** The changes of one turn, of several or of the whole session, reviewed like a pull request. */
import { Columns2 } from "lucide-react";
import type { ReactNode } from "react";
import type { TurnRow } from "../../../schemas/http/turns.js";
import { type Range, useChanges, versionOf, wholeSession } from "../data/changes.js";
import { go, type Place } from "../data/place.js";
import { useStored } from "../data/stored.js";
import { type History, useTurn } from "../data/turns.js";
import { TurnNote, TurnPicker } from "../session/turn-picker.js";
import { Button } from "../ui/button.js";
import { Empty, Loaded } from "../ui/states.js";
import { ChangedFiles } from "./changed-files.js";
import { SendComments } from "./comments.js";
import { PublishButton } from "./publish.js";
import { TakeHome } from "./take-home.js";

const START = "start";

function rangeAt(history: History, { run, from }: Place, turn: TurnRow | undefined): Range {
  if (!run && (!from || from === START)) return wholeSession(history);
  const ends = from ? { from: from === START ? undefined : from, to: run, since: "import" } : { of: run };
  const query = { ...ends, save_point: turn?.save_point };
  return { sessionId: history.session.session_id, query, version: versionOf(turn ?? history.turns.at(-1)) };
}

export default function Review({ history, place }: { history: History; place: Place }): ReactNode {
  const turn = useTurn(history, place.run);
  const since = useTurn(history, place.from === START ? undefined : place.from);
  const range = rangeAt(history, place, turn);
  const [isSplit, changeSplit] = useStored<boolean>("side by side", false);
  const starts = [
    ["", "This turn only"],
    [START, "Since the start"],
  ] as const;
  return (
    <>
      <div className="toolbar">
        <TurnPicker
          label="Changes of"
          history={history}
          value={place.run ?? ""}
          chosen={turn}
          others={[["", "The whole session"]]}
          onChange={(run) => go({ ...place, run, from: undefined })}
        />
        {turn && (
          <TurnPicker
            label="Since"
            history={history}
            value={place.from ?? ""}
            chosen={since}
            others={starts}
            before={turn.number}
            onChange={(from) => go({ ...place, from })}
          />
        )}
        <span className="grow" />
        <Button className="wide-only" aria-pressed={isSplit} action={() => changeSplit((now) => !now)}>
          <Columns2 /> Side by side
        </Button>
        <SendComments history={history} />
        <TakeHome history={history} range={range} runId={place.run} />
        <PublishButton history={history} />
      </div>
      <TurnNote history={history} turn={turn} />
      <Changes key={`${place.run} ${place.from}`} range={range} isSplit={isSplit && innerWidth > 760} />
    </>
  );
}

function Changes({ range, isSplit }: { range: Range; isSplit: boolean }): ReactNode {
  return (
    <Loaded query={useChanges(range)} failure="These turns cannot be compared">
      {(summary) =>
        summary.total === 0 ? (
          <Empty title="No changes">The files are the same, apart from any that git would ignore.</Empty>
        ) : (
          <ChangedFiles range={range} summary={summary} isSplit={isSplit} />
        )
      }
    </Loaded>
  );
}
