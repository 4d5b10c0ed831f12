/** A shell in the session's computer. It is opened only by a click, as it holds the session or costs a computer. */
import { type ReactNode, useEffect, useRef, useState } from "react";
import type { OpenedTerminal, TerminalEnd, TerminalEvent } from "../../../schemas/http/interactive.js";
import { post, sessionPath } from "../data/api.js";
import type { History } from "../data/turns.js";
import { isOver } from "../fold/history.js";
import { Button } from "../ui/button.js";
import { counted } from "../ui/format.js";
import { openScreen } from "./screen.js";

function endingOf({ status, reason, changed_files, has_stopped_work }: TerminalEnd, isCopy: boolean): string {
  const aside = has_stopped_work ? "Its work is set aside, and you can keep it from its turn." : "";
  if (status !== "COMPLETED") return `The terminal has ended. ${reason ?? ""} ${aside}`;
  const kept = isCopy ? "Its copy is thrown away." : `Its changes to ${counted(changed_files, "file")} are saved.`;
  return `The terminal has ended. ${kept} ${reason ?? ""}`;
}

export default function TerminalPanel({ history }: { history: History }): ReactNode {
  const sessionId = history.session.session_id;
  const [opened, setOpened] = useState<OpenedTerminal>();
  const [status, setStatus] = useState("");
  const [isLive, setLive] = useState(false);
  const holder = useRef<HTMLDivElement>(null);

  useEffect(() => {
    if (!opened || !holder.current) return;
    let hasEnded = false;
    const end = (words: string): void => {
      if (!hasEnded) setStatus(words);
      hasEnded = true;
      setLive(false);
    };
    const hear = (event: TerminalEvent): void => {
      if (event.event === "opened")
        setStatus(
          opened.copy
            ? "On a copy: nothing that you do here is kept."
            : "It holds the session. Changes are saved when you exit or close it.",
        );
      if (event.event === "notice") setStatus(event.message);
      if (event.event === "error") end(event.error);
      if (event.event === "ended") end(endingOf(event, opened.copy));
    };
    const path = sessionPath(sessionId, "terminals", opened.terminal_id, "ws");
    return openScreen(holder.current, path, hear, () => end("The connection was lost, so the terminal has hung up."));
  }, [opened, sessionId]);

  const open = async (how: { copy?: boolean; wait?: boolean }): Promise<void> => {
    setOpened(await post<OpenedTerminal>(sessionPath(sessionId, "terminals"), how));
    setStatus("Waiting for the computer…");
    setLive(true);
  };
  const busy = history.turns.findLast((turn) => !isOver(turn) && turn.run_id !== opened?.terminal_id);
  return (
    <>
      {opened && <div key={opened.terminal_id} ref={holder} className="screen" />}
      <p className="facts panel-status" role="status">
        {status} {isLive && "Ctrl+Shift+M leaves it for the page."}
      </p>
      {!isLive && (
        <div className="state">
          <p>
            {busy
              ? `Turn ${busy.number} holds the session. A copy has its files so far, and is thrown away afterwards.`
              : "A terminal is a turn of its own: its changes are saved when it ends. A copy is thrown away afterwards."}
          </p>
          <div className="row">
            <Button className={busy ? undefined : "primary"} action={() => open({ wait: true })}>
              {busy ? `Open after turn ${busy.number}` : "Open a terminal"}
            </Button>
            <Button className={busy && "primary"} action={() => open({ copy: true })}>
              Open on a copy
            </Button>
          </div>
        </div>
      )}
    </>
  );
}
