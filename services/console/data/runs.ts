/** Starting, stopping and answering runs. */
import type { RunAccepted, RunOutput } from "../../../schemas/http/runs.js";
import type { SessionRow } from "../../../schemas/http/sessions.js";
import type { TurnRow } from "../../../schemas/http/turns.js";
import { ApiError, get, pathOf, post, type Query, queryOf, request, sessionPath } from "./api.js";
import { refreshSession } from "./queries.js";

const TYPES = ["agent", "team", "workflow"] as const;
const IN_BACKGROUND = { stream: "false", background: "true" };

export type ComponentRef = TurnRow["component"];
export type RunRef = Pick<TurnRow, "component" | "run_id" | "session_id">;

export interface Component extends ComponentRef {
  readonly name?: string;
  readonly harness?: string;
}

/** What this user may list. */
export async function listComponents(): Promise<Component[]> {
  const lists = TYPES.map(async (type) => {
    const listed = await get<Component[]>(`${type}s`).catch((error) =>
      error instanceof ApiError && error.status === 403 ? [] : Promise.reject(error),
    );
    return listed.map((component) => ({ ...component, type }));
  });
  return (await Promise.all(lists)).flat();
}

export function componentOf(session: SessionRow): ComponentRef | undefined {
  const id = session[`${session.session_type}_id`];
  return id === undefined ? undefined : { type: session.session_type, id };
}

export function isSameComponent(one: ComponentRef, other: ComponentRef | undefined): boolean {
  return one.type === other?.type && one.id === other.id;
}

/** Whether it can be steered, ask and plan. A factory's harness is not known beforehand. */
export function hasModel(components: readonly Component[], wanted: ComponentRef): boolean {
  const harness = components.find((one) => isSameComponent(one, wanted))?.harness;
  return wanted.type === "team" || (harness !== undefined && harness !== "shell");
}

function runsPath({ type, id }: ComponentRef, ...rest: string[]): string {
  return pathOf(`${type}s`, id, "runs", ...rest);
}

export interface Prompt {
  readonly component: ComponentRef;
  readonly message: string;
  readonly files?: readonly File[];
  /** Further fields of the form. */
  readonly options?: Query;
  /** The same for the same prompt, so that sending it again after a lost answer starts no second run. */
  readonly key: string;
}

export async function startRun(to: { session_id: string; user_id?: string }, prompt: Prompt): Promise<RunAccepted> {
  const { component, message, files = [], options, key } = prompt;
  const fields = queryOf({ ...options, ...IN_BACKGROUND, message, session_id: to.session_id, user_id: to.user_id });
  const form = new FormData();
  for (const [name, value] of fields) form.append(name, value);
  for (const file of files) form.append("files", file);
  const accepted = await post<RunAccepted>(runsPath(component), form, key);
  refreshSession(to.session_id);
  return accepted;
}

export async function steerRun(
  { component, run_id }: RunRef,
  { message, key }: Prompt,
  interrupt: boolean,
): Promise<void> {
  await post(runsPath(component, run_id, "steer"), queryOf({ message, interrupt }), key);
}

export async function cancelRun({ component, run_id, session_id }: RunRef): Promise<void> {
  await post(runsPath(component, run_id, "cancel"));
  refreshSession(session_id);
}

export async function answerRun({ component, run_id, session_id }: RunRef, tools: readonly object[]): Promise<void> {
  await post(runsPath(component, run_id, "continue"), queryOf({ ...IN_BACKGROUND, tools: JSON.stringify(tools) }));
  refreshSession(session_id);
}

/** For an operation that was waited for. */
export function mustComplete(run: RunOutput): RunOutput {
  if (run.status !== "COMPLETED") throw new Error(run.content);
  return run;
}

/** Nobody needs its answer, which can take minutes and would hold one of the browser's six connections. */
const READYING_MS = 5000;

/**
 * Has the session's computer made ahead of a turn. If that fails, the turn makes one as usual. A harness that is
 * started ahead serves only a turn with the same `questions`.
 */
export function readyComputer(sessionId: string, component: ComponentRef | undefined, questions: boolean): void {
  const body = JSON.stringify({ agent_id: component?.type === "agent" ? component.id : undefined, questions });
  const headers = { "content-type": "application/json" };
  const init = { method: "POST", headers, body, signal: AbortSignal.timeout(READYING_MS) };
  request(sessionPath(sessionId, "computer"), {}, init).catch(() => {});
}
