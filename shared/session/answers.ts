/** A person's answers to a pause: what counts as one, what it approves beyond the call, and how the model is told. */
import { posix } from "node:path";
import type { Refusal } from "../../schemas/errors.js";
import { computerPaths } from "../../schemas/frames.js";
import type { AnsweredCall, ToolCall } from "../../schemas/output.js";
import { isDialogue } from "../../schemas/questions.js";
import type { Answer, GivenAnswer } from "../../schemas/requests.js";
import { fingerprint } from "../base/hash.js";

export const ANSWER_TAG = "user_answer";

/** A question is answered by its selections alone. Anything else needs a yes or a no. */
export function answerTo(tool: ToolCall, given: GivenAnswer): Answer | Refusal {
  const { tool_call_id, confirmation_note } = given;
  const questions = tool.user_feedback_schema;
  if (!questions && given.user_feedback_schema?.length)
    return { code: "invalid_request", message: `${tool_call_id} is no question. Answer it with confirmed alone.` };
  if (!questions || given.confirmed === false) {
    const { confirmed } = given;
    if (typeof confirmed !== "boolean")
      return { code: "invalid_request", message: `Set confirmed to true or false for ${tool_call_id}.` };
    const for_session = (confirmed && given.for_session && !isDialogue(tool)) || undefined;
    return { tool_call_id, confirmed, confirmation_note, for_session };
  }
  const selections = given.user_feedback_schema ?? [];
  const answered = questions.map((asked, at) => {
    const inPlace = (selections[at]?.question ?? asked.question) === asked.question ? selections[at] : undefined;
    const found = inPlace ?? selections.find(({ question }) => question === asked.question);
    return { ...asked, selected_options: found?.selected_options?.filter((text) => text.trim() !== "") ?? [] };
  });
  for (const { question, multi_select, selected_options } of answered) {
    if (selected_options.length === 1 || (multi_select && selected_options.length > 1)) continue;
    const wanted = multi_select ? "one or more labels" : "one label";
    const remedy = `Give it selected_options with ${wanted} or your own words, or decline with confirmed: false.`;
    return { code: "invalid_request", message: `The question "${question}" needs an answer. ${remedy}` };
  }
  return { tool_call_id, confirmed: true, confirmation_note, user_feedback_schema: answered };
}

/** What an approval "for the rest of this session" covers. */
export interface Scope {
  /** Equal for all calls that it covers. */
  readonly key: string;
  readonly label: string;
}

const COMMAND_TOOLS = new Set(["Bash", "shell"]);
const EDIT_TOOLS = new Set(["Edit", "MultiEdit", "Write", "NotebookEdit", "apply_patch"]);
/** A change to these makes git or a harness run things that nobody was asked about. */
const CONFIGURATION = /\/\.(git|claude|codex|agents|mcp\.json)(\/|$)/;
const MAX_PATH_CHARS = 1024;

/** It is narrow on purpose: one command word for word, edits to ordinary files, one MCP tool, or one call exactly. */
export function scopeOf({ tool_name, tool_args, whole_args_hash }: ToolCall): Scope {
  if (EDIT_TOOLS.has(tool_name) && editedPaths(tool_args).every(isOrdinaryFile))
    return { key: "edits", label: "all edits in the workspace" };
  if (tool_name.startsWith("mcp__")) return { key: fingerprint([tool_name]), label: `all calls of ${tool_name}` };
  if (COMMAND_TOOLS.has(tool_name) && !whole_args_hash)
    return { key: fingerprint([tool_name, { ...tool_args, description: null }]), label: "this command" };
  return { key: fingerprint([tool_name, whole_args_hash ?? tool_args]), label: "this very call" };
}

function editedPaths({ file_path, notebook_path, changes }: ToolCall["tool_args"]): unknown[] {
  if (!Array.isArray(changes) || changes.length === 0) return [file_path ?? notebook_path];
  return (changes as Array<{ path?: unknown; move_path?: unknown } | null>).flatMap((change) =>
    change?.move_path ? [change.path, change.move_path] : [change?.path],
  );
}

function isOrdinaryFile(path: unknown): boolean {
  // A longer one may have been cut, and may lead anywhere from there.
  const normal = typeof path === "string" && path.length <= MAX_PATH_CHARS ? posix.normalize(path) : "";
  return normal.startsWith(`${computerPaths.workspace}/`) && !CONFIGURATION.test(normal);
}

/** For a question or a plan whose own call can no longer carry the answer. */
export function answerText({ user_feedback_schema, confirmed, confirmation_note }: AnsweredCall): string {
  const lines = user_feedback_schema
    ? questionLines(user_feedback_schema, confirmed)
    : [planLine(confirmed, confirmation_note)];
  const note = confirmation_note ? [`The user's note: ${confirmation_note}`] : [];
  return [`<${ANSWER_TAG}>`, ...lines, ...note, `</${ANSWER_TAG}>`].join("\n");
}

function questionLines(questions: NonNullable<ToolCall["user_feedback_schema"]>, confirmed: boolean): string[] {
  if (!confirmed) return ["The user declined to answer your question. Do not ask it again."];
  const pairs = questions.map(({ question, selected_options }) => `- ${question} ${JSON.stringify(selected_options)}`);
  return ["The user has answered your questions. Do not ask them again:", ...pairs];
}

function planLine(confirmed: boolean, note: string | null | undefined): string {
  if (confirmed) return "The user has approved your plan, and plan mode is over. Carry the plan out now.";
  return note
    ? "The user has sent your plan back. Stay in plan mode, revise the plan and propose it again."
    : "The user has not approved your plan. Change nothing. Unless they say more, end your turn.";
}
