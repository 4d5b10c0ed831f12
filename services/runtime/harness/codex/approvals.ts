/** Answers what Codex asks during a turn. A question or a request for permission pauses the run; anything else is turned down. */
import type { TakeTurn } from "../../../../schemas/frames.js";
import type { ToolCall } from "../../../../schemas/output.js";
import { diffOfChanges } from "../../../../shared/tools/edit-diff.js";
import type { TurnIo } from "../harness.js";
import type { PlanMode } from "../plan-mode.js";
import { answerQuestions } from "./dialogue.js";
import type { Incoming, JsonRpc } from "./json-rpc.js";
import { onlyReads } from "./only-reads.js";
import type { CodexOutput } from "./output.js";

interface Asked {
  readonly threadId: string;
  readonly turnId: string;
  readonly itemId?: string;
  readonly command?: string;
  readonly cwd?: string;
  readonly serverName?: string;
  readonly _meta?: { codex_approval_kind?: string; tool_params?: unknown } | null;
}

function toolOf({ method, params }: Incoming, output: CodexOutput): ToolCall | undefined {
  const { itemId = "", command, cwd = "", serverName = "", _meta } = params as Asked;
  if (method === "item/commandExecution/requestApproval" && command)
    return { tool_call_id: itemId, tool_name: "shell", tool_args: { command, cwd } };
  if (/^item\/(commandExecution|fileChange)\/requestApproval$/.test(method)) return output.openCall(itemId);
  const isMcpCall = method === "mcpServer/elicitation/request" && _meta?.codex_approval_kind === "mcp_tool_call";
  return isMcpCall ? output.claimMcpCall(serverName, _meta.tool_params) : undefined;
}

export async function answerCodex(
  { server, planMode, request: { questions, agent } }: { server: JsonRpc; planMode: PlanMode; request: TakeTurn },
  request: Incoming,
  output: CodexOutput,
  io: TurnIo,
): Promise<void> {
  const { id, method } = request;
  if (method === "item/tool/requestUserInput" && questions)
    return server.send({ id, result: await answerQuestions(request.params, io) });
  const tool = toolOf(request, output);
  if (!tool) return server.send({ id, error: { code: -32601, message: "Nobody can answer this." } });
  const asksOnlyToPlan = planMode.isOn && agent.approval_mode !== "ask" && tool.tool_name === "shell";
  if (asksOnlyToPlan && onlyReads(String(tool.tool_args.command)))
    return server.send({ id, result: { decision: "accept" } });
  const { confirmed, confirmation_note } = await io.approve({
    ...tool,
    diff: tool.tool_name === "apply_patch" ? diffOfChanges(tool.tool_args.changes) : undefined,
  });
  if (!confirmed && confirmation_note) {
    // A refusal has no room for a reason, so the note joins the turn as further input.
    const { threadId, turnId } = request.params as Asked;
    const input = [
      { type: "text", text: `<reason_for_denial>${confirmation_note}</reason_for_denial>`, text_elements: [] },
    ];
    await server.call("turn/steer", { threadId, expectedTurnId: turnId, input }).catch(() => {});
  }
  const decision = confirmed ? "accept" : "decline";
  server.send({
    id,
    result: method.startsWith("item/") ? { decision } : { action: decision, content: confirmed ? {} : null },
  });
}
