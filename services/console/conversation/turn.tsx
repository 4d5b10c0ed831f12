/** One turn: the prompt, the answer as it comes, and how it ended. */
import { History, Paperclip } from "lucide-react";
import { memo, type ReactNode } from "react";
import type { TurnRow } from "../../../schemas/http/turns.js";
import { useRun } from "../data/news.js";
import { rawPathOf } from "../data/paths.js";
import { hrefOf } from "../data/place.js";
import type { Standing } from "../fold/history.js";
import type { Ending } from "../fold/transcript.js";
import { promptOf } from "../session/turn-names.js";
import { CodeBlock } from "../text/code.js";
import { Output } from "../text/markdown.js";
import { messageOf } from "../ui/format.js";
import { Scrolling } from "../ui/scrolling.js";
import { Asking } from "./asking.js";
import { Items } from "./items.js";
import { SetupOutput } from "./setup.js";
import { StoppedWork } from "./stopped-work.js";
import { Todos } from "./todos.js";
import { TurnFooter } from "./turn-footer.js";

interface Props {
  readonly turn: TurnRow;
  readonly standing: Standing;
  readonly isInherited: boolean;
  /** The number of the turn at the head of the session. */
  readonly waitsFor?: number;
  /** Given while it waits for the agent's `setup`. */
  readonly setupOutput?: string;
}

export const Turn = memo(function Turn({ turn, standing, isInherited, waitsFor, setupOutput }: Props): ReactNode {
  const { items, waiting, ending, problem, isLoaded, isPlain } = useRun(turn);
  const changed = ending?.sandbox.changes?.total;
  // A script has no conversation, so without changes it has left nothing to keep.
  const offersWork = standing === "set-aside" && !isInherited && isLoaded && !(isPlain && changed === 0);
  const ahead = waitsFor === undefined ? "a worker" : `turn ${waitsFor}`;
  const delay = setupOutput === undefined ? (turn.warning ?? `Waits for ${ahead}`) : "Waits for the setup";
  const name = `${isInherited ? "inherited " : ""}turn ${turn.number}`;
  return (
    <article
      className="turn"
      aria-label={name}
      data-standing={standing}
      aria-busy={!isLoaded && turn.status !== "PENDING"}
    >
      <Prompt turn={turn} />
      {setupOutput !== undefined && <SetupOutput text={setupOutput} />}
      <Items items={items} />
      {problem !== undefined && !isLoaded && <p className="problem">{messageOf(problem)}</p>}
      <Todos items={items} />
      {waiting.length > 0 && !isInherited && <Asking key={waiting[0]?.tool_call_id} turn={turn} tools={waiting} />}
      {ending && <Outcome ending={ending} isSilent={items.length === 0} />}
      {offersWork && <StoppedWork turn={turn} changed={changed} />}
      <TurnFooter turn={turn} standing={standing} ending={ending} isInherited={isInherited} delay={delay} />
    </article>
  );
});

function Prompt({ turn }: { turn: TurnRow }): ReactNode {
  const { operation, attachments, session_id, run_id } = turn;
  if (operation && operation !== "command")
    return (
      <p className="operation">
        <History /> <span>{promptOf(turn)}</span>
      </p>
    );
  const uploads = {
    session: session_id,
    view: "files",
    run: run_id,
    path: rawPathOf({ path: `.agno/uploads/${run_id}` }),
  };
  return (
    <div className="prompt">
      <Scrolling className={operation ? "mono" : undefined}>{promptOf(turn)}</Scrolling>
      {attachments.length > 0 && (
        <div className="row">
          {[...new Set(attachments)].map((name) => (
            <a key={name} className="chip" href={hrefOf(uploads)}>
              <Paperclip /> <span className="clip">{name}</span>
            </a>
          ))}
        </div>
      )}
    </div>
  );
}

function Outcome({ ending, isSilent }: { ending: Ending; isSilent: boolean }): ReactNode {
  const { status, content, errorType, structuredOutput } = ending;
  if (status === "ERROR")
    return (
      <Scrolling className="failure">
        <code>{errorType}</code> {content}
      </Scrolling>
    );
  if (structuredOutput !== undefined)
    return <CodeBlock text={JSON.stringify(structuredOutput, null, 2)} language="json" />;
  return status === "COMPLETED" && isSilent && content !== "" && <Output text={content} />;
}
