/** How a user's command finds its gateway, its session and its run. */

import { type Command, type CommandOptions, InvalidArgumentError } from "commander";
import type { RunPreview } from "../../schemas/http/runs.js";
import type { SessionRow } from "../../schemas/http/sessions.js";
import { connect, GatewayError, type RunRef, type SessionHandle, type Turnkeep } from "../../shared/client/index.js";
import { at } from "../../shared/client/requests.js";
import { CommandError, exitCodes } from "../exit.js";
import { dataFolder, readConnection } from "../operator.js";
import { readFolderState } from "./folder-state.js";
import { readLogins, savedToken } from "./logins.js";

const DEFAULT_URL = "http://127.0.0.1:7777";
const HEALTH_MS = 10_000;
const PAGE = 100;

export interface UserFlags {
  readonly url?: string;
  readonly data?: string;
  readonly session?: string;
  readonly json?: boolean;
}

export function parseCount(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number above 0.");
}

export function userCommand(program: Command, usage: string, description: string, options?: CommandOptions): Command {
  return gatewayOptions(program.command(usage, options).description(description).option("--json", "print JSON"));
}

export function gatewayOptions(command: Command): Command {
  return command
    .option(
      "--url <url>",
      `the gateway (default: TURNKEEP_URL, your login, then ${DEFAULT_URL}); TURNKEEP_TOKEN is its key`,
    )
    .option("--data <dir>", 'use the gateway of the "turnkeep up" that runs on this folder');
}

export function sessionCommand(program: Command, usage: string, description: string): Command {
  return userCommand(program, usage, description).option(
    "-s, --session <id>",
    "the session (default: this folder's last)",
  );
}

export function gatewayUrl({ url, data }: UserFlags): string {
  const given = url ?? (data === undefined ? process.env.TURNKEEP_URL : undefined);
  const found = given || readConnection(dataFolder(data))?.http;
  if (!found && data !== undefined)
    throw new CommandError(`Turnkeep is not running on ${data}. Start it: turnkeep up --data ${data}`);
  return found ?? readLogins()[0]?.url ?? DEFAULT_URL;
}

/** The client would wait for a gateway for ever. A person wants to hear at once that there is none. */
export async function openClient(flags: UserFlags): Promise<Turnkeep> {
  const http = gatewayUrl(flags);
  const client = await connect({
    http,
    token: process.env.TURNKEEP_TOKEN || process.env.OS_SECURITY_KEY || savedToken(http),
  });
  await client.http.json("/health", { signal: AbortSignal.timeout(HEALTH_MS) }).catch((error: Error) => {
    const cause = error instanceof GatewayError ? error.message : `${http} is not a Turnkeep gateway: ${error.message}`;
    throw new CommandError(`${cause}. Start one with "turnkeep up", or give --url.`);
  });
  return client;
}

export interface OpenSession {
  readonly client: Turnkeep;
  readonly session: SessionHandle;
  /** The session's own route. */
  readonly path: string;
}

export function sessionPath(id: string): string {
  return at`/sessions/${id}`;
}

export async function openSession(flags: UserFlags): Promise<OpenSession> {
  const id = flags.session ?? readFolderState(".")?.session_id;
  if (id === undefined) {
    throw new CommandError(
      'No session was started in this folder. Give --session; "turnkeep sessions" lists them.',
      exitCodes.usage,
    );
  }
  const client = await openClient(flags);
  return { client, session: client.session(id), path: sessionPath(id) };
}

export function componentOf({
  agent_id,
  team_id,
  workflow_id,
}: Pick<SessionRow, "agent_id" | "team_id" | "workflow_id">): Pick<RunRef, "agent_id" | "component_type"> {
  if (workflow_id) return { agent_id: workflow_id, component_type: "workflow" };
  return team_id
    ? { agent_id: team_id, component_type: "team" }
    : { agent_id: agent_id ?? "", component_type: "agent" };
}

export function refOf(run: RunPreview): RunRef {
  return { run_id: run.run_id, session_id: run.session_id, ...componentOf(run) };
}

/** Newest first. */
export async function* runsOf({ client, path }: OpenSession, statuses: string[] = []): AsyncGenerator<RunPreview> {
  const filter = statuses.map((status) => `&status=${status}`).join("");
  for (let page = 1; ; page++) {
    const { data } = await client.http.json<{ data: RunPreview[] }>(
      `${path}/run-previews?sort_order=desc&limit=${PAGE}&page=${page}${filter}`,
    );
    yield* data;
    if (data.length < PAGE) return;
  }
}

/** A run by its id, the start of its id, or its number in `turnkeep log`. Unnamed, the newest with one of `statuses`. */
export async function findRun(
  open: OpenSession,
  name: string | undefined,
  statuses: string[] = [],
): Promise<RunPreview> {
  const matches: RunPreview[] = [];
  for await (const run of runsOf(open, name === undefined ? statuses : [])) {
    if (name === undefined || run.run_id === name || String(run.run_index) === name) return run;
    if (name.length >= 4 && run.run_id.startsWith(name)) matches.push(run);
  }
  if (matches.length === 1) return matches[0] as RunPreview;
  const wanted = name ?? `that is ${statuses.join(" or ").toLowerCase() || "listed"}`;
  throw new CommandError(
    `Session ${open.session.id} has ${matches.length > 1 ? "more than one" : "no"} run ${wanted}. See: turnkeep log`,
  );
}

export async function findRunId(open: OpenSession, name: string | undefined): Promise<string | undefined> {
  return name === undefined ? undefined : (await findRun(open, name)).run_id;
}
