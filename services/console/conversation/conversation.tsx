/** A session's turns, after those that it inherited. */
import { GitFork } from "lucide-react";
import { type ReactNode, useRef } from "react";
import { hrefOf } from "../data/place.js";
import { titleOf } from "../data/sessions.js";
import { type History, loadEarlier, useHistory } from "../data/turns.js";
import { isOver, standingOf } from "../fold/history.js";
import { Button } from "../ui/button.js";
import { Scrolling } from "../ui/scrolling.js";
import { Empty, Loading } from "../ui/states.js";
import { Reply } from "./reply.js";
import { useSetupOutput } from "./setup.js";
import { Turn } from "./turn.js";

/** The composer is there before the history is, so that whoever goes on typing types into it. */
export function Conversation({ id, history }: { id: string; history: History | undefined }): ReactNode {
  // It is laid out from its end, so it stays there as text arrives, and stays put as earlier turns are added.
  const scroller = useRef<HTMLDivElement>(null);
  return (
    <div className="conversation">
      <Scrolling ref={scroller} className="from-end" role="region" aria-label="Conversation">
        <div className="column turns">
          {history ? <Turns history={history} /> : <Loading />}
          {history?.turns.length === 0 && <Empty title="No turns yet">Send a message to begin.</Empty>}
        </div>
      </Scrolling>
      <div className="column">
        <Reply id={id} history={history} onSent={() => scroller.current?.scrollTo(0, 0)} />
      </div>
    </div>
  );
}

function Turns({ history }: { history: History }): ReactNode {
  const { session, turns, moves, has_earlier, until } = history;
  const head = turns.find((turn) => !isOver(turn));
  const hasBegun = turns.some(({ status }) => status === "COMPLETED");
  const setupOutput = useSetupOutput(!hasBegun && head?.status === "PENDING" ? session.session_id : undefined);
  return (
    <>
      {has_earlier && (
        <Button className="earlier" action={() => loadEarlier(history)}>
          Load earlier turns
        </Button>
      )}
      {turns.map((turn) =>
        turn.operation === "fork" && session.forked_from && turn.status === "COMPLETED" ? (
          <Inherited key={turn.run_id} origin={session.forked_from} forkedAt={session.created_at} />
        ) : (
          <Turn
            key={turn.run_id}
            turn={turn}
            standing={standingOf(turn, moves)}
            isInherited={until !== undefined}
            waitsFor={isOver(turn) || head === turn ? undefined : head?.number}
            setupOutput={head === turn ? setupOutput : undefined}
          />
        ),
      )}
    </>
  );
}

function Inherited({
  origin,
  forkedAt,
}: {
  origin: { session_id: string; run_id: string };
  forkedAt: string;
}): ReactNode {
  const { data, isPending } = useHistory(origin.session_id, origin.run_id);
  if (isPending) return <Loading />;
  // The parent's id may have been used again.
  const parent = data && data.session.created_at < forkedAt ? data : undefined;
  return (
    <>
      {parent && <Turns history={parent} />}
      <p className="divider">
        <GitFork />
        {parent ? (
          <span className="clip">
            Forked from turn {parent.turns.at(-1)?.number} of{" "}
            <a href={hrefOf({ session: origin.session_id })}>{titleOf(parent.session)}</a>
          </span>
        ) : (
          "Forked from a session that you cannot open. The agent still has its conversation."
        )}
      </p>
    </>
  );
}
