/** A run as AgentOS shows it, drawn from its request and its events. */

import type { TurnRequested } from "../../schemas/requests.js";
import type { CancellationStage, RunEvent, RunStatus, Tool } from "../../schemas/run-events.js";
import type { Component } from "../../schemas/session-events.js";
import type { SteeringRecord } from "../../schemas/steering.js";

export const TURN_CONTINUED = "turn_continued";
export const MODEL_CHOSEN = "model_chosen";

export interface RunRecord {
  readonly run_id: string;
  readonly session_id: string;
  readonly session_seq: number;
  readonly user_id: string | null;
  readonly component: Component;
  readonly status: RunStatus;
  /** Milliseconds since 1970. */
  readonly created_at: number;
  readonly input: RunInput;
  readonly content: string;
  readonly reasoning_content: string;
  readonly tools: Tool[];
  readonly metadata: Record<string, unknown>;
  readonly model?: string;
  readonly model_provider?: string;
  readonly metrics?: Record<string, number>;
  /** Of a workflow: the latest result of each step that has ended, in the order of the steps. */
  readonly step_results?: StepOutcome[];
  readonly steering?: SteeringRecord[];
  readonly structured_output?: unknown;
  readonly error_type?: string;
  readonly cancellation_stage?: CancellationStage;
  /** Of a pending run: the run at the head of its session, and a warning where no worker could take it. */
  readonly waiting_on?: string;
  readonly warning?: string;
}

/** A workflow's also has each step's share, without which agno's Python client cannot read it. */
export function shownMetrics(
  { type }: Component,
  { metrics, step_results = [] }: Pick<RunRecord, "metrics" | "step_results">,
): Record<string, unknown> | undefined {
  if (!metrics || type !== "workflow") return metrics;
  const steps = step_results.map(({ step_name, executor_name = step_name, metrics: own }) => [
    step_name,
    { step_name, executor_type: "agent", executor_name, metrics: own ?? null },
  ]);
  return { ...metrics, steps: Object.fromEntries(steps) };
}

export interface StepOutcome {
  readonly step_name: string;
  readonly content: string;
  readonly success: boolean;
  readonly error?: string;
  /** The step's agent. */
  readonly executor_name?: string;
  /** Of all its rounds, with its waits. */
  readonly metrics?: Record<string, number>;
}

export function stepResultsOf(events: Iterable<RunEvent>): StepOutcome[] | undefined {
  const results = new Map<unknown, StepOutcome>();
  for (const { event, step_name, content = "", error, executor_name, step_metrics: metrics } of events) {
    if (event !== "StepCompleted" && event !== "StepError") continue;
    const result = { step_name, content, success: error === undefined, error, executor_name, metrics };
    results.set(step_name, result as StepOutcome);
  }
  return results.size > 0 ? [...results.values()] : undefined;
}

export interface RunInput {
  readonly message: string;
  readonly attachments: Array<{ name: string; mime_type?: string }>;
}

export function inputOf(request: TurnRequested): RunInput {
  return {
    message: request.message,
    attachments: request.attachments.map(({ name, mime_type }) => ({ name, mime_type })),
  };
}

export type Transcript = Pick<RunRecord, "content" | "reasoning_content" | "tools" | "model" | "model_provider">;

/** A notice with `details.undone_from` takes back what the agent said from that event on. */
export function undoneFrom({ event, details }: RunEvent): number | undefined {
  const from = event.endsWith("CustomEvent") && (details as { undone_from?: unknown } | undefined)?.undone_from;
  return typeof from === "number" ? from : undefined;
}

/** The events that stand. Only `turn_continued` undoes tool calls too, and nothing undoes a question, answer or notice. */
export function standingEvents(events: Iterable<RunEvent>): RunEvent[] {
  let standing: RunEvent[] = [];
  for (const event of events) {
    const from = undoneFrom(event);
    if (from !== undefined) {
      const undone = event.name === TURN_CONTINUED ? /RunContent$|ToolCall/ : /RunContent$/;
      standing = standing.filter((old) => old.event_index < from || !undone.test(old.event));
    }
    standing.push(event);
  }
  return standing;
}

/** What the latest attempt, or a workflow's latest step, has said and done. */
export function transcriptOf(events: Iterable<RunEvent>): Transcript {
  let content = "";
  let reasoning_content = "";
  let started: RunEvent | undefined;
  const tools = new Map<string, Tool>();
  for (const event of standingEvents(events)) {
    if (/^(?:Run|TeamRun|Step)Started$/.test(event.event)) {
      started = event;
      content = "";
      reasoning_content = "";
      tools.clear();
    } else if (event.event.endsWith("RunContent")) {
      content += event.content ?? "";
      reasoning_content += event.reasoning_content ?? "";
    } else if (event.name === MODEL_CHOSEN) {
      started &&= { ...started, model: (event.details as { model: string }).model };
    } else if (event.name === TURN_CONTINUED) {
      for (const [id, tool] of tools)
        if (tool.result === null) tools.set(id, { ...tool, result: "Interrupted.", tool_call_error: true });
    }
    for (const tool of event.tools ?? (event.tool ? [event.tool] : [])) {
      const earlier = tools.get(tool.tool_call_id);
      const keepAnswer = earlier?.requires_confirmation && tool.requires_confirmation === null;
      const { tool_args, result, tool_call_error } = tool;
      tools.set(tool.tool_call_id, keepAnswer ? { ...earlier, tool_args, result, tool_call_error } : tool);
    }
  }
  const { model, model_provider } = (started ?? {}) as Pick<RunRecord, "model" | "model_provider">;
  return { content, reasoning_content, tools: [...tools.values()], model, model_provider };
}
