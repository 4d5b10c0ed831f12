import { readdirSync, readFileSync } from "node:fs";
import type { TakeTurn } from "../../../../schemas/frames.js";
import { conversationFolder } from "../../files/trees.js";
import { cannotResume } from "../child.js";
import { PlanMode } from "../plan-mode.js";
import { instructionUpdate, threadSettings } from "./config.js";
import type { JsonRpc } from "./json-rpc.js";

const IN_PLAN_MODE = '"mode":"plan"';

export interface OpenThread {
  readonly id: string;
  readonly model: string;
  readonly planMode: PlanMode;
  /** A thread remembers plan mode, so one that has been in it is always told its mode. */
  readonly hasPlanned: boolean;
  /** A new thread has none until its first turn. */
  findTranscript(): string | undefined;
}

/** Resumes the agent's conversation, or begins one where it has none. */
export async function openThread(server: JsonRpc, request: TakeTurn, version: string): Promise<OpenThread> {
  const { agent_id, agent, conversation } = request;
  const settings = threadSettings(agent);
  type Opened = { thread: { id: string }; model: string };
  const { thread, model } = conversation
    ? await server
        .call<Opened>("thread/resume", { ...settings, threadId: conversation.native_id, excludeTurns: true })
        .catch((error: unknown) => Promise.reject(cannotResume(conversation, version, error)))
    : await server.call<Opened>("thread/start", settings);
  if (conversation && thread.id !== conversation.native_id)
    throw cannotResume(conversation, version, "It opened another.");

  const folder = conversationFolder(agent_id);
  let transcript = conversation ? `${folder}/${conversation.path}` : undefined;
  const written = transcript ? readFileSync(transcript) : undefined;
  const planMode = new PlanMode(request, thread.id);
  const hasPlanned = planMode.isOn || Boolean(written?.includes(IN_PLAN_MODE));
  const update = written && instructionUpdate(agent, written);
  if (update) await server.call("thread/inject_items", { threadId: thread.id, items: [update] });
  const findTranscript = (): string | undefined => {
    if (transcript) return transcript;
    const found = readdirSync(folder, { recursive: true, encoding: "utf8" }).find((path) =>
      path.endsWith(`${thread.id}.jsonl`),
    );
    transcript = found && `${folder}/${found}`;
    return transcript;
  };
  return { id: thread.id, model, planMode, hasPlanned, findTranscript };
}
