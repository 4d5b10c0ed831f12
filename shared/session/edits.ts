/** What a person has changed in a terminal, kept with the recovery point until a model has been told. */

import type { Changes } from "../../schemas/checkpoint.js";
import type { Session, Turn } from "./state.js";

const MAX_LISTED = 40;

export const NO_EDITS: Changes = { total: 0, files: [] };

/** Once this turn has committed, with these changes. */
export function editsAfter({ recovery_point }: Session, turn: Turn, changes: Changes | undefined): Changes | undefined {
  if (turn.report?.capture?.spoke) return undefined;
  return turn.interactive && changes ? withEdits(recovery_point?.edits, changes) : recovery_point?.edits;
}

function withEdits(earlier: Changes | undefined, latest: Changes): Changes | undefined {
  if (latest.total === 0) return earlier;
  const others = earlier?.files.filter(({ path }) => !latest.files.some((file) => file.path === path)) ?? [];
  const repeated = (earlier?.files.length ?? 0) - others.length;
  return {
    total: (earlier?.total ?? 0) + latest.total - repeated,
    files: [...latest.files, ...others].slice(0, MAX_LISTED),
    ...((earlier?.incomplete || latest.incomplete) && { incomplete: true }),
  };
}

export function editsNotice({ total, files, incomplete }: Changes): string {
  return [
    "<files_changed>",
    "Since the last turn, the user has changed files in a terminal. Read them again before you rely on them:",
    ...files.map(({ path, change }) => `- ${change} ${JSON.stringify(path).replaceAll("</", "<\\/")}`),
    ...(total > files.length ? [`- and ${total - files.length} more`] : []),
    ...(incomplete ? ["- not all of them are known, so look for yourself"] : []),
    "</files_changed>",
  ].join("\n");
}
