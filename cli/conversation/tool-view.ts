/** A tool call in the transcript: one line and the start of its result, until it is unfolded. */
import { parse } from "shell-quote";
import { PLAN_TOOL, type Tool } from "../../shared/client/index.js";
import { diffOfChanges, unifiedDiff } from "../../shared/tools/edit-diff.js";
import { oneLine } from "../user/terminal.js";
import { subjectOf } from "../user/watch.js";
import { diffLines, paint, wrapped } from "./style.js";
import { type Drawing, markdown } from "./transcript.js";

const RESULT_LINES = 3;
const DIFF_LINES = 16;
const CODEX_SHELL = "/bin/bash -lc ";
const INDENT = "  ";

export function toolDrawing(tool: Tool): Drawing {
  if (tool.user_feedback_schema) return (width) => questionLines(tool, width);
  if (tool.tool_name === PLAN_TOOL) return planDrawing(tool);
  const diff = tool.diff ?? diffFromArguments(tool);
  return (width, isUnfolded) => {
    const fold = (lines: string[], most: number): string[] =>
      isUnfolded || lines.length <= most + 1
        ? lines
        : [...lines.slice(0, most), paint("dim", `${INDENT}… ${lines.length - most} more lines (Ctrl-O)`)];
    // An approval covers all of a call, so all of it is shown.
    const isAsked = tool.requires_confirmation === true;
    const change = diff ? diffLines(diff, width, INDENT) : [];
    const args = !diff && (isAsked || isUnfolded) ? argumentLines(tool, width) : [];
    const result = (diff && !tool.tool_call_error ? "" : tool.result?.trimEnd()) || "";
    const style = tool.tool_call_error ? "red" : "dim";
    return [
      headline(tool),
      ...args,
      ...(isAsked ? change : fold(change, DIFF_LINES)),
      ...verdictLines(tool, width),
      ...(result ? fold(wrapped(result, width, { mark: INDENT, style }), RESULT_LINES) : []),
    ];
  };
}

function headline(tool: Tool): string {
  const mark = tool.tool_call_error ? paint("red", "✗") : "●";
  return `${mark} ${paint("bold", oneLine(tool.tool_name, 60))} ${oneLine(unwrapped(subjectOf(tool)), 400)}`;
}

/** Codex's commands come quoted inside a call of bash. */
function unwrapped(command: string): string {
  if (!command.startsWith(CODEX_SHELL)) return command;
  const quoted = command.slice(CODEX_SHELL.length);
  // The parser throws at some uses of braces.
  const [script, ...rest] = quoted.includes("${") ? [] : parse(quoted, (name) => `$${name}`);
  return typeof script === "string" && rest.length === 0 ? script : quoted;
}

function argumentLines({ tool_args }: Tool, width: number): string[] {
  return Object.entries(tool_args).flatMap(([name, value]) =>
    wrapped(`${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`, width, { mark: INDENT }),
  );
}

function verdictLines({ confirmed, confirmation_note, tool_name }: Tool, width: number): string[] {
  if (confirmed === null) return [];
  const refusal = tool_name === PLAN_TOOL && confirmation_note ? "Sent back" : "Denied";
  const verdict = [confirmed ? "Approved" : refusal, confirmation_note].filter(Boolean).join(": ");
  return wrapped(verdict, width, { mark: `${INDENT}→ `, style: "cyan" });
}

function questionLines({ user_feedback_schema, confirmed }: Tool, width: number): string[] {
  return (confirmed === null ? [] : (user_feedback_schema ?? [])).flatMap(({ question, selected_options }) => [
    ...wrapped(question, width, { mark: "? " }),
    ...wrapped(selected_options?.join(", ") ?? "Not answered", width, { mark: `${INDENT}→ `, style: "cyan" }),
  ]);
}

function planDrawing(tool: Tool): Drawing {
  const plan = markdown(String(tool.tool_args.plan ?? ""));
  return (width) => [
    `● ${paint("bold", "Plan")}`,
    ...plan(Math.max(1, width - INDENT.length), true).map((line) => paint("dim", "│ ") + line),
    ...verdictLines(tool, width),
  ];
}

/** The file is not at hand, so Claude's edits have no line numbers. */
function diffFromArguments({ tool_name, tool_args }: Tool): string | undefined {
  const { changes, file_path, old_string, new_string, content } = tool_args;
  if (tool_name === "apply_patch") return diffOfChanges(changes);
  if (typeof file_path !== "string" || !["Edit", "Write"].includes(tool_name)) return undefined;
  const asLines = (text: unknown): string => String(text).replace(/\n?$/, "\n");
  const [before, after] = tool_name === "Edit" ? [asLines(old_string), asLines(new_string)] : [null, asLines(content)];
  return unifiedDiff(file_path, before, after)?.replace(/^--- .*\n\+\+\+ .*\n(@@ .*\n)?/, "");
}
