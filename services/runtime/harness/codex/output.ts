import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { JsonObject } from "../../../../schemas/ids.js";
import type { HarnessOutput, ToolCall } from "../../../../schemas/output.js";
import { TODO_TOOL } from "../../../../schemas/questions.js";
import { shownToolName } from "../mcp-servers.js";
import { COMPACTED, retryNotice } from "../notices.js";
import type { Incoming } from "./json-rpc.js";

type Item = { id: string; status?: string } & (
  | { type: "agentMessage"; text: string; questions?: unknown[] | null }
  | { type: "commandExecution"; command: string; cwd: string; aggregatedOutput: string | null; exitCode: number | null }
  | {
      type: "fileChange";
      changes: Array<{ path: string; kind: { type: string; move_path?: string | null }; diff: string }>;
    }
  | { type: "subAgentActivity"; kind: string; agentPath: string; agentThreadId: string }
  | { type: "webSearch"; query: string }
  | { type: "imageView"; path: string }
  | { type: "reasoning" | "contextCompaction" }
  | {
      type: "mcpToolCall";
      server: string;
      tool: string;
      arguments: JsonObject | null;
      result: { content: Array<{ text?: string }> } | null;
      error: { message: string } | null;
    }
);

interface Params {
  readonly threadId?: string;
  readonly itemId?: string;
  readonly delta?: string;
  readonly item?: Item;
  readonly plan?: Array<{ step: string; status: string }>;
  readonly error?: { message: string; additionalDetails: string | null };
  readonly willRetry?: boolean;
}

/** Turns the notifications of one Codex turn into output, with AgentOS's names for its tools. */
export class CodexOutput {
  /** The main thread's latest whole message. */
  lastMessage = "";
  private readonly open = new Map<string, ToolCall>();
  private readonly subagentAnswers = new Map<string, string>();
  private speaking: string | undefined;
  /** A message or thought that has begun. Codex keeps it only if it completes. */
  private unfinished: { id: string; spokeBefore: string | undefined } | undefined;

  constructor(private readonly threadId: string) {}

  *translate({ method, params }: Incoming): Generator<HarnessOutput> {
    const { threadId, itemId, delta = "", item, plan } = (params ?? {}) as Params;
    const isMain = threadId === this.threadId;
    if (isMain) yield* this.notices(method, params as Params);
    if (method === "item/agentMessage/delta" && isMain) yield this.text(itemId, delta);
    if (/^item\/reasoning\/\w*[tT]extDelta$/.test(method) && isMain)
      yield { event: "RunContent", content: "", reasoning_content: delta };
    if (method === "turn/plan/updated" && isMain && plan) yield* todoList(plan);
    if (!item || !(method === "item/started" || method === "item/completed")) return;
    if (item.type === "agentMessage" && isMain && method === "item/completed" && !item.questions?.length) {
      this.lastMessage = item.text;
      if (this.speaking !== item.id) yield this.text(item.id, item.text);
    }
    if (item.type === "agentMessage" && threadId && !isMain) this.subagentAnswers.set(threadId, item.text);
    if (item.type === "subAgentActivity" && method === "item/completed") yield* this.delegation(item);
    const described = describe(item);
    if (!described) return;
    const { result, ...call } = { tool_call_id: item.id, ...described };
    const tool_call_error = item.status === "failed" || item.status === "declined";
    if (method === "item/started") this.open.set(item.id, call);
    else this.open.delete(item.id);
    yield method === "item/started"
      ? { event: "ToolCallStarted", tool: call }
      : { event: "ToolCallCompleted", tool: { ...call, result, tool_call_error } };
  }

  /** A sub-agent that outlives its turn would go on in a warm computer, and not in a cold one. */
  get hasBusySubagent(): boolean {
    return [...this.open.values()].some(({ tool_name }) => tool_name === "spawn_agent");
  }

  get hasOpenCall(): boolean {
    return this.open.size > 0;
  }

  openCall(id: string): ToolCall | undefined {
    return this.open.get(id);
  }

  /** A request to approve an MCP call has no id of it, so it is found by server and arguments, oldest first, once. */
  claimMcpCall(server: string, args: unknown): ToolCall | undefined {
    const call = [...this.open.values()].find(
      ({ tool_name, tool_args }) =>
        tool_name.startsWith(`mcp__${server}__`) && isDeepStrictEqual(tool_args, args ?? {}),
    );
    if (call) this.open.delete(call.tool_call_id);
    return call;
  }

  private *notices(method: string, { item, error, willRetry }: Params): Generator<HarnessOutput> {
    if (method === "item/started" && (item?.type === "agentMessage" || item?.type === "reasoning")) {
      this.unfinished = { id: item.id, spokeBefore: this.speaking };
      yield { event: "BlockStarted" };
    }
    const isWhole = method === "item/completed" && item?.id === this.unfinished?.id;
    if (isWhole || method === "turn/completed") this.unfinished = undefined;
    if (method === "item/completed" && item?.type === "contextCompaction") yield COMPACTED;
    if (method !== "error" || !error || !willRetry) return;
    const dropped = this.unfinished;
    this.unfinished = undefined;
    if (dropped) this.speaking = dropped.spokeBefore;
    yield retryNotice(error.additionalDetails ?? error.message, dropped !== undefined);
  }

  /** A sub-agent's whole task shows as one call. */
  private *delegation({
    kind,
    agentPath,
    agentThreadId,
  }: Extract<Item, { type: "subAgentActivity" }>): Generator<HarnessOutput> {
    const tool = { tool_call_id: agentThreadId, tool_name: "spawn_agent", tool_args: { task: agentPath } };
    if (kind === "started") {
      this.open.set(agentThreadId, tool);
      yield { event: "ToolCallStarted", tool };
    } else if (kind !== "interacted" && this.open.delete(agentThreadId)) {
      const result = this.subagentAnswers.get(agentThreadId) ?? "";
      yield { event: "ToolCallCompleted", tool: { ...tool, result, tool_call_error: kind === "interrupted" } };
    }
  }

  private text(itemId: string | undefined, delta: string): HarnessOutput {
    const separator = this.speaking === undefined || this.speaking === itemId ? "" : "\n\n";
    this.speaking = itemId;
    return { event: "RunContent", content: separator + delta };
  }
}

function* todoList(plan: NonNullable<Params["plan"]>): Generator<HarnessOutput> {
  const todos = plan.map(({ step, status }) => ({
    content: step,
    status: status.replace("inProgress", "in_progress"),
  }));
  const tool = { tool_call_id: `todo_${randomUUID()}`, tool_name: TODO_TOOL, tool_args: { todos } };
  yield { event: "ToolCallStarted", tool };
  yield { event: "ToolCallCompleted", tool: { ...tool, result: "", tool_call_error: false } };
}

function describe(item: Item): Omit<ToolCall, "tool_call_id"> | undefined {
  switch (item.type) {
    case "commandExecution": {
      const result = (item.aggregatedOutput ?? "") + (item.exitCode ? `\n[exit code ${item.exitCode}]` : "");
      return { tool_name: "shell", tool_args: { command: item.command, cwd: item.cwd }, result };
    }
    case "fileChange": {
      const changes = item.changes.map(({ path, kind, diff }) => ({
        path,
        kind: kind.type,
        diff,
        ...(kind.move_path && { move_path: kind.move_path }),
      }));
      return { tool_name: "apply_patch", tool_args: { changes }, result: item.status };
    }
    case "webSearch":
      return { tool_name: "web_search", tool_args: { query: item.query }, result: "" };
    case "imageView":
      return { tool_name: "view_image", tool_args: { path: item.path }, result: "[image]" };
    case "mcpToolCall": {
      const result = item.error?.message ?? item.result?.content.map((part) => part.text ?? "").join(" ");
      return { tool_name: shownToolName(`mcp__${item.server}__${item.tool}`), tool_args: item.arguments ?? {}, result };
    }
    default:
      return undefined;
  }
}
