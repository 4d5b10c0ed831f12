/** Archiving a record, and restoring it. */
import type { ReactNode } from "react";
import { pathOf } from "../data/api.js";
import { Button } from "../ui/button.js";
import { Confirm, openDialog } from "../ui/dialog.js";
import { changeRecord } from "./records.js";

const CONTENTS = { product: ", with its projects and tasks", project: ", with its tasks", task: "" };

interface Props {
  readonly kind: keyof typeof CONTENTS;
  readonly record: { id: string; deleted_at: number | null };
  readonly name: string;
  readonly className?: string;
}

export function ArchiveButton({ kind, record, name, className }: Props): ReactNode {
  const path = pathOf(`${kind}s`, record.id);
  const askToArchive = (): void =>
    openDialog(
      `Archive this ${kind}?`,
      <Confirm verb="Archive" isDangerous action={() => changeRecord("DELETE", path)}>
        <p>
          <b>{name}</b> leaves the board{CONTENTS[kind]}. Nothing is erased: <b>Show archived</b> lists it, and you can
          restore it.
        </p>
      </Confirm>,
    );
  const [verb, action] =
    record.deleted_at === null ? ["Archive", askToArchive] : ["Restore", () => changeRecord("POST", `${path}/restore`)];
  return (
    <Button className={className} label={`${verb}: ${name}`} action={action}>
      {verb}
    </Button>
  );
}
