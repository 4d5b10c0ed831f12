import { randomUUID } from "node:crypto";
import type { PublishOptions, SessionPullRequest } from "../../schemas/forge.js";
import type { OpenedTerminal, PreviewRow, ServiceLogRow } from "../../schemas/http/interactive.js";
import type { SavePointRow } from "../../schemas/http/save-points.js";
import type { DiffSummary, FileInfo, Listing } from "../../schemas/http/workspace.js";
import type { Readiness } from "../../schemas/ready-ahead.js";
import type { Operation } from "../../schemas/requests.js";
import type { RunEvent } from "../../schemas/run-events.js";
import { abortable } from "../base/async.js";
import { RefusedError } from "../base/errors.js";
import type { Http } from "./http.js";
import { Preview, type PreviewOptions } from "./preview.js";
import { at, paramsOf, withJson } from "./requests.js";
import type { RunHandle, RunResult } from "./run-handle.js";
import { Terminal, type TerminalOptions } from "./terminal.js";
import type { RunOptions, RunRef } from "./transport.js";

export type { DiffSummary, FileInfo, SavePointRow };

/** How long a request without a signal is repeated while no gateway answers. */
const ACCEPT_MS = 60_000;

export interface SessionOptions {
  /** Shapes the computer. A gateway defaults to the agent that the session used last; NATS alone, to `shell`. */
  readonly agent_id?: string;
  /** The session's owner. Over NATS it must be given for a session that has one. */
  readonly user_id?: string;
}

export interface TaskOptions {
  /** Cancels the run, and ends the waiting with the signal's reason. */
  readonly signal?: AbortSignal;
  readonly onEvent?: (event: RunEvent) => void;
}

export interface ReadOptions {
  /** Defaults to the newest recovery point. A run that is under way stands for its newest save point. */
  readonly run_id?: string;
  /** The number of one of that run's save points. */
  readonly save_point?: number;
  readonly signal?: AbortSignal;
}

export interface DiffOptions {
  /** Defaults to the start of the session's work. */
  readonly from?: string;
  /** With `import`, a fork's work includes its parents'. */
  readonly since?: "fork" | "import";
  readonly to?: string;
  /** The number of a save point of the run `to`. */
  readonly save_point?: number;
  readonly include_ignored?: boolean;
  readonly signal?: AbortSignal;
}

/** What a session's handle needs of its client. */
interface Sender {
  readonly http: Http;
  readonly usesNats: boolean;
  task(options: RunOptions, operation: Operation): RunHandle;
  attach(run: RunRef, options: { signal?: AbortSignal }): RunHandle;
}

type Query = Record<string, string | number | boolean | undefined>;
type Archive = Uint8Array | Blob | AsyncIterable<Uint8Array>;

/**
 * A session's files and history. Reading and archives need a gateway. The other runs go over NATS where the client
 * has it, unless a gateway is there to choose the agent. A run that fails is a result; a refusal is thrown.
 */
export class SessionHandle {
  constructor(
    private readonly client: Sender,
    readonly id: string,
    private readonly options: SessionOptions,
    private readonly hasGateway: boolean,
  ) {}

  /** Tar, plain or gzipped. It is sent once. Creates the session where it is new. */
  async importArchive(archive: Archive, options: TaskOptions = {}): Promise<RunResult> {
    const headers = { "content-type": "application/x-tar" };
    const init = { method: "POST", headers, body: archive, duplex: "half", signal: options.signal } as RequestInit;
    const path = this.path("import", { ...this.options, background: true });
    return this.follow(await this.client.http.json<RunRef>(path, init), options);
  }

  importGit(url: string, { ref, ...options }: TaskOptions & { ref?: string } = {}): Promise<RunResult> {
    if (!this.usesNats) return this.post("import", { url, ref }, options);
    return this.request(this.id, `Import ${url}`, { kind: "import_git", url, ref }, options);
  }

  /** Runs a bash script in queue order. With `commit: false`, what it changes is thrown away. */
  exec(command: string, { commit = true, ...options }: TaskOptions & { commit?: boolean } = {}): Promise<RunResult> {
    if (!this.usesNats) return this.post("commands", { command, commit }, options);
    return this.request(this.id, command, { kind: "command", commit }, options);
  }

  /** The result's `session_id` is the new session. Leaving out `run_id`, for the newest, needs a gateway. */
  fork({
    run_id,
    session_id,
    save_point,
    ...options
  }: TaskOptions & { run_id?: string; session_id?: string; save_point?: number } = {}): Promise<RunResult> {
    if (!this.usesNats || !run_id) return this.post("fork", { run_id, session_id, save_point }, options);
    return this.request(
      session_id,
      `Fork of run ${run_id}`,
      { kind: "fork", from_run_id: run_id, save_point },
      options,
    );
  }

  rewind(run_id: string, options: TaskOptions = {}): Promise<RunResult> {
    if (!this.usesNats) return this.post("rewind", { run_id }, options);
    return this.request(this.id, `Rewind to run ${run_id}`, { kind: "rewind", to_run_id: run_id }, options);
  }

  /** Makes the files and the conversation of a run that failed or was cancelled the session's own. */
  keep(run_id: string, options: TaskOptions = {}): Promise<RunResult> {
    if (!this.usesNats) return this.post("keep", { run_id }, options);
    return this.request(this.id, `Keep the work of run ${run_id}`, { kind: "keep", run_id }, options);
  }

  /** Makes the session's next turn a warm one. If that cannot be done, the result says why, and nothing is lost. */
  readyComputer({ signal, questions }: { signal?: AbortSignal; questions?: boolean } = {}): Promise<Readiness> {
    const { agent_id } = this.options;
    return this.client.http.json(this.route("computer"), { ...withJson("POST", { agent_id, questions }), signal });
  }

  /** A shell in the session's computer. Resolves once it runs. What it changes is committed when it ends. */
  async terminal({ signal, onNotice, ...fields }: TerminalOptions = {}): Promise<Terminal> {
    const { agent_id } = this.options;
    const { terminal_id, copy } = await this.send<OpenedTerminal>("terminals", { agent_id, ...fields }, signal);
    const terminal = await this.client.http.socket(
      this.route(`terminals/${terminal_id}/ws`),
      (socket) => new Terminal(socket, terminal_id, copy, onNotice),
    );
    try {
      await (signal ? abortable(terminal.opened, signal) : terminal.opened);
      return terminal;
    } catch (error) {
      terminal.destroy();
      throw error;
    }
  }

  /** Starts an app on a throw-away copy of a run's files. Resolves once that is accepted; `ready()` waits for its port. */
  async preview({ signal, ...fields }: PreviewOptions = {}): Promise<Preview> {
    const { agent_id } = this.options;
    return this.previewOf(await this.send<PreviewRow>("previews", { agent_id, ...fields }, signal));
  }

  /** Those that have not ended, oldest first. */
  async previews({ signal }: { signal?: AbortSignal } = {}): Promise<Preview[]> {
    const { data } = await this.client.http.json<{ data: PreviewRow[] }>(this.route("previews"), { signal });
    return data.map((row) => this.previewOf(row));
  }

  /** The services that have a log. */
  async services({ signal, ...query }: ReadOptions = {}): Promise<ServiceLogRow[]> {
    return (await this.client.http.json<{ data: ServiceLogRow[] }>(this.path("services", query), { signal })).data;
  }

  async serviceLog(name: string, { signal, ...query }: ReadOptions = {}): Promise<string> {
    return (await this.get(at`services/${name}/log`, query, signal)).text();
  }

  /** Pushes the work to a branch, and opens or updates its pull request, whose address is the result's content. */
  publish({ signal, onEvent, ...options }: TaskOptions & PublishOptions = {}): Promise<RunResult> {
    if (!this.usesNats) return this.post("publish", options, { signal, onEvent });
    return this.request(this.id, "Publish", { kind: "publish", ...options }, { signal, onEvent });
  }

  async pullRequest({ signal }: { signal?: AbortSignal } = {}): Promise<SessionPullRequest["pull_request"]> {
    return (await this.client.http.json<SessionPullRequest>(this.path("pull-request", {}), { signal })).pull_request;
  }

  /** Oldest first. */
  async savePoints(run_id: string, { signal }: { signal?: AbortSignal } = {}): Promise<SavePointRow[]> {
    const all: SavePointRow[] = [];
    for (;;) {
      const path = this.path(at`runs/${run_id}/save-points`, { after: all.at(-1)?.number });
      const { data } = await this.client.http.json<{ data: SavePointRow[] }>(path, { signal });
      if (data.length === 0) return all;
      all.push(...data);
    }
  }

  /** All of a folder's entries. */
  async list(folder: string | FileInfo = "", { run_id, save_point, signal }: ReadOptions = {}): Promise<FileInfo[]> {
    const entries: FileInfo[] = [];
    for (let after: string | undefined = ""; after !== undefined; ) {
      const response = await this.get("files", { raw_path: rawPath(folder), run_id, save_point, after }, signal);
      const page = isJson(response) ? ((await response.json()) as Listing) : await response.body?.cancel();
      if (page?.type !== "directory") throw new RefusedError("invalid_request", "This path is not a folder.");
      entries.push(...page.entries);
      after = page.next ?? undefined;
    }
    return entries;
  }

  /** The response streams the file's bytes. `end` is the last byte that is wanted, as in HTTP. */
  async read(
    file: string | FileInfo,
    { run_id, save_point, range, signal }: ReadOptions & { range?: { start: number; end?: number } } = {},
  ): Promise<Response> {
    const headers = range && { range: `bytes=${range.start}-${range.end ?? ""}` };
    const response = await this.get("files", { raw_path: rawPath(file), run_id, save_point }, signal, headers);
    if (!isJson(response)) return response;
    const { type } = (await response.json()) as FileInfo;
    throw new RefusedError("invalid_request", `This path is a ${type}, not a file.`);
  }

  archive({ signal, ...query }: ReadOptions & { format?: "tar" | "tar.gz" } = {}): Promise<Response> {
    return this.get("archive", query, signal);
  }

  /** For `git apply`. */
  async patch({ signal, ...query }: DiffOptions = {}): Promise<string> {
    return (await this.get("diff", query, signal)).text();
  }

  changes({ signal, ...query }: DiffOptions & { limit?: number } = {}): Promise<DiffSummary> {
    return this.client.http.json(this.path("diff", { ...query, format: "summary" }), { signal });
  }

  private get usesNats(): boolean {
    return this.client.usesNats && (this.options.agent_id !== undefined || !this.hasGateway);
  }

  private path(action: string, query: Query): string {
    return `${this.route(action)}?${paramsOf(query)}`;
  }

  private route(action: string): string {
    return at`/sessions/${this.id}/` + action;
  }

  private previewOf(row: PreviewRow): Preview {
    return new Preview(this.client.http, this.route(`previews/${row.preview_id}`), row);
  }

  private get(action: string, query: Query, signal?: AbortSignal, headers?: Record<string, string>): Promise<Response> {
    return this.client.http.request(this.path(action, query), { signal, headers });
  }

  private request(
    session_id: string | undefined,
    message: string,
    task: Operation,
    options: TaskOptions,
  ): Promise<RunResult> {
    const { agent_id = "shell", user_id } = this.options;
    return finish(this.client.task({ agent_id, user_id, session_id, message, signal: options.signal }, task), options);
  }

  private async post(action: string, fields: Query, options: TaskOptions): Promise<RunResult> {
    const run = await this.send<RunRef>(action, { ...this.options, ...fields, background: true }, options.signal);
    return this.follow(run, options);
  }

  /** The key makes a repeat succeed where only the first reply was lost. */
  private send<Answer>(action: string, fields: Query, signal = AbortSignal.timeout(ACCEPT_MS)): Promise<Answer> {
    const { http } = this.client;
    const init = { ...withJson("POST", fields, { "idempotency-key": randomUUID() }), signal };
    return http.insist(() => http.json<Answer>(this.route(action), init), signal);
  }

  private async follow(run: RunRef, options: TaskOptions): Promise<RunResult> {
    const handle = this.client.attach(run, options);
    try {
      return await finish(handle, options);
    } finally {
      if (options.signal?.aborted) await handle.cancel().catch(() => {});
    }
  }
}

async function finish(handle: RunHandle, { onEvent }: TaskOptions): Promise<RunResult> {
  if (onEvent) for await (const event of handle) onEvent(event);
  return handle.result();
}

function rawPath(file: string | FileInfo): string {
  if (typeof file === "string") return Buffer.from(file).toString("base64url");
  return file.raw_path ?? rawPath(file.path);
}

function isJson(response: Response): boolean {
  return response.headers.get("content-type")?.startsWith("application/json") ?? false;
}
