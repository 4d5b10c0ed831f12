/** Handing work to durable sessions. */
import { z } from "zod";
import type { Page } from "../../../schemas/http/common.js";
import type { RunAccepted, RunPreview, RunRow } from "../../../schemas/http/runs.js";
import type { SessionRow } from "../../../schemas/http/sessions.js";
import type { DiffSummary } from "../../../schemas/http/workspace.js";
import { Id } from "../../../schemas/ids.js";
import { ComponentType } from "../../../schemas/requests.js";
import { sleep } from "../../../shared/base/async.js";
import { RefusedError } from "../../../shared/base/errors.js";
import { head, preview } from "../../../shared/base/text.js";
import { at } from "../../../shared/client/requests.js";
import { page, type Routes, tool } from "./tool.js";

const CONTENT_CHARS = 12_000;
const PATCH_CHARS = 20_000;
const LISTED_CALLS = 5;
const POLL_MS = 500;
/** Clients give a tool about a minute. */
export const MAX_WAIT_SECONDS = 45;

const offeredTo = ["client", "platform"] as const;
const ofRun = { session_id: Id, run_id: Id.optional().describe("Defaults to the session's newest run.") };

interface RunName {
  readonly session_id: string;
  readonly run_id?: string;
}

async function findRun(routes: Routes, { session_id, run_id }: RunName): Promise<RunRow> {
  const newest = (): Promise<Page<RunPreview>> =>
    routes.get(at`/sessions/${session_id}/run-previews?sort_order=desc&limit=1`);
  const id = run_id ?? (await newest()).data[0]?.run_id;
  if (id === undefined) throw new RefusedError("run_not_found", `Session ${session_id} has no run yet.`);
  return routes.get(at`/sessions/${session_id}/runs/${id}`);
}

async function tellRun(routes: Routes, name: RunName, action: string, body: object = {}): Promise<object> {
  const run = await findRun(routes, name);
  const type = ComponentType.options.find((one) => run[`${one}_id`]) ?? "agent";
  return routes.postForm(at`/${type}s/${run[`${type}_id`]}/runs/${run.run_id}/${action}`, body);
}

function summaryOf({
  session_id,
  run_id,
  status,
  content,
  error_type,
  tools,
  metadata,
  metrics,
  ...run
}: RunRow): object {
  const { changes } = (metadata.sandbox ?? {}) as { changes?: { total: number } };
  return {
    session_id,
    run_id,
    status,
    error_type,
    waits_for: status === "PAUSED" ? (run.step_requirements ?? tools.at(-1)) : undefined,
    latest_calls: tools
      .slice(-LISTED_CALLS)
      .map((call) => preview(`${call.tool_name} ${JSON.stringify(call.tool_args)}`)),
    files_changed: changes?.total,
    cost_usd: metrics?.cost,
    content: content.length > CONTENT_CHARS ? `[its end] ${content.slice(-CONTENT_CHARS).toWellFormed()}` : content,
  };
}

const inBackground = { stream: false, background: true };

export const runTools = [
  tool({
    name: "list_components",
    description: "Lists the agents, teams and workflows that you can run.",
    offeredTo,
    onlyReads: true,
    input: { type: ComponentType.default("agent") },
    run: async (routes, { type }) => {
      const listed = await routes.get<Array<{ id: string; name: string; description?: string }>>(at`/${type}s`);
      return listed.map(({ id, name, description }) => ({
        id,
        name,
        description: description && preview(description),
      }));
    },
  }),
  tool({
    name: "list_sessions",
    description: "Lists your sessions, the most recently used first. A session is a workspace with its conversations.",
    offeredTo,
    onlyReads: true,
    input: { words: z.string().max(280).optional().describe("Searches names, prompts and ids."), page },
    run: async (routes, { words, page }) => {
      const { data } = await routes.get<Page<SessionRow>>(at`/sessions?sort_by=updated_at&q=${words}&page=${page}`);
      return data.map(({ session_id, session_name, updated_at }) => ({
        session_id,
        name: preview(session_name),
        updated_at,
      }));
    },
  }),
  tool({
    name: "start_run",
    description:
      "Gives a prompt to a coding agent that works in a private, durable computer, and returns at once. " +
      "It cannot see your files or your conversation, so say all that it needs. Then call follow_run.",
    offeredTo,
    input: {
      id: Id.describe("Of the agent, such as claude or codex. See list_components."),
      type: ComponentType.default("agent"),
      message: z.string().min(1),
      session_id: Id.optional().describe(
        "Carries on with that session's files and conversation. Leave out for a new one.",
      ),
      repository: z
        .string()
        .optional()
        .describe("A git URL that is first cloned into the session. Not a path on your machine: push first."),
      ref: z.string().optional().describe("The repository's branch, tag or commit."),
    },
    run: async (routes, { id, type, message, session_id, repository, ref }) => {
      if (repository && type !== "agent")
        throw new RefusedError(
          "invalid_request",
          `Only an agent can clone. Start one with the repository, then start the ${type} with that session_id.`,
        );
      const session = repository
        ? await cloneInto(routes, session_id, { url: repository, ref, agent_id: id })
        : session_id;
      const body = { message, session_id: session, ...inBackground };
      return routes.postForm<RunAccepted>(at`/${type}s/${id}/runs`, body);
    },
  }),
  tool({
    name: "follow_run",
    description:
      "Waits for a run to end or pause, and gives its status and its answer so far. " +
      "A run can take an hour: while it is PENDING or RUNNING, call this again. It goes on if you leave.",
    offeredTo,
    onlyReads: true,
    input: { ...ofRun, wait_seconds: z.number().min(0).max(MAX_WAIT_SECONDS).default(30) },
    run: async (routes, { wait_seconds, ...name }) => summaryOf(await waitFor(routes, name, wait_seconds)),
  }),
  tool({
    name: "steer_run",
    description: "Sends a message to a run that is under way. It reaches the agent at its next step.",
    offeredTo,
    input: {
      ...ofRun,
      message: z.string().min(1),
      interrupt: z.boolean().default(false).describe("Stop its present command."),
    },
    run: (routes, { message, interrupt, ...name }) => tellRun(routes, name, "steer", { message, interrupt }),
  }),
  tool({
    name: "answer_run",
    description: "Answers what a PAUSED run waits for. Give what your user has decided, and do not decide for them.",
    offeredTo: ["client"],
    input: {
      ...ofRun,
      tool_call_id: z.string().describe("From waits_for. For a workflow, its step_id."),
      approve: z.boolean().optional().describe("For an approval or a plan."),
      note: z.string().optional(),
      choices: z.array(z.array(z.string())).optional().describe("For each question, the chosen labels or free text."),
    },
    run: (routes, { tool_call_id, approve, note, choices, ...name }) => {
      const user_feedback_schema = choices?.map((selected_options) => ({ selected_options }));
      const tools = [{ tool_call_id, confirmed: approve, confirmation_note: note, user_feedback_schema }];
      return tellRun(routes, name, "continue", { tools, ...inBackground });
    },
  }),
  tool({
    name: "cancel_run",
    description: "Stops a run. Its work so far is set aside, and the session stays as it was before it.",
    offeredTo,
    input: ofRun,
    run: (routes, name) => tellRun(routes, name, "cancel").then(() => "It is being cancelled."),
  }),
  tool({
    name: "read_diff",
    description:
      "Shows what a session has changed since its import, as a git patch. If that is long, it lists the files.",
    offeredTo,
    onlyReads: true,
    input: {
      session_id: Id,
      run_id: Id.optional().describe("Up to this run. A running one shows its work so far."),
      path: z.string().optional().describe("Only this file."),
    },
    run: async (routes, { session_id, run_id, path }) => {
      const file = path ? at`&raw_path=${Buffer.from(path).toString("base64url")}` : "";
      const diff = at`/sessions/${session_id}/diff?since=import&to=${run_id}` + file;
      const patch = await routes.getText(diff, PATCH_CHARS);
      if (patch.length <= PATCH_CHARS) return patch || "Nothing has changed.";
      if (path) return `${head(patch, PATCH_CHARS)}\n[The rest is left out.]`;
      const { total, files } = await routes.get<DiffSummary>(`${diff}&format=summary&limit=200`);
      const lines = files.map((one) => `${one.change} ${one.path}`);
      return [`The patch is too long to show. Ask for one path at a time. ${total} files:`, ...lines].join("\n");
    },
  }),
  tool({
    name: "fork_session",
    description:
      "Copies a session, files and conversation, so that another approach can be tried. Gives the new session's id.",
    offeredTo,
    input: { session_id: Id, run_id: Id.optional().describe("As it was after this run.") },
    run: async (routes, { session_id, run_id }) =>
      summaryOf(await routes.send("POST", at`/sessions/${session_id}/fork`, { run_id })),
  }),
  tool({
    name: "publish_session",
    description:
      "Pushes a session's work to a branch, and opens or updates its pull request. follow_run then gives its address.",
    offeredTo: ["client"],
    input: {
      session_id: Id,
      title: z.string().optional(),
      body: z.string().optional(),
      branch: z.string().optional(),
      draft: z.boolean().optional(),
    },
    run: (routes, { session_id, ...options }) =>
      routes.send("POST", at`/sessions/${session_id}/publish?background=true`, options),
  }),
];

async function waitFor(routes: Routes, name: RunName, seconds: number): Promise<RunRow> {
  const { session_id, run_id } = await findRun(routes, name);
  const unfinished = at`/sessions/${session_id}/run-previews?status=PENDING,RUNNING&limit=100`;
  for (
    const until = performance.now() + seconds * 1000;
    performance.now() < until;
    await sleep(POLL_MS, routes.signal)
  ) {
    const { data } = await routes.get<Page<RunPreview>>(unfinished);
    if (!data.some((run) => run.run_id === run_id)) break;
  }
  return findRun(routes, { session_id, run_id });
}

/** A prompt is queued only behind a clone that has worked, so that no agent sets out in an empty folder. */
async function cloneInto(routes: Routes, given: string | undefined, source: object): Promise<string> {
  const session_id = given ?? routes.newId();
  const { run_id } = await routes.send<RunAccepted>("POST", at`/sessions/${session_id}/import?background=true`, source);
  const { status, content } = await waitFor(routes, { session_id, run_id }, MAX_WAIT_SECONDS);
  if (status === "COMPLETED") return session_id;
  const isUnderWay = status === "PENDING" || status === "RUNNING";
  throw new RefusedError(
    "run_conflict",
    isUnderWay
      ? `The clone into session ${session_id} is still under way. Call follow_run on it, then start_run with that session_id and no repository.`
      : `The repository could not be cloned. ${content}`,
  );
}
