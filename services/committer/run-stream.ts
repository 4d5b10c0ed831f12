/** Numbers a run's events, and gives them the names and fields that AgentOS has for its kind of component. */

import { limits } from "../../schemas/limits.js";
import type { Output, ToolCall } from "../../schemas/output.js";
import { isDialogue, PLAN_TOOL } from "../../schemas/questions.js";
import type { RunEvent, Tool } from "../../schemas/run-events.js";
import type { Steering, SteeringRecord } from "../../schemas/steering.js";
import { cutToBytes } from "../../shared/base/text.js";
import { abridge } from "../../shared/components/step-output.js";
import { scopeOf } from "../../shared/session/answers.js";
import { type RunRecord, shownMetrics, TURN_CONTINUED } from "../../shared/session/run-record.js";
import type { Turn } from "../../shared/session/state.js";
import { STEERING_UNDELIVERED, TURN_STEERED } from "../../shared/session/steering.js";
import type { Cursor } from "./tables.js";

export type Ending = Pick<RunRecord, "status" | "content" | "error_type" | "metrics" | "structured_output"> &
  Partial<Pick<RunRecord, "metadata" | "step_results">> & { readonly reason?: string };

export class RunStream {
  readonly events: RunEvent[] = [];
  private readonly isWorkflow: boolean;

  /** Moves `cursor` as it goes. */
  constructor(
    private readonly sessionId: string,
    private readonly turn: Turn,
    private readonly cursor: Cursor,
    private readonly now: number,
  ) {
    this.isWorkflow = turn.component.type === "workflow";
  }

  start(fields: { model: string; model_provider: string; attempt: number }): void {
    this.openWorkflow();
    this.add(this.isWorkflow ? "StepStarted" : "RunStarted", fields);
  }

  /** The events from `undone_from` on stay in the stream, but their work is undone. */
  goOn(undone_from: number, calls: readonly string[]): void {
    const { saved, going_on: reason } = this.turn;
    const from = saved ? `save point ${saved.number}` : "its start";
    const message =
      reason === "paused"
        ? "The turn goes on in a new computer."
        : `The turn was interrupted (${reason}), and goes on from ${from} in a new computer.`;
    const details = { reason, undone_from, save_point: saved?.number ?? null, calls };
    this.add("CustomEvent", { name: TURN_CONTINUED, message, details });
  }

  steer({ message, ...details }: Steering): void {
    this.add("CustomEvent", { name: TURN_STEERED, message, details });
  }

  tellUndelivered(steering: readonly SteeringRecord[] = []): void {
    const numbers = steering.filter(({ delivered }) => !delivered).map(({ number }) => number);
    if (numbers.length === 0) return;
    const message = `The turn ended before the agent had read message ${numbers.join(", ")}. Send it as the next turn.`;
    this.add("CustomEvent", { name: STEERING_UNDELIVERED, message, details: { numbers } });
  }

  showAnswer(answered: Turn["answered"]): void {
    if (!answered || answered.is_shown) return;
    const answered_by = this.turn.continuation?.answered_by ?? null;
    this.output({ event: "RunContinued", tools: [answered.call], answered_by });
  }

  output(output: Output): void {
    const { event, ...fields } = output;
    switch (output.event) {
      case "RunContent":
        this.add(event, { ...fields, content_type: "str", workflow_agent: false });
        break;
      case "ToolCallStarted":
      case "ToolCallCompleted":
        this.add(event, { tool: this.tool(output.tool) });
        break;
      case "RunPaused":
        this.pause(output.tools);
        break;
      case "RunContinued":
        this.lifecycle("Continued", {
          ...fields,
          tools: output.tools.map((tool) => this.tool({ ...tool, requires_confirmation: true })),
        });
        break;
      case "CustomEvent":
        this.add(event, fields);
        break;
    }
  }

  pause(calls: readonly ToolCall[]): void {
    const tools = calls.map((call) => ({
      ...this.tool({ ...call, requires_confirmation: true }),
      for_session_covers: isDialogue(call) || this.turn.step?.confirm ? undefined : scopeOf(call).label,
    }));
    const created_at = new Date(this.now).toISOString();
    const content = waitingFor(calls);
    if (!this.isWorkflow) {
      const requirements = tools.map((tool) => ({
        id: tool.tool_call_id,
        created_at,
        tool_execution: tool,
        user_feedback_schema: tool.user_feedback_schema ?? undefined,
      }));
      this.lifecycle("Paused", { content, tools, tools_requiring_confirmation: tools, requirements });
      return;
    }
    this.openWorkflow();
    const step_requirements = calls.map((call) => ({
      step_id: call.tool_call_id,
      step_name: this.turn.step?.name,
      requires_confirmation: true,
    }));
    this.add("StepPaused", { step_requirements });
    this.lifecycle("Paused", { content, tools, step_requirements });
  }

  /** `content` is what the step said, and `error` why it failed. */
  endStep(content: string, error: string | undefined, sandbox: object, metrics: object): void {
    this.openWorkflow();
    // A step whose computer never started has said nothing: `content` is then that of the step before.
    const said = this.turn.attempts === 0 ? "" : abridge(content);
    this.add("StepOutput", { content: said, success: error === undefined });
    this.add(error === undefined ? "StepCompleted" : "StepError", {
      content: said,
      error,
      executor_name: this.turn.step?.agent,
      step_metrics: metrics,
      metadata: { sandbox },
    });
  }

  end(ending: Ending): void {
    const { status, content, reason, error_type, metadata, structured_output } = ending;
    const room = limits.finalContentBytes / (structured_output === undefined ? 1 : 2);
    const fields = {
      content: cutToBytes(content, room),
      content_type: "str",
      metrics: shownMetrics(this.turn.component, ending),
      metadata,
      structured_output,
    };
    if (status === "COMPLETED") this.lifecycle("Completed", fields);
    else if (status === "CANCELLED") this.lifecycle("Cancelled", { ...fields, reason });
    else this.lifecycle("Error", { ...fields, error_type, error: this.isWorkflow ? content : undefined });
  }

  /** A workflow's stream opens, and goes on after a confirmation, with whatever it has to say next. */
  private openWorkflow(): void {
    if (!this.isWorkflow) return;
    if (this.cursor.next_index === 0) this.lifecycle("Started", {});
    if (this.cursor.last_event !== "WorkflowPaused") return;
    this.lifecycle("Continued", { answered_by: this.turn.continuation?.answered_by });
  }

  private lifecycle(what: string, fields: object): void {
    this.add(`${this.isWorkflow ? "Workflow" : "Run"}${what}`, fields);
  }

  private add(name: string, fields: object): void {
    const { component, run_id, step } = this.turn;
    const event = component.type === "team" ? `Team${name}` : name;
    this.cursor.last_event = event;
    this.events.push({
      event,
      event_index: this.cursor.next_index++,
      ...fields,
      v: 1,
      run_id,
      session_id: this.sessionId,
      created_at: Math.floor(this.now / 1000),
      nested_depth: 0,
      [`${component.type}_id`]: component.id,
      [`${component.type}_name`]: component.name,
      ...(step && !name.startsWith("Workflow") ? { step_name: step.name, step_index: step.index } : {}),
    });
  }

  private tool(
    call: ToolCall & Partial<Pick<Tool, "requires_confirmation" | "confirmed">> & { confirmation_note?: string | null },
  ): Tool {
    return {
      ...call,
      result: call.result ?? null,
      tool_call_error: call.tool_call_error ?? null,
      requires_confirmation: call.requires_confirmation ?? null,
      confirmed: call.confirmed ?? null,
      confirmation_note: call.confirmation_note ?? null,
      created_at: Math.floor(this.now / 1000),
      stop_after_tool_call: false,
      user_feedback_schema: call.user_feedback_schema ?? null,
      requires_user_input: call.user_feedback_schema ? true : null,
      answered: call.user_feedback_schema && call.confirmed !== undefined ? call.confirmed : null,
      ...UNUSED_TOOL_FIELDS,
    };
  }
}

function waitingFor(calls: readonly ToolCall[]): string {
  const questions = calls.flatMap((call) => call.user_feedback_schema ?? []);
  if (questions.length > 0) return `Waiting for an answer to: ${questions.map(({ question }) => question).join(" ")}`;
  if (calls[0]?.tool_name === PLAN_TOOL) return "Waiting for the plan to be approved.";
  return `Waiting for a confirmation of: ${calls.map((call) => call.tool_name).join(", ")}`;
}

/** AgentOS's tool objects keep their nulls. */
const UNUSED_TOOL_FIELDS = Object.fromEntries(
  ["metrics", "child_run_id", "user_input_schema"]
    .concat("external_execution_required", "external_execution_silent", "approval_type", "approval_id")
    .map((name) => [name, null]),
);
