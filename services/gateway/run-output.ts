/** A run in the shapes that AgentOS gives it. */
import type { Message, RunOutput, RunRow } from "../../schemas/http/runs.js";
import type { RunStatus, Tool } from "../../schemas/run-events.js";
import { type RunRecord, shownMetrics } from "../../shared/session/run-record.js";

export function unixSeconds(ms: number): number {
  return Math.floor(ms / 1000);
}

export function isoTime(ms: number): string {
  return new Date(ms).toISOString();
}

function unanswered({ status, tools }: RunRecord): Tool[] {
  return status === "PAUSED" ? tools.filter((tool) => tool.requires_confirmation && tool.confirmed === null) : [];
}

/** A pause is recorded a moment before its question. Until that is there, a client could not answer. */
export function shownStatus(run: RunRecord): RunStatus {
  return run.status === "PAUSED" && unanswered(run).length === 0 ? "RUNNING" : run.status;
}

function requirementsOf(run: RunRecord): object {
  const tools = unanswered(run);
  if (tools.length === 0) return {};
  const created_at = isoTime(run.created_at);
  return run.component.type === "workflow"
    ? { step_requirements: tools.map((tool) => ({ step_id: tool.tool_call_id, requires_confirmation: true })) }
    : { requirements: tools.map((tool) => ({ id: tool.tool_call_id, created_at, tool_execution: tool })) };
}

function mediaOf({ run_id, input }: RunRecord): object | undefined {
  const files = input.attachments.map(({ name, mime_type }, at) => ({
    id: `${run_id}:${at}`,
    name,
    filename: name,
    mime_type,
  }));
  return files.length > 0 ? { files } : undefined;
}

export function messagesOf(run: RunRecord): Message[] {
  const calls = run.tools.flatMap(({ tool_call_id, tool_name, tool_args, tool_call_error, result }) => {
    const call = {
      id: tool_call_id,
      type: "function",
      function: { name: tool_name, arguments: JSON.stringify(tool_args) },
    };
    const answer = { role: "tool" as const, content: result ?? "", tool_call_id, tool_name, tool_call_error };
    return [{ role: "assistant" as const, tool_calls: [call] }, ...(result === null ? [] : [answer])];
  });
  const said =
    run.content === "" || run.status === "ERROR" ? [] : [{ role: "assistant" as const, content: run.content }];
  return [{ role: "user" as const, content: run.input.message }, ...calls, ...said].map((message, index) => ({
    id: `${run.run_id}:${index}`,
    ...message,
    created_at: unixSeconds(run.created_at),
    from_history: false,
    stop_after_tool_call: false,
  }));
}

export function runOutput(run: RunRecord): RunOutput {
  const { component, input, created_at, reasoning_content, user_id, ...rest } = run;
  return {
    ...rest,
    ...requirementsOf(run),
    [`${component.type}_id`]: component.id,
    [`${component.type}_name`]: component.name,
    status: shownStatus(run),
    metrics: shownMetrics(component, run),
    user_id: user_id ?? undefined,
    content_type: "str",
    reasoning_content: reasoning_content || undefined,
    created_at: unixSeconds(created_at),
    input: { input_content: input.message, ...mediaOf(run) },
    messages: messagesOf(run),
  };
}

const UNUSED_ROW_FIELDS = Object.fromEntries(
  ["reasoning_steps", "references", "images", "videos", "audio", "files"].map((name) => [name, null]),
);

const EVENT_PREFIX = { agent: "Run", team: "TeamRun", workflow: "Workflow" };
const LATEST_EVENT = {
  RUNNING: "Started",
  PAUSED: "Paused",
  COMPLETED: "Completed",
  CANCELLED: "Cancelled",
  ERROR: "Error",
};

/** Only the event that gave the run its status. A client hides the answer of a row that has none, as an early failure. */
function eventsOf(run: RunRecord): object[] {
  const { run_id, session_id, component } = run;
  const status = shownStatus(run);
  return status === "PENDING"
    ? []
    : [{ event: EVENT_PREFIX[component.type] + LATEST_EVENT[status], run_id, session_id }];
}

export function runRow(run: RunRecord): RunRow {
  const { input: _, content_type: __, ...output } = runOutput(run);
  return {
    ...UNUSED_ROW_FIELDS,
    ...output,
    run_index: run.session_seq - 1,
    parent_run_id: "",
    events: eventsOf(run),
    user_id: run.user_id ?? "",
    run_input: run.input.message,
    run_response_format: run.structured_output === undefined ? "text" : "json",
    created_at: isoTime(run.created_at),
    metrics: output.metrics ?? null,
    reasoning_content: run.reasoning_content || null,
    input_media: mediaOf(run) ?? null,
  };
}
