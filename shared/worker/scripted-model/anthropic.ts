/** The scripted model on Anthropic's Messages API. */
import { randomUUID } from "node:crypto";
import { type Exchange, isPrompt, type Move, type ServerEvent, tokensIn } from "./script.js";

interface Block {
  readonly type: string;
  readonly text?: string;
  readonly content?: string | Block[];
}

export interface MessagesRequest {
  readonly model: string;
  readonly stream?: boolean;
  readonly messages: Array<{ role: string; content: string | Block[] }>;
}

function blocksOf(content: string | Block[] = []): Block[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

export function readMessages({ messages }: MessagesRequest): Exchange {
  const prompts: string[] = [];
  let results: string[] = [];
  for (const block of messages.flatMap(({ role, content }) => (role === "user" ? blocksOf(content) : []))) {
    if (block.type === "tool_result") {
      const text = blocksOf(block.content).map((part) => part.text ?? "");
      results.push(text.join("").replace(/\s*<system-reminder>[\s\S]*?<\/system-reminder>/g, ""));
    } else if (block.text !== undefined && isPrompt(block.text)) {
      prompts.push(block.text);
      results = [];
    }
  }
  return { prompts, results };
}

export function writeMessage(
  { model }: MessagesRequest,
  move: Move,
  inputTokens: number,
): { whole: object; events: ServerEvent[] } {
  const id = randomUUID().replaceAll("-", "");
  const block =
    "command" in move
      ? { type: "tool_use", id: `toolu_${id}`, name: "Bash", input: { command: move.command } }
      : { type: "text", text: move.text };
  const stop_reason = "command" in move ? "tool_use" : "end_turn";
  const usage = { input_tokens: inputTokens, output_tokens: tokensIn(JSON.stringify(move)) };
  const whole = {
    id: `msg_${id}`,
    type: "message",
    role: "assistant",
    model,
    content: [block],
    stop_reason,
    stop_sequence: null,
    usage,
  };
  const [start, delta] =
    "command" in move
      ? [
          { ...block, input: {} },
          { type: "input_json_delta", partial_json: JSON.stringify(block.input) },
        ]
      : [
          { ...block, text: "" },
          { type: "text_delta", text: move.text },
        ];
  const events = [
    {
      type: "message_start",
      message: { ...whole, content: [], stop_reason: null, usage: { ...usage, output_tokens: 0 } },
    },
    { type: "content_block_start", index: 0, content_block: start },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason, stop_sequence: null }, usage },
    { type: "message_stop" },
  ];
  return { whole, events };
}
