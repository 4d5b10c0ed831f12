/** A turn's number and state, with its time, its cost and its changes. */
import type { ReactNode } from "react";
import type { TurnRow } from "../../../schemas/http/turns.js";
import { useChanges } from "../data/changes.js";
import { hrefOf } from "../data/place.js";
import { cancelRun } from "../data/runs.js";
import { isOver, type Standing } from "../fold/history.js";
import type { Ending } from "../fold/transcript.js";
import { MoveButtons } from "../session/moves.js";
import { Button } from "../ui/button.js";
import { counted, dollars, duration } from "../ui/format.js";
import { Badge, Status } from "../ui/status.js";
import { Elapsed } from "../ui/time.js";

interface Props {
  readonly turn: TurnRow;
  readonly standing: Standing;
  readonly ending: Ending | undefined;
  readonly isInherited: boolean;
  /** Why it has not started, if it has not. */
  readonly delay: string;
}

export function TurnFooter({ turn, standing, ending, isInherited, delay }: Props): ReactNode {
  const { number, status, component, cost, created_at, ended_at, operation } = turn;
  const changed = status === "COMPLETED" || standing === "kept" ? ending?.sandbox.changes?.total : undefined;
  return (
    <footer className="row facts">
      <b>
        {isInherited ? "Inherited turn" : "Turn"} {number}
      </b>
      {standing === "undone" ? <Badge>Undone</Badge> : <Status status={status} />}
      {standing === "kept" && <Badge tone="good">Work kept</Badge>}
      {!operation && <span>{component.id}</span>}
      {ended_at ? (
        <span>{duration(Date.parse(ended_at) - Date.parse(created_at))}</span>
      ) : (
        <Elapsed since={created_at} />
      )}
      {cost > 0 && <span>{dollars(cost)}</span>}
      {changed !== undefined && <ChangesLink turn={turn} total={changed} words="changed" />}
      {turn.save_point !== undefined && <ChangesSoFar turn={turn} />}
      {turn.is_stopping && <span>Stopping…</span>}
      {status === "PENDING" && <span>{delay}</span>}
      {status === "PENDING" && (
        <Button className="quiet small" label={`Cancel turn ${number}`} action={() => cancelRun(turn)}>
          Cancel
        </Button>
      )}
      {isOver(turn) && !isInherited && <MoveButtons turn={turn} />}
    </footer>
  );
}

function ChangesLink({ turn, total, words }: { turn: TurnRow; total: number; words: string }): ReactNode {
  const href = hrefOf({ session: turn.session_id, view: "changes", run: turn.run_id });
  return (
    total > 0 && (
      <a href={href}>
        {counted(total, "file")} {words}
      </a>
    )
  );
}

function ChangesSoFar({ turn }: { turn: TurnRow }): ReactNode {
  const query = { of: turn.run_id, save_point: turn.save_point };
  const { data } = useChanges({ sessionId: turn.session_id, query, version: "" }, 1);
  return <ChangesLink turn={turn} total={data?.total ?? 0} words="changed so far" />;
}
