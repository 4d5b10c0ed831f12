/** Puts one run's events into the transcript. */

import { z } from "zod";
import { isPlanFile } from "../../schemas/questions.js";
import type { Steering } from "../../schemas/steering.js";
import {
  finalStatus,
  type RunEvent,
  type Sandbox,
  TODO_TOOL,
  type Todo,
  type Tool,
} from "../../shared/client/index.js";
import { TURN_CONTINUED } from "../../shared/session/run-record.js";
import { STEERING_DELIVERED, TURN_STEERED } from "../../shared/session/steering.js";
import { describeCost } from "../user/watch.js";
import { formatSeconds, wrapped } from "./style.js";
import { toolDrawing } from "./tool-view.js";
import { apart, type Block, type Drawing, markdown, type Transcript } from "./transcript.js";

const Todos = z.array(z.object({ content: z.string(), status: z.enum(["pending", "in_progress", "completed"]) }));
const TODO_MARKS = { pending: "[ ] ", in_progress: "[>] ", completed: "[x] " } as const;
const TODO_STYLES = { pending: undefined, in_progress: "bold", completed: "dim" } as const;
/** Their pause or their plan says all that they do. */
const QUESTION_TOOLS = ["AskUserQuestion", "request_user_input"];

export const SET_ASIDE = "Its work is set aside. To go on from it: /keep";

export function todoLines(todos: readonly Todo[], width: number): string[] {
  return todos.flatMap(({ content, status }) =>
    wrapped(content, width, { mark: TODO_MARKS[status], style: TODO_STYLES[status] }),
  );
}

export function spoken(message: string, author?: string | null): Drawing {
  return apart((width) => wrapped(author ? `${author}: ${message}` : message, width, { mark: "> ", style: "cyan" }));
}

export class RunView {
  todos: readonly Todo[] = [];
  /** Steering messages that the agent has not read yet. They join the transcript where it does. */
  unread: Steering[] = [];
  private words: { text: string; readonly block: Block } | undefined;
  private thought: { text: string; readonly block: Block } | undefined;
  private readonly calls = new Map<string, { tool: Tool; readonly block: Block }>();

  constructor(
    private readonly transcript: Transcript,
    /** What a script prints is no Markdown. */
    private readonly run: { readonly number: number; readonly isScript: boolean },
  ) {}

  show(event: RunEvent): void {
    const name = event.event.replace(/^Team/, "");
    if (event.reasoning_content) this.think(event.reasoning_content);
    if (name === "RunContent") this.speak(event.content ?? "");
    for (const tool of event.tools ?? (event.tool ? [event.tool] : [])) this.showCall(tool);
    if (name === "CustomEvent") this.showNotice(event);
    if (name === "StepStarted") this.remark(`— ${String(event.step_name)}`);
    if (name === "RunStarted" && Number(event.attempt) > 1) this.remark(`— attempt ${String(event.attempt)}`, "yellow");
    if (finalStatus(event)) this.sumUp(event);
  }

  private add(drawing: Drawing): Block {
    this.words = undefined;
    this.thought = undefined;
    return this.transcript.add(drawing);
  }

  private remark(text: string, style: "dim" | "yellow" | "red" = "dim"): void {
    this.add(apart((width) => wrapped(text, width, { style })));
  }

  private speak(delta: string): void {
    if (!this.words && delta.trim() === "") return;
    this.words ??= { text: "", block: this.add(() => []) };
    this.words.text += delta;
    const { text, block } = this.words;
    block.redraw(apart(this.run.isScript ? (width) => wrapped(text.trimEnd(), width) : markdown(text)));
  }

  private think(delta: string): void {
    this.thought ??= { text: "", block: this.add(() => []) };
    this.thought.text += delta;
    const { text, block } = this.thought;
    block.redraw(
      apart((width, isUnfolded) => wrapped(isUnfolded ? text : "Thinking (Ctrl-O)", width, { style: "dim" })),
    );
  }

  private showCall(given: Tool): void {
    const { tool_call_id, tool_name, tool_args, result, tool_call_error } = given;
    const todos = tool_name === TODO_TOOL ? Todos.safeParse(tool_args.todos).data : undefined;
    this.todos = todos ?? this.todos;
    const known = this.calls.get(tool_call_id);
    const isQuiet = todos || isPlanFile(tool_args.file_path) || QUESTION_TOOLS.includes(tool_name);
    if (isQuiet && !known && !given.requires_confirmation && !tool_call_error) return;
    const isResultOfAsked = known?.tool.requires_confirmation && !given.requires_confirmation;
    const tool = isResultOfAsked ? { ...known.tool, result, tool_call_error } : given;
    const block = known?.block ?? this.add(() => []);
    block.redraw(apart(toolDrawing(tool)));
    if (result === null) this.calls.set(tool_call_id, { tool, block });
    else this.calls.delete(tool_call_id);
  }

  private showNotice({ name, message, details }: RunEvent): void {
    const steering = { ...(details as Steering), message: String(message) };
    if (name === TURN_STEERED) this.unread.push(steering);
    else if (name === STEERING_DELIVERED) this.showRead(steering.number);
    else this.remark(String(message), name === TURN_CONTINUED ? "dim" : "yellow");
    if (name === TURN_CONTINUED) this.endOpenCalls();
  }

  /** An approved call whose computer was given up is made again, and so is not called interrupted. */
  private endOpenCalls(): void {
    for (const { tool, block } of this.calls.values())
      if (tool.confirmed === null)
        block.redraw(apart(toolDrawing({ ...tool, result: "Interrupted.", tool_call_error: true })));
    this.calls.clear();
  }

  private showRead(upTo: number): void {
    for (const { number, message, author } of this.unread) if (number <= upTo) this.add(spoken(message, author));
    this.unread = this.unread.filter(({ number }) => number > upTo);
  }

  private sumUp(event: RunEvent): void {
    this.endOpenCalls();
    const { todos } = this;
    if (todos.length > 0) this.add(apart((width) => todoLines(todos, width)));
    this.todos = [];
    const status = finalStatus(event);
    if (status === "ERROR") this.remark(`Failed (${event.error_type}): ${event.content}`, "red");
    const { changes, stopped_work } = (event.metadata?.sandbox ?? {}) as Partial<Sandbox>;
    const files = changes?.total ? `${changes.total} ${changes.total === 1 ? "file" : "files"} changed` : "";
    const seconds = formatSeconds(Number(event.metrics?.duration ?? 0));
    const facts = [
      `#${this.run.number}`,
      status === "CANCELLED" && "Interrupted",
      seconds,
      files,
      describeCost(event.metrics ?? null),
    ];
    this.remark(facts.filter(Boolean).join(" · "));
    if (status === "ERROR" && stopped_work) this.transcript.say(SET_ASIDE, "yellow");
  }
}
