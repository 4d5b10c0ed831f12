/** What a turn says while it runs, before the committer numbers it. */

import { z } from "zod";
import { Count, JsonObject } from "./ids.js";
import { Question } from "./questions.js";

export const ToolCall = z.object({
  tool_call_id: z.string().max(256),
  tool_name: z.string().max(256),
  tool_args: JsonObject,
  result: z.string().optional(),
  tool_call_error: z.boolean().optional(),
  /** Of a call that waits for a person: what it asks, or the change that it would make, as a unified diff. */
  user_feedback_schema: z.array(Question).optional(),
  diff: z.string().optional(),
  /** Of such a call whose arguments were cut: tells it from others that differ only in what is not shown. */
  whole_args_hash: z.string().max(64).optional(),
});
export type ToolCall = z.infer<typeof ToolCall>;

/** What the agent says and does. */
export const AgentOutput = z.discriminatedUnion("event", [
  z.object({ event: z.literal("RunContent"), content: z.string(), reasoning_content: z.string().optional() }),
  z.object({ event: z.literal("ToolCallStarted"), tool: ToolCall }),
  z.object({ event: z.literal("ToolCallCompleted"), tool: ToolCall }),
]);
export type AgentOutput = z.infer<typeof AgentOutput>;

export const HarnessNotice = z.object({
  event: z.literal("Notice"),
  name: z.enum(["model_retry", "model_refused", "context_compacted", "answer_corrected"]),
  message: z.string().max(1000),
  /** Takes back the text and the thought since the last `BlockStarted`. */
  undoes_block: z.boolean().optional(),
});
export type HarnessNotice = z.infer<typeof HarnessNotice>;

/** All that a computer may put into a run's stream. A block is one message or thought of the model. */
export const HarnessOutput = z.discriminatedUnion("event", [
  ...AgentOutput.options,
  HarnessNotice,
  z.object({ event: z.literal("BlockStarted") }),
]);
export type HarnessOutput = z.infer<typeof HarnessOutput>;

export const AnsweredCall = ToolCall.extend({
  confirmed: z.boolean(),
  confirmation_note: z.string().nullish(),
  for_session: z.boolean().optional(),
});
export type AnsweredCall = z.infer<typeof AnsweredCall>;

export const Output = z.discriminatedUnion("event", [
  ...AgentOutput.options,
  z.object({ event: z.literal("RunPaused"), tools: z.array(ToolCall) }),
  z.object({ event: z.literal("RunContinued"), tools: z.array(AnsweredCall), answered_by: z.string().nullable() }),
  /** Something that the user should know and that does not end the run, such as a denied host. */
  z.object({ event: z.literal("CustomEvent"), name: z.string(), message: z.string(), details: JsonObject.optional() }),
]);
export type Output = z.infer<typeof Output>;

export const Usage = z.object({
  /** Without cached tokens. */
  input_tokens: Count,
  output_tokens: Count,
  cache_read_tokens: Count,
  cache_write_tokens: Count,
  reasoning_tokens: Count,
  /** US dollars, for the calls whose model has a known price. */
  cost: z.number().nonnegative(),
});
export type Usage = z.infer<typeof Usage>;

const Spent = z.object({ tokens: Count, cost: z.number() });
export type Spent = z.infer<typeof Spent>;

/** What has been spent so far, for budgets. `user` covers the current UTC day, and `groups` are those with a budget. */
export const Spend = z.object({
  run: Spent,
  session: Spent,
  user: Spent,
  user_monthly: Spent.optional(),
  groups: z.array(z.object({ name: z.string(), day: Spent, month: Spent })).optional(),
});
export type Spend = z.infer<typeof Spend>;
