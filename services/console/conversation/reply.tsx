/** The composer of a session that exists. It says whether typing steers the running turn or queues behind it. */
import { Square } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import type { TurnRow } from "../../../schemas/http/turns.js";
import { useAccount } from "../data/account.js";
import { ApiError } from "../data/api.js";
import {
  type ComponentRef,
  cancelRun,
  componentOf,
  hasModel,
  isSameComponent,
  type Prompt,
  readyComputer,
  startRun,
  steerRun,
} from "../data/runs.js";
import { useShares } from "../data/shares.js";
import { type History, turnUnderWay, useHistory } from "../data/turns.js";
import { isOver, latestPrompt } from "../fold/history.js";
import { Button } from "../ui/button.js";
import { Select } from "../ui/form.js";
import { tell } from "../ui/toast.js";
import { Composer, type Delivery, type Written } from "./composer.js";

const MODES = [
  ["steer", "Steer"],
  ["interrupt", "Interrupt"],
  ["queue", "Queue"],
] as const;

/** The agent of the latest prompt, which in a new fork is one that it inherited. Null while that is being read. */
export function useUsualComponent(history: History | undefined): ComponentRef | null | undefined {
  const own = history && latestPrompt(history.turns, history.moves);
  const origin = own ? undefined : history?.session.forked_from;
  const parent = useHistory(origin?.session_id, origin?.run_id);
  if (!history || (origin && parent.isPending)) return null;
  const inherited = origin && parent.data && latestPrompt(parent.data.turns, parent.data.moves);
  return (own ?? inherited)?.component ?? componentOf(history.session);
}

export function Reply({
  id,
  history,
  onSent,
}: {
  id: string;
  history: History | undefined;
  onSent: () => void;
}): ReactNode {
  const { components } = useAccount();
  const usual = useUsualComponent(history);
  const access = useShares(id).data?.access;
  const [mode, setMode] = useState("steer");
  const hasAskedForComputer = useRef(false);
  if (access === "read") return <p className="set-aside">This session is shared with you for reading.</p>;
  const underWay = history && turnUnderWay(history);
  const last = history?.turns.findLast((turn) => !isOver(turn));

  const start = async (prompt: Prompt): Promise<void> => {
    await startRun({ session_id: id, user_id: history?.session.user_id }, prompt);
    hasAskedForComputer.current = false;
    onSent();
  };
  // Once for each message. A turn that has not ended has the computer, or is about to.
  const onTyping = (component: ComponentRef | undefined): void => {
    if (hasAskedForComputer.current || last) return;
    hasAskedForComputer.current = true;
    readyComputer(id, component, component !== undefined && hasModel(components, component));
  };
  const steer = async (turn: TurnRow, prompt: Prompt): Promise<void> => {
    try {
      await steerRun(turn, prompt, mode === "interrupt");
      setMode("steer");
      onSent();
    } catch (error) {
      if (!(error instanceof ApiError) || error.code !== "turn_ended") throw error;
      await start(prompt);
      tell(`Turn ${turn.number} had ended, so your message became the next turn.`);
    }
  };

  const deliveryOf = ({ component, needsOwnTurn }: Written): Delivery => {
    const queue = {
      send: start,
      verb: last ? "Queue" : "Send",
      hint: last && `This will run after turn ${last.number}.`,
    };
    const listens =
      underWay && !underWay.operation && !underWay.is_stopping && hasModel(components, underWay.component);
    if (!listens || needsOwnTurn || !isSameComponent(underWay.component, component)) return queue;
    const choice = <Select label="Delivery" className="quiet" options={MODES} value={mode} onChange={setMode} />;
    if (mode === "queue") return { ...queue, choice };
    const when = underWay.status === "PAUSED" ? "once you have answered it" : "at its next step";
    const hint =
      mode === "steer"
        ? `This steers turn ${underWay.number}: the agent reads it ${when}.`
        : `This stops the present command of turn ${underWay.number}, and the agent reads it at once.`;
    return { send: (prompt) => steer(underWay, prompt), verb: "Send", hint, choice };
  };

  const stop = underWay && (
    <Button label={`Stop turn ${underWay.number}`} disabled={underWay.is_stopping} action={() => cancelRun(underWay)}>
      <Square fill="currentColor" className="stop" /> <span className="wide-only">Stop</span>
    </Button>
  );
  return <Composer draftName={id} usual={usual} deliveryOf={deliveryOf} onTyping={onTyping} controls={stop} />;
}
