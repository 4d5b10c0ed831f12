/** A terminal's WebSocket. Binary frames are its bytes, and text frames are JSON. When it closes, the terminal hangs up. */

import type { Duplex } from "node:stream";
import type { WebSocket } from "ws";
import type { Changes } from "../../../schemas/checkpoint.js";
import { TerminalAction, type TerminalEvent } from "../../../schemas/http/interactive.js";
import { CLOSED_NOTICE, type TerminalInput, TerminalOutput } from "../../../schemas/interactive.js";
import { KiB } from "../../../schemas/limits.js";
import { abortable, deferred, within } from "../../../shared/base/async.js";
import { describeError, TurnFailure } from "../../../shared/base/errors.js";
import type { RunFeed } from "../../../shared/bus/run-feed.js";
import { checked } from "../../../shared/bus/versions.js";
import { finish, receive, send } from "../../../shared/channel/messages.js";
import { readRun } from "../../../shared/db/reads.js";
import { requireScope } from "../access.js";
import type { Gateway } from "../context.js";
import { HttpError, problemOf } from "../http-errors.js";
import { cancelRun } from "../runs/control.js";
import { jsonField } from "../runs/json-field.js";
import { openFeed } from "../submit.js";
import type { Links } from "./links.js";
import { type InteractiveRun, ownInteractive } from "./runs.js";
import { watchConnection } from "./watch.js";

const AUTHENTICATE_MS = 30_000;
/** What may be typed before the terminal is open. */
const MAX_EARLY_BYTES = 256 * KiB;
/** About what holding one more message costs. */
const MESSAGE_BYTES = 256;
const MAX_OUTPUT_BYTES = 256 * KiB;
const [NORMAL, POLICY_VIOLATION] = [1000, 1008];

export interface TerminalAddress {
  readonly session_id: string;
  readonly terminal_id: string;
}

export class TerminalSocket {
  private readonly leaving = new AbortController();
  private readonly authenticated = deferred();
  private early: TerminalInput[] = [];
  private earlyBytes = 0;
  private stream: Duplex | undefined;
  private isAnswering = true;

  /** `token` came with the handshake, and stands in for an `authenticate`. */
  constructor(
    private readonly gateway: Gateway,
    private readonly links: Links,
    private readonly socket: WebSocket,
    private readonly address: TerminalAddress,
    private token: string | undefined,
  ) {
    socket.on("message", (data: Buffer, isBinary) => this.hear(data, isBinary));
    socket.on("pong", () => {
      this.isAnswering = true;
    });
    socket.on("close", () => {
      this.hangUp();
      this.stream?.destroy();
    });
    this.serve().catch((error: unknown) => this.refuse(error));
  }

  private async serve(): Promise<void> {
    const requires_auth = this.gateway.authenticator.mode !== "none";
    this.tell({ event: "connected", requires_auth });
    if (requires_auth && this.token === undefined) {
      const late = (): Error => new HttpError(401, "Send the action authenticate, with a token, first.");
      await within(AUTHENTICATE_MS, abortable(this.authenticated.promise, this.leaving.signal), late);
    }
    const run = await this.authorize();
    const feed = openFeed(this.gateway, run);
    const stopWatching = watchConnection(
      this.gateway,
      () => this.check(),
      (error) => this.refuse(error),
    );
    const close = (): void => {
      stopWatching();
      feed.close();
    };
    this.socket.on("close", close);
    if (this.socket.readyState === this.socket.CLOSED) close();

    const [exit_code, closedBecause] = await Promise.all([this.carry(run), this.relayNotices(feed)]);
    const record = await readRun(this.gateway.db, run.run_id);
    const { changes, stopped_work } = (record?.metadata.sandbox ?? {}) as { changes?: Changes; stopped_work?: string };
    const { status = "CANCELLED", content = "The session was deleted." } = record ?? {};
    const reason = status === "COMPLETED" ? closedBecause : content;
    const left = { changed_files: changes?.total ?? 0, has_stopped_work: Boolean(stopped_work) };
    this.tell({ event: "ended", status, exit_code, reason, ...left });
    this.socket.close(NORMAL);
  }

  private async authorize(): Promise<InteractiveRun<"terminal">> {
    const { session_id, terminal_id } = this.address;
    const caller = await this.gateway.authenticator.identify(this.token);
    requireScope(caller, "sessions:write", session_id);
    const run = await ownInteractive(this.gateway, caller, "terminal", terminal_id, session_id);
    requireScope(caller, "agents:run", run.agent_id);
    return run;
  }

  /** A laptop that was shut sends no goodbye, and its terminal would hold the session until it was idle. */
  private async check(): Promise<void> {
    if (!this.isAnswering) return this.socket.terminate();
    this.isAnswering = false;
    this.socket.ping();
    await this.authorize();
  }

  /** Returns the shell's exit code, if it exited by itself. */
  private async carry(run: InteractiveRun<"terminal">): Promise<number | null> {
    const opened = await this.links.open(run, this.leaving.signal).catch(async (error: unknown) => {
      if (this.leaving.signal.aborted) await cancelRun(this.gateway, run);
      else if (!(error instanceof HttpError)) throw error;
    });
    if (!opened) return null;
    const { stream } = opened;
    this.stream = stream;
    for (const input of this.early.splice(0)) this.pass(input);
    this.tell({ event: "opened" });
    try {
      for (;;) {
        const output = await receive(stream, TerminalOutput, MAX_OUTPUT_BYTES);
        if (output.kind === "exit") {
          finish(stream);
          return output.code;
        }
        await new Promise((sent) => this.socket.send(output.bytes, sent));
      }
    } catch (error) {
      stream.destroy();
      // The other end has refused it, and said why.
      if (error instanceof TurnFailure) throw new HttpError(409, describeError(error));
      return null;
    }
  }

  /** Until the run has ended. Returns why Turnkeep ended it, if it did. */
  private async relayNotices(feed: RunFeed): Promise<string | undefined> {
    let closedBecause: string | undefined;
    for await (const event of feed.events()) {
      if (event.event !== "CustomEvent") continue;
      if (event.name === CLOSED_NOTICE) closedBecause = `${event.message}`;
      else this.tell({ event: "notice", message: `${event.message}` });
    }
    return closedBecause;
  }

  private hear(data: Buffer, isBinary: boolean): void {
    try {
      if (isBinary) {
        this.pass({ kind: "bytes", bytes: data });
        return;
      }
      const frame = checked(TerminalAction, jsonField("A frame", data.toString()));
      if (frame.action === "resize") this.pass({ kind: "resize", rows: frame.rows, cols: frame.cols });
      if (frame.action === "hang_up") this.hangUp();
      if (frame.action !== "authenticate") return;
      this.token = frame.token;
      this.authenticated.resolve();
    } catch (error) {
      this.refuse(error);
    }
  }

  private pass(input: TerminalInput): void {
    const { stream, socket } = this;
    if (!stream) {
      this.earlyBytes += MESSAGE_BYTES + (input.kind === "bytes" ? input.bytes.length : 0);
      if (this.earlyBytes > MAX_EARLY_BYTES) throw new HttpError(413, "Wait for the event opened before sending more.");
      this.early.push(input);
    } else if (stream.writable) {
      const sending = send(stream, input).catch(() => {});
      if (!stream.writableNeedDrain || socket.isPaused) return void sending;
      socket.pause();
      void sending.then(() => socket.resume());
    }
  }

  private hangUp(): void {
    this.leaving.abort(new HttpError(410, "The terminal was hung up."));
    this.stream?.end();
  }

  private tell(event: TerminalEvent): void {
    this.socket.send(JSON.stringify(event), () => {});
  }

  private refuse(error: unknown): void {
    if (this.socket.readyState !== this.socket.OPEN) return;
    const { detail, code } = problemOf(error, this.gateway.log);
    this.tell({ event: "error", error: detail, code });
    this.hangUp();
    this.stream?.destroy();
    this.socket.close(POLICY_VIOLATION);
  }
}
