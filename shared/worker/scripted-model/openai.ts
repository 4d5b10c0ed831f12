/** The scripted model on OpenAI's Responses API. */
import { randomUUID } from "node:crypto";
import { type Exchange, isPrompt, type Move, type ServerEvent, tokensIn } from "./script.js";

type Parts = Array<{ text?: string }>;

export interface ResponsesRequest {
  readonly model: string;
  /** Absent for the models that Codex drives in code mode. */
  readonly tools?: unknown[];
  readonly input: Array<{ type?: string; role?: string; content?: Parts; output?: string | Parts }>;
}

/** Codex stops waiting for a command after this long, and reports what it has so far. */
const YIELD_MS = 30_000;

export function readResponses({ input }: ResponsesRequest): Exchange {
  const prompts: string[] = [];
  let results: string[] = [];
  for (const { role, content = [], output } of input) {
    if (output !== undefined) {
      const text = typeof output === "string" ? output : output.map((part) => part.text ?? "").join("");
      results.push(text.replace(/^[\s\S]*?Output:\n/, "").trimEnd());
    }
    for (const { text } of role === "user" ? content : []) {
      if (text === undefined || !isPrompt(text)) continue;
      prompts.push(text);
      results = [];
    }
  }
  return { prompts, results };
}

export function writeResponse({ model, tools }: ResponsesRequest, move: Move, inputTokens: number): ServerEvent[] {
  const id = randomUUID().replaceAll("-", "");
  const output_tokens = tokensIn(JSON.stringify(move));
  const usage = { input_tokens: inputTokens, output_tokens, total_tokens: inputTokens + output_tokens };
  const events: ServerEvent[] = [{ type: "response.created", response: { id: `resp_${id}`, model } }];
  if ("command" in move) {
    const args = JSON.stringify({ cmd: move.command, yield_time_ms: YIELD_MS });
    const script = `// @exec: {"yield_time_ms": ${YIELD_MS + 1000}}\ntext((await tools.exec_command(${args})).output)`;
    const call = tools?.length
      ? { type: "function_call", name: "exec_command", arguments: args }
      : { type: "custom_tool_call", name: "exec", input: script };
    events.push({ type: "response.output_item.done", output_index: 0, item: { ...call, call_id: `call_${id}` } });
  } else {
    const item = { type: "message", id: `msg_${id}`, role: "assistant", content: [] };
    events.push(
      { type: "response.output_item.added", output_index: 0, item },
      { type: "response.output_text.delta", output_index: 0, content_index: 0, item_id: item.id, delta: move.text },
      {
        type: "response.output_item.done",
        output_index: 0,
        item: { ...item, content: [{ type: "output_text", text: move.text }] },
      },
    );
  }
  return [...events, { type: "response.completed", response: { id: `resp_${id}`, model, status: "completed", usage } }];
}
