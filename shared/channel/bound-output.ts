/** Makes any output fit an event. Text is split, tool arguments and results are cut with a marker, and none is refused. */

import type { JsonObject } from "../../schemas/ids.js";
import { limits } from "../../schemas/limits.js";
import type { AgentOutput, HarnessOutput, ToolCall } from "../../schemas/output.js";
import type { Question } from "../../schemas/questions.js";
import { fingerprint } from "../base/hash.js";
import { cut, head, split } from "../base/text.js";

const MAX_CHARS = limits.eventTextChars;
const MAX_QUESTIONS = 6;
const MAX_OPTIONS = 8;

export function boundOutput(output: HarnessOutput): Iterable<HarnessOutput> {
  return output.event === "Notice" || output.event === "BlockStarted" ? [output] : boundAgentOutput(output);
}

export function* boundAgentOutput(output: AgentOutput): Generator<AgentOutput> {
  if (output.event !== "RunContent") {
    yield { event: output.event, tool: boundTool(output.tool) };
    return;
  }
  for (const part of split(output.reasoning_content ?? "", MAX_CHARS)) {
    yield { event: "RunContent", content: "", reasoning_content: part.toWellFormed() };
  }
  for (const part of split(output.content, MAX_CHARS)) yield { event: "RunContent", content: part.toWellFormed() };
}

export function boundTool(tool: ToolCall): ToolCall {
  return {
    ...tool,
    tool_call_id: head(tool.tool_call_id, 256),
    tool_name: head(tool.tool_name, 256),
    tool_args: boundArguments(tool.tool_args),
    result: tool.result === undefined ? undefined : cut(tool.result, MAX_CHARS).toWellFormed(),
    user_feedback_schema: tool.user_feedback_schema?.slice(0, MAX_QUESTIONS).map(boundQuestion),
    diff: tool.diff === undefined ? undefined : cut(tool.diff, MAX_CHARS / 2).toWellFormed(),
  };
}

/** For a call that asks for approval. */
export function boundRequest(call: ToolCall): ToolCall {
  const tool = boundTool(call);
  return tool.tool_args === call.tool_args
    ? tool
    : { ...tool, whole_args_hash: fingerprint([JSON.stringify(call.tool_args)]) };
}

function boundQuestion({ question, header, options, multi_select }: Question): Question {
  const short = (text: string, chars: number): string => head(text, chars).toWellFormed();
  return {
    question: short(question, 1000),
    header: short(header, 100),
    options: options
      .slice(0, MAX_OPTIONS)
      .map(({ label, description }) => ({ label: short(label, 200), description: short(description, 300) })),
    multi_select,
  };
}

/** Deeper values could not be encoded, and the key `__proto__` could not be decoded. */
function isPlain(value: unknown, depthLeft = 32): boolean {
  if (value === null || typeof value !== "object") return true;
  return (
    depthLeft > 0 && Object.entries(value).every(([key, item]) => key !== "__proto__" && isPlain(item, depthLeft - 1))
  );
}

function boundArguments(args: JsonObject): JsonObject {
  const whole = JSON.stringify(args ?? {});
  const isObject = whole.startsWith("{") && isPlain(args);
  if (isObject && whole.length <= MAX_CHARS + 1024) return args ?? {};
  const shortened = JSON.stringify(args, (_, value) => (typeof value === "string" ? cut(value, MAX_CHARS / 4) : value));
  return isObject && shortened.length <= MAX_CHARS ? JSON.parse(shortened) : { arguments: cut(whole, MAX_CHARS / 2) };
}
