/** What can be done with a session as a whole. */
import { Ellipsis, Eye, Info, Pencil, Share2, SquareTerminal, Trash2 } from "lucide-react";
import { type ReactNode, useId, useRef } from "react";
import type { SessionRow } from "../../../schemas/http/sessions.js";
import type { PanelName } from "../beside/panel.js";
import { useAccount } from "../data/account.js";
import { post, send, sessionPath } from "../data/api.js";
import { go } from "../data/place.js";
import { refreshSession } from "../data/queries.js";
import type { History } from "../data/turns.js";
import { Button, Copyable } from "../ui/button.js";
import { Confirm, openDialog } from "../ui/dialog.js";
import { Field, type Fields } from "../ui/form.js";
import { day, dollars } from "../ui/format.js";
import { Figures } from "../ui/table.js";
import { Sharing } from "./sharing.js";

function askToRename({ session_id, session_name }: SessionRow): void {
  const rename = async ({ name }: Fields): Promise<void> => {
    await post(sessionPath(session_id, "rename"), { session_name: name });
    refreshSession(session_id);
  };
  openDialog(
    "Rename this session",
    <Confirm verb="Save" action={rename}>
      <Field label="Name" name="name" defaultValue={session_name} required maxLength={1024} />
    </Confirm>,
  );
}

function askToDelete({ session_id }: SessionRow): void {
  const remove = async (): Promise<void> => {
    await send("DELETE", sessionPath(session_id));
    go({});
    refreshSession(session_id);
  };
  openDialog(
    "Delete this session?",
    <Confirm verb="Delete" action={remove} isDangerous>
      <p>Its runs are cancelled, and its conversation and files are erased for good. Forks stay.</p>
    </Confirm>,
  );
}

function showDetails({ session_id, user_id, created_at, total_tokens, metrics }: SessionRow): void {
  const cost = typeof metrics.cost === "number" ? dollars(metrics.cost) : "–";
  openDialog(
    "About this session",
    <>
      <Copyable text={session_id} label="Copy the session's id" />
      <Figures
        named={{
          Owner: user_id ?? "–",
          Started: day(created_at),
          Tokens: total_tokens.toLocaleString("en"),
          Cost: cost,
        }}
      />
    </>,
  );
}

interface Props {
  readonly history: History;
  readonly panel: PanelName | undefined;
  readonly setPanel: (panel: PanelName | undefined) => void;
}

export function SessionMenu({ history: { session }, panel, setPanel }: Props): ReactNode {
  const { me } = useAccount();
  const toggle = (name: PanelName) => (): void => setPanel(panel === name ? undefined : name);
  const id = useId();
  const menu = useRef<HTMLDivElement>(null);
  const item = (open: (session: SessionRow) => void, icon: ReactNode, name: string): ReactNode => (
    <Button
      className="item"
      action={() => {
        menu.current?.hidePopover();
        open(session);
      }}
    >
      {icon} {name}
    </Button>
  );
  return (
    <>
      <Button className="quiet icon" label="Terminal" aria-pressed={panel === "terminal"} action={toggle("terminal")}>
        <SquareTerminal />
      </Button>
      <Button className="quiet icon" label="Preview" aria-pressed={panel === "preview"} action={toggle("preview")}>
        <Eye />
      </Button>
      <button type="button" className="quiet icon" aria-label="More" title="More" popoverTarget={id}>
        <Ellipsis />
      </button>
      <div id={id} ref={menu} popover="auto" className="menu">
        {item(showDetails, <Info />, "Details")}
        {me.user_id !== null &&
          item(({ session_id }) => openDialog("Share this session", <Sharing id={session_id} />), <Share2 />, "Share")}
        {item(askToRename, <Pencil />, "Rename")}
        {item(askToDelete, <Trash2 />, "Delete")}
      </div>
    </>
  );
}
