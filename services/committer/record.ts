/** What is recorded of a run that has ended. */
import type { Failure } from "../../schemas/errors.js";
import { harnesses } from "../../schemas/harnesses.js";
import type { CommitterWork } from "../../schemas/internal.js";
import { KiB } from "../../schemas/limits.js";
import type { Usage } from "../../schemas/output.js";
import type { RunEvent } from "../../schemas/run-events.js";
import type { FactOf } from "../../schemas/session-events.js";
import { encodedSize } from "../../shared/base/codec.js";
import { isRetryable } from "../../shared/session/decide-retry.js";
import type { LockedSession } from "../../shared/session/ledger.js";
import { inputOf, type RunRecord, stepResultsOf, type Transcript } from "../../shared/session/run-record.js";
import type { Turn } from "../../shared/session/state.js";
import type { RunSoFar } from "./tables.js";

type Verified = Extract<CommitterWork, { type: "checkpoint.verified" }>;

function round(ms: number): number {
  return Math.max(0, Math.round(ms * 10) / 10);
}

/** Of each list of paths, which shares the final event's one message with the content. */
const MAX_LIST_BYTES = 128 * KiB;

function fitting<Item>(items: readonly Item[]): Item[] {
  let bytes = 0;
  return items.filter((item) => {
    bytes += encodedSize(item);
    return bytes <= MAX_LIST_BYTES;
  });
}

/** `metadata.sandbox`. `turn` is as it stood before it ended. */
export function sandboxMetadata(
  { session, now }: LockedSession,
  turn: Turn,
  ended: FactOf<"run.ended" | "step.ended">,
  verified: Verified | undefined,
): Record<string, unknown> {
  const { attempt, report } = turn;
  const stoppedWork = ended.type === "run.ended" ? ended.stopped_work : null;
  const kept = ended.failure && stoppedWork !== report?.capture?.checkpoint ? undefined : report?.capture;
  const spoken = kept?.conversations.find(({ agent_id }) => agent_id === kept.spoke?.agent_id);
  const verify = verified?.verify_ms;
  return {
    resumed: attempt?.resumed ?? false,
    generation: attempt?.generation,
    epoch: attempt?.epoch,
    execution_id: attempt ? `${turn.run_id}:${attempt.epoch}` : undefined,
    provider: turn.provider,
    worker_id: attempt?.worker_id,
    cause: turn.cause,
    checkpoint: ended.failure ? undefined : (session.recovery_point?.checkpoint ?? undefined),
    recovery_point: session.recovery_point?.id,
    stored_bytes: (kept?.new_packs ?? []).reduce((sum, pack) => sum + pack.size, turn.saved?.stored_bytes ?? 0),
    save_points: turn.save_points ?? 0,
    continued: turn.continued ?? 0,
    changes: kept && verified ? { ...verified.changes, files: fitting(verified.changes.files) } : undefined,
    skipped: kept?.skipped.total ? { ...kept.skipped, entries: fitting(kept.skipped.entries) } : undefined,
    native_metadata: spoken && {
      [harnesses[spoken.harness].model?.conversationField ?? "id"]: spoken.native_id,
    },
    ...(ended.failure && {
      workspace_rolled_back: true,
      stop_reason: ended.failure.code,
      recovery_run_id: session.recovery_point?.run,
      stopped_work: stoppedWork ?? undefined,
    }),
    timings_ms: {
      ...(attempt && { queue: round(attempt.leased_at - turn.created_at) }),
      ...report?.timings_ms,
      ...(verify !== undefined && { verify: round(verify) }),
      commit: round(now - turn.since - (verify ?? 0)),
      total: round(now - turn.created_at),
    },
  };
}

/** A structured answer stands in the place of the words. */
export function answerOf({ report }: Turn, failure: Failure | null | undefined, { content }: Transcript): string {
  return failure || report?.structured_output === undefined ? content : JSON.stringify(report.structured_output);
}

export function recordOf(
  { session, now }: LockedSession,
  turn: Turn,
  { status, failure }: FactOf<"run.ended">,
  { request, usage, transcript, sandbox }: RunSoFar & { transcript: Transcript; sandbox: object },
): RunRecord {
  const { agno_component_version: _, ...metadata } = request.metadata ?? {};
  const version = turn.attempt?.terms.version ?? turn.component.version;
  const structured_output = failure ? undefined : turn.report?.structured_output;
  const said = answerOf(turn, failure, transcript);
  return {
    run_id: turn.run_id,
    session_id: session.id,
    session_seq: turn.session_seq,
    user_id: turn.user_id ?? session.user_id,
    component: turn.component,
    status,
    created_at: turn.created_at,
    input: inputOf(request),
    ...transcript,
    structured_output,
    content: !failure || (status === "CANCELLED" && said !== "") ? said : failure.message,
    error_type: failure?.code,
    cancellation_stage: status === "CANCELLED" ? turn.cancel?.stage : undefined,
    metrics: metricsOf(usage, now - turn.created_at),
    metadata: {
      ...metadata,
      agno_component_version: version,
      sandbox,
      retryable: failure ? isRetryable(failure.code) : undefined,
    },
  };
}

/** Usage is kept by run, so a step's is what the other steps have not used. The steps thus add up to the run. */
export function stepMetrics({ now }: LockedSession, turn: Turn, usage: Usage, said: readonly RunEvent[]): object {
  const others = stepResultsOf(said)?.filter(({ step_name }) => step_name !== turn.step?.name) ?? [];
  const rest = (name: string, ofRun: number): number => {
    const left = others.reduce((amount, { metrics }) => amount - (metrics?.[name] ?? 0), ofRun);
    return Math.max(0, Number(left.toFixed(9)));
  };
  const own = Object.fromEntries(Object.entries(usage).map(([name, count]) => [name, rest(name, count)]));
  return metricsOf(own as Usage, rest("duration", (now - turn.created_at) / 1000) * 1000);
}

/** Zero counts are left out, as AgentOS does. */
function metricsOf(usage: Usage, durationMs: number): Record<string, number> {
  const counts = Object.entries({ ...usage, total_tokens: usage.input_tokens + usage.output_tokens });
  return { ...Object.fromEntries(counts.filter(([, count]) => count > 0)), duration: Math.round(durationMs) / 1000 };
}
