/** The routes and the socket of terminals and previews, and the logs of services. */
import { z } from "zod";
import { Count, Id } from "../ids.js";
import { PreviewOrder, TerminalOrder, TerminalSize } from "../interactive.js";
import type { RunStatus } from "../run-events.js";
import { Flag, OptionalId } from "./common.js";
import { atSavePoint } from "./save-points.js";

/** Which files. By default the newest, which while a turn runs are those of its newest save point. */
const source = { run_id: OptionalId, ...atSavePoint };
/** Shapes the computer. Defaults to the agent that the session used last. */
const agent_id = OptionalId;

export const TerminalBody = z.strictObject({
  rows: TerminalSize.shape.rows.default(24),
  cols: TerminalSize.shape.cols.default(80),
  command: TerminalOrder.shape.command,
  /** On a throw-away copy. Naming a run implies it. */
  copy: Flag.optional(),
  /** Behind the session's unfinished runs, which would otherwise be a conflict. */
  wait: Flag.optional(),
  agent_id,
  ...source,
});

export const OpenedTerminal = z.object({ terminal_id: Id, copy: z.boolean() });
export type OpenedTerminal = z.infer<typeof OpenedTerminal>;

/** Text frames from a client. Binary frames are the terminal's bytes. */
export const TerminalAction = z.discriminatedUnion("action", [
  z.object({ action: z.literal("authenticate"), token: z.string() }),
  TerminalSize.extend({ action: z.literal("resize") }),
  z.object({ action: z.literal("hang_up") }),
]);
export type TerminalAction = z.infer<typeof TerminalAction>;

export interface TerminalEnd {
  /** Of the terminal's run. `COMPLETED` means that its changes are committed, unless it was on a copy. */
  readonly status: RunStatus;
  /** Null if the shell did not exit by itself. */
  readonly exit_code: number | null;
  /** Why it failed, or why Turnkeep ended it. */
  readonly reason?: string;
  readonly changed_files: number;
  /** Whether it has left stopped work, which `keep` takes up. `changed_files` does not count a save point's. */
  readonly has_stopped_work: boolean;
}

export type TerminalEvent =
  | { readonly event: "connected"; readonly requires_auth: boolean }
  | { readonly event: "opened" }
  | { readonly event: "notice"; readonly message: string }
  | ({ readonly event: "ended" } & TerminalEnd)
  | { readonly event: "error"; readonly error: string; readonly code: string };

export const PreviewBody = z
  .strictObject({ ...PreviewOrder.shape, agent_id, ...source })
  .refine(({ command, service }) => !(command && service), "Give a command or a service, not both.")
  .refine(
    ({ command, port }) => (command === undefined) === (port === undefined),
    "Give a command together with the port that it listens on. A service has its port in the agent's settings.",
  );

export const PreviewRow = z.object({
  preview_id: Id,
  /** For a browser. Where the gateway asks for credentials it holds a ticket, which is the caller's own. */
  url: z.string(),
  status: z.enum(["starting", "ready", "ended"]),
  /** The service or the command. */
  name: z.string(),
  of_run_id: Id.nullable(),
  save_point: Count.optional(),
  /** Why it has ended. */
  reason: z.string().optional(),
  failed: z.boolean().optional(),
});
export type PreviewRow = z.infer<typeof PreviewRow>;

export const PreviewQuery = z.object({ from_index: z.coerce.number().int().nonnegative().default(0) });

export const PreviewDetail = PreviewRow.extend({
  /** A page of what the command has printed. Send `next_index` as `from_index` for the next. */
  output: z.string(),
  next_index: Count,
});
export type PreviewDetail = z.infer<typeof PreviewDetail>;

export const ServicesQuery = z.object(source);

export const ServiceLogRow = z.object({ name: z.string(), size: Count });
export type ServiceLogRow = z.infer<typeof ServiceLogRow>;
