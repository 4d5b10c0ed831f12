/** The ways in which work leaves a session. */
import { Download } from "lucide-react";
import type { ReactNode } from "react";
import { download, sessionPath } from "../data/api.js";
import type { Range } from "../data/changes.js";
import type { History } from "../data/turns.js";
import { Button, Copyable } from "../ui/button.js";
import { openDialog } from "../ui/dialog.js";
import { shellWord } from "../ui/format.js";

export function TakeHome({ history, range, runId }: { history: History; range: Range; runId?: string }): ReactNode {
  const id = history.session.session_id;
  const command = `turnkeep apply ${runId ? `${shellWord(runId)} ` : ""}--session=${shellWord(id)} --dir .`;
  const open = (): void =>
    openDialog(
      "Take the changes",
      <>
        <p>In your checkout, this merges all of the session's work{runId ? " up to this turn" : ""} with your own:</p>
        <Copyable text={command} label="Copy the command" />
        <div className="row">
          <Button action={() => download("changes.patch", sessionPath(id, "diff"), range.query)}>
            Download this patch
          </Button>
          <Button
            action={() => download("workspace.tar.gz", sessionPath(id, "archive"), { run_id: runId, format: "tar.gz" })}
          >
            Download all files
          </Button>
        </div>
      </>,
    );
  return (
    <Button label="Apply or download" action={open}>
      <Download /> <span className="wide-only">Apply or download</span>
    </Button>
  );
}
