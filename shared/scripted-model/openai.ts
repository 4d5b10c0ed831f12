/** The scripted model on OpenAI's Responses API. */

import { randomUUID } from "node:crypto";
import { ASK_AND_GO_ON, answersIn, codexMove, type Gesture, isGesture, steeringIn } from "./dialogue.js";
import { framed, untilFault } from "./faults.js";
import {
  type Answer,
  type Exchange,
  type Fault,
  isPrompt,
  type Move,
  movesOf,
  nextAnswer,
  type ServerEvent,
  type Silence,
  splitNotice,
  usageOf,
  wordsOf,
} from "./script.js";
import { asksForSummary, placeIn, summaryAnswer, summaryOf } from "./summary.js";

type Parts = Array<{ text?: string; encrypted_content?: string }>;

export interface ResponsesRequest {
  readonly model: string;
  /** Absent for the models that Codex drives in code mode. */
  readonly tools?: unknown[];
  readonly text?: { format?: { schema?: object } };
  /** The id of Codex's conversation. */
  readonly prompt_cache_key?: string;
  readonly input: Array<{
    type?: string;
    role?: string;
    name?: string;
    content?: Parts | null;
    output?: string | Parts;
    encrypted_content?: string;
  }>;
}

/** Codex stops waiting for a command after this long, and reports what it has so far. */
const YIELD_MS = 30_000;
/** A script may stand still for as long as an approval takes. */
const SCRIPT_YIELD_MS = 3_600_000;
/** What Codex gives as the result of a call that was open when its process ended. */
const INTERRUPTED = "aborted";
/** What it gives if a steering message has ended its wait for a script. */
const STILL_RUNNING = /^Script running with cell ID (\S+)/;
const ANSWER_WAIT_SECONDS = 600;
const AGENT_MESSAGE = /^Message Type: (\w+)\n[\s\S]*?Payload:\n([\s\S]*)$/;

const textOf = (parts: string | Parts): string =>
  typeof parts === "string" ? parts : parts.map((part) => part.text ?? part.encrypted_content ?? "").join("");

/** Delegating takes Codex several calls: one to start the agent, then waits until its answer comes as a message. */
function readResponses({
  input,
  text: format,
}: ResponsesRequest): Exchange & { isWaiting: boolean; hasAsked: boolean; runningCell?: string } {
  let prompts: string[] = [];
  let wantsSummary = false;
  let results: string[] = [];
  let notices: string[] = [];
  let steering: string[] = [];
  let isWaiting = false;
  let hasAsked = false;
  let runningCell: string | undefined;
  let called: string | undefined;
  const prompted = (text: string): void => {
    prompts.push(text);
    results = [];
    notices = [];
    steering = [];
    hasAsked = false;
    runningCell = undefined;
  };
  for (const { type, role, name, output, encrypted_content, ...item } of input) {
    const content = item.content ?? [];
    const said = role === "user" ? textOf(content) : "";
    wantsSummary ||= asksForSummary(said);
    const place = placeIn(encrypted_content ?? said);
    if (place) ({ prompts, results } = place);
    if (place || wantsSummary) continue;
    called = name ?? called;
    if (output !== undefined && called === ASK_AND_GO_ON) hasAsked = !textOf(output).startsWith(INTERRUPTED);
    if (output !== undefined && called !== "wait_agent" && called !== ASK_AND_GO_ON && textOf(output) !== INTERRUPTED) {
      isWaiting = called === "spawn_agent" && textOf(output).startsWith("{");
      runningCell = STILL_RUNNING.exec(textOf(output))?.[1];
      if (!isWaiting && !runningCell)
        results.push(
          textOf(output)
            .replace(/^[\s\S]*?Output:\n/, "")
            .trimEnd(),
        );
    }
    const [, kind, payload = ""] = (type === "agent_message" && AGENT_MESSAGE.exec(textOf(content))) || [];
    if (kind === "NEW_TASK") prompted(payload);
    if (kind === "FINAL_ANSWER") results.push(payload);
    for (const part of role === "user" ? content : []) {
      const [text, found] = splitNotice(part.text ?? "");
      if (text.trim() !== "" && isPrompt(text)) prompted(text);
      notices.push(...found);
      steering.push(...steeringIn(part.text ?? ""));
      const answers = answersIn(part.text ?? "");
      results.push(...answers);
      hasAsked &&= answers.length === 0;
      if (found.length === 0) continue;
      // What it was waiting for has gone with its computer.
      isWaiting = false;
      runningCell = undefined;
    }
    isWaiting &&= kind !== "FINAL_ANSWER";
  }
  const schema = format?.format?.schema;
  return { prompts, results, notices, steering, isWaiting, hasAsked, runningCell, wantsSummary, schema };
}

function callOf(
  move: Exclude<Move, Gesture | { text: string } | { answer: unknown } | { calls: unknown }>,
  isCodeMode: boolean,
  id: string,
): object {
  const direct = (name: string, args: unknown, namespace?: string): object => ({
    type: "function_call",
    name,
    namespace,
    arguments: JSON.stringify(args),
  });
  if ("agent" in move) {
    const task = {
      task_name: `task_${id.slice(0, 8)}`,
      agent_type: move.agent,
      message: move.prompt,
      fork_turns: "none",
    };
    return direct("spawn_agent", task, "collaboration");
  }
  const { tool, args } =
    "tool" in move ? move : { tool: "exec_command", args: { cmd: move.command, yield_time_ms: YIELD_MS } };
  if (tool === "wait_agent") return direct(tool, args, "collaboration");
  if (tool === "wait" || tool.startsWith("request_user_input")) return direct(tool, args);
  if (tool === "apply_patch" && !isCodeMode) return { type: "custom_tool_call", name: tool, input: args };
  if (!isCodeMode) {
    const [, namespace, name = tool] = /^(mcp__.+?)__(.+)$/.exec(tool) ?? [];
    return direct(name, args, namespace);
  }
  const input = `// @exec: {"yield_time_ms": ${SCRIPT_YIELD_MS}}
const result = await tools[${JSON.stringify(tool.replaceAll("-", "_"))}](${JSON.stringify(args)});
text(result.output ?? result.content?.map((part) => part.text).join("") ?? result)`;
  return { type: "custom_tool_call", name: "exec", input };
}

/** Codex asks OpenAI itself for a summary that only OpenAI can read. */
const asksForCompaction = ({ input }: ResponsesRequest): boolean => input.at(-1)?.type === "compaction_trigger";

export function answerResponses(request: ResponsesRequest): Answer {
  const exchange = readResponses(request);
  if (asksForCompaction(request)) return { leads: [], move: { text: summaryOf(exchange) } };
  if (exchange.wantsSummary) return summaryAnswer(exchange);
  if (exchange.hasAsked) return { leads: [{ wait: ANSWER_WAIT_SECONDS }], move: { text: "I wait for your answer." } };
  if (exchange.isWaiting) return { leads: [], move: { tool: "wait_agent", args: {} } };
  if (exchange.runningCell)
    return {
      leads: [],
      move: { tool: "wait", args: { cell_id: exchange.runningCell, yield_time_ms: SCRIPT_YIELD_MS } },
    };
  return untilFault(nextAnswer(exchange), request.prompt_cache_key, exchange);
}

export function writeResponse(
  request: ResponsesRequest,
  answer: Answer,
  requestTokens: number,
): Array<ServerEvent | Silence> {
  const { model, tools } = request;
  const offered = request.input.filter(({ type }) => type === "additional_tools");
  const asksAndGoesOn = JSON.stringify([tools, offered]).includes(`"name":"${ASK_AND_GO_ON}"`);
  const { leads, move, fault } = answer;
  const newId = (): string => randomUUID().replaceAll("-", "");
  const stream: Array<ServerEvent | Silence> = [];
  let output_index = 0;
  const say = (parts: string[]): void => {
    const item = { type: "message", id: `msg_${newId()}`, role: "assistant", content: [] };
    const content = [{ type: "output_text", text: parts.join("") }];
    stream.push(
      { type: "response.output_item.added", output_index, item },
      ...parts.map((delta) => ({
        type: "response.output_text.delta",
        output_index,
        content_index: 0,
        item_id: item.id,
        delta,
      })),
      { type: "response.output_item.done", output_index: output_index++, item: { ...item, content } },
    );
  };
  const think = (text: string): void => {
    const item = { type: "reasoning", id: `rs_${newId()}`, summary: [] };
    const place = { output_index, summary_index: 0, item_id: item.id };
    const done = { ...item, summary: [{ type: "summary_text", text }], encrypted_content: newId() };
    stream.push(
      { type: "response.output_item.added", output_index, item },
      { type: "response.reasoning_summary_part.added", ...place },
      ...wordsOf(text).map((delta) => ({ type: "response.reasoning_summary_text.delta", ...place, delta })),
      { type: "response.reasoning_summary_text.done", ...place, text },
      { type: "response.output_item.done", output_index: output_index++, item: done },
    );
  };
  for (const lead of leads) {
    if ("say" in lead) say(wordsOf(lead.say));
    if ("think" in lead) think(lead.think);
    if ("wait" in lead) stream.push({ seconds: lead.wait });
  }
  for (const each of movesOf(move).map((given) => (isGesture(given) ? codexMove(given, asksAndGoesOn) : given))) {
    if ("text" in each && asksForCompaction(request)) {
      const item = { type: "compaction", id: `cmp_${newId()}`, encrypted_content: each.text };
      stream.push({ type: "response.output_item.done", output_index, item });
    } else if ("text" in each || "answer" in each) {
      say(["text" in each ? each.text : JSON.stringify(each.answer)]);
    } else {
      const id = newId();
      const item = { ...callOf(each, !tools?.length, id), call_id: `call_${id}` };
      stream.push({ type: "response.output_item.done", output_index: output_index++, item });
    }
  }

  const { input, output, thinking } = usageOf(answer, requestTokens);
  const usage = {
    input_tokens: input,
    output_tokens: output,
    output_tokens_details: { reasoning_tokens: thinking },
    total_tokens: input + output,
  };
  const response = { id: `resp_${newId()}`, model };
  const failed = (code: string, message: string): ServerEvent => ({
    type: "response.failed",
    response: { ...response, status: "failed", error: { code, message } },
  });
  const endings: Partial<Record<Fault, ServerEvent>> = {
    refusal: failed("invalid_prompt", "This request was flagged as violating the usage policy."),
    full: failed("context_length_exceeded", "Your input exceeds the context window of this model."),
  };
  const completed = { type: "response.completed", response: { ...response, status: "completed", usage } };
  return framed(stream, fault, {
    opening: { type: "response.created", response },
    closing: [(fault && endings[fault]) ?? completed],
    error: failed("server_error", "An error occurred while processing your request."),
  });
}
