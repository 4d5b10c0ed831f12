/** Operations: commands and imports, which are scripts, and forks, rewinds and keeps, which need no computer. */

import { GitSource } from "../../schemas/agent-workspace.js";
import type { RecoveryPoint } from "../../schemas/checkpoint.js";
import type { InteractiveKind } from "../../schemas/interactive.js";
import type { TurnPlan } from "../../schemas/internal.js";
import type { Operation, TurnRequested } from "../../schemas/requests.js";
import type { Adoption, SessionDetails } from "../../schemas/session-events.js";
import type { Settings } from "../../schemas/settings/index.js";
import { RefusedError, TurnFailure } from "../../shared/base/errors.js";
import { checked } from "../../shared/bus/versions.js";
import { decodeRequest, noSavePoint, type RunSnapshot, type SessionSummary } from "../../shared/db/reads.js";
import { NO_EDITS } from "../../shared/session/edits.js";
import { isReserved, RESERVED_MESSAGE } from "../../shared/session/reserved.js";
import type { Resolved } from "./agents/catalogue.js";
import { CHANGES_IMPORT_SCRIPT } from "./changes-script.js";
import { ARCHIVE_IMPORT_SCRIPT, gitImportScript } from "./import-scripts.js";
import { checkCopy, interactivePlan } from "./interactive.js";
import type { SchedulerTables } from "./tables.js";

export interface AdmittedOperation {
  readonly cause: RecoveryPoint["cause"];
  readonly interactive?: InteractiveKind;
  readonly adopt: Adoption | null;
  readonly details?: SessionDetails;
}

/** Of the session that a request writes to, or forks. */
export function ownerOf({ owner_id, user_id = null }: TurnRequested): string | null {
  return owner_id === undefined ? user_id : owner_id;
}

export async function admitOperation(tables: SchedulerTables, request: TurnRequested): Promise<AdmittedOperation> {
  const { task, session_id, user_id = null } = request;
  if ([session_id, request.run_id, user_id].some(isReserved))
    throw new RefusedError("invalid_request", RESERVED_MESSAGE);
  checkCopy(request);
  if (request.plan && (task || request.component_type === "workflow"))
    throw new RefusedError("invalid_request", "Only the turn of an agent or a team can plan. Leave out plan.");
  if (!task) return { cause: "turn", adopt: null };
  if (request.component_type !== "agent")
    throw new RefusedError("invalid_request", `A ${task.kind} is run by an agent, not by a ${request.component_type}.`);
  if (task.kind === "import_git") checked(GitSource, { url: task.url, ref: task.ref });
  if (task.kind === "command") return { cause: "command", adopt: null };
  if (task.kind === "publish") return { cause: "command", adopt: null };
  if (task.kind === "terminal" || task.kind === "preview")
    return { cause: "command", interactive: task.kind, adopt: null };
  if (task.kind === "fork") return admitFork(tables, ownerOf(request), task);
  if (task.kind !== "rewind" && task.kind !== "keep") return { cause: "import", adopt: null };

  const run_id = task.kind === "keep" ? task.run_id : task.to_run_id;
  const source = await tables.readRunSnapshot(run_id);
  if (source?.session_id !== session_id || (await tables.readSession(session_id))?.user_id !== ownerOf(request))
    throw notFound(run_id);
  const { checkpoint = null, conversations = [], edits } = source.recovery_point ?? {};
  if (task.kind === "rewind" && source.waiting_on) {
    const message = `Run ${source.waiting_on} comes before run ${run_id}, and has not ended. Wait for it, or cancel it.`;
    throw new RefusedError("run_conflict", message);
  }
  if (task.kind === "rewind") return { cause: "rewind", adopt: { checkpoint, conversations, edits } };
  if (!source.stopped_work)
    throw new RefusedError(
      "run_conflict",
      `Run ${run_id} left no stopped work. Name a run that failed or was cancelled.`,
    );
  return { cause: "keep", adopt: { ...leftBy(source), onto: checkpoint } };
}

function notFound(runId: string): RefusedError {
  return new RefusedError("run_not_found", `Run ${runId} was not found, or has not ended yet.`);
}

function leftBy({ stopped_work, stopped_conversations, stopped_request, recovery_point }: RunSnapshot): Adoption {
  const wasTerminal = stopped_request && decodeRequest(stopped_request).task?.kind === "terminal";
  const editsInStoppedWork = wasTerminal ? { ...NO_EDITS, ...recovery_point?.edits, incomplete: true } : undefined;
  return {
    checkpoint: stopped_work ?? recovery_point?.checkpoint ?? null,
    conversations: stopped_conversations ?? recovery_point?.conversations ?? [],
    edits: stopped_work ? editsInStoppedWork : recovery_point?.edits,
  };
}

/** The newest save point of a run that has not ended or, of a workflow, the end of its last step if that is later. */
async function newestOf(
  tables: SchedulerTables,
  { recovery_point: point }: SessionSummary,
  runId: string,
): Promise<Adoption | undefined> {
  const saved = await tables.readSavePoint(runId, undefined);
  return point?.run === runId && saved?.start !== point.checkpoint ? point : saved;
}

async function admitFork(
  tables: SchedulerTables,
  owner: string | null,
  { from_run_id: run_id, save_point }: Extract<Operation, { kind: "fork" }>,
): Promise<AdmittedOperation> {
  const ended = await tables.readRunSnapshot(run_id);
  const source = ended ?? (await tables.readRunStanding(run_id));
  const parent = source && (await tables.readSession(source.session_id));
  if (!source || parent?.user_id !== owner) throw notFound(run_id);
  const newest = async () => (ended ? leftBy(ended) : newestOf(tables, parent, run_id));
  const point = await (save_point === undefined ? newest() : tables.readSavePoint(run_id, save_point));
  if (!point) throw noSavePoint(run_id, save_point);
  const confinement = parent.details.confinement;
  return {
    cause: "fork",
    adopt: {
      checkpoint: point.checkpoint,
      conversations: point.conversations,
      edits: "edits" in point ? point.edits : undefined,
    },
    details: { forked_from: { session_id: source.session_id, run_id }, confinement },
  };
}

export function planOf(request: TurnRequested, { agent_id, agent, message }: Resolved, settings: Settings): TurnPlan {
  const { attachments, output_schema = null, new_conversation, task } = request;
  if (request.plan && agent.harness === "shell")
    throw new TurnFailure("agent_unavailable", `Agent ${agent_id} runs scripts, and cannot plan. Leave out plan.`);
  const plan = {
    agent_id,
    agent,
    message,
    attachments,
    output_schema,
    new_conversation,
    questions: request.questions ?? agent.questions,
    plan_first: request.plan,
    as_script: false,
    stdin: null,
    commit: true,
  };
  // Half an import is nobody's work.
  const importing = { ...plan, as_script: true, agent: { ...agent, keep_stopped_work: false, services: undefined } };
  switch (task?.kind) {
    case "command":
      return { ...plan, as_script: true, commit: task.commit };
    case "terminal":
    case "preview":
      return interactivePlan(plan, task, settings.interactive);
    case "import_archive":
      return { ...importing, stdin: task.archive, message: ARCHIVE_IMPORT_SCRIPT };
    case "import_changes":
      return { ...importing, stdin: task.archive, message: CHANGES_IMPORT_SCRIPT };
    case "import_git":
      return { ...importing, message: gitImportScript(task) };
    default:
      return plan;
  }
}
