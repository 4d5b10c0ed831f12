// For a program that has not asked for these types itself.
/// <reference types="node" preserve="true" />
import { Duplex } from "node:stream";
import type { TerminalAction, TerminalEnd, TerminalEvent } from "../../schemas/http/interactive.js";
import { KiB } from "../../schemas/limits.js";
import { deferred } from "../base/async.js";
import { GatewayError, refusalOf } from "./http.js";
import type { Socket } from "./terminal-socket.js";

const MAX_FRAME_BYTES = 64 * KiB;

export interface TerminalOptions {
  readonly rows?: number;
  readonly cols?: number;
  /** A bash script to run in place of an interactive shell. */
  readonly command?: string;
  /** On a throw-away copy of the newest files, which while a turn runs are those of its newest save point. */
  readonly copy?: boolean;
  /** On a throw-away copy of this run's files. */
  readonly run_id?: string;
  readonly save_point?: number;
  /** Queues behind a turn that is running. Without this or a copy, that is refused as `run_conflict`. */
  readonly wait?: boolean;
  /** Ends the waiting for the terminal to open. */
  readonly signal?: AbortSignal;
  /** For what Turnkeep has to say, such as that a service has failed. */
  readonly onNotice?: (message: string) => void;
}

/** Write keys to it, and read what the screen gets. Ending it hangs up, as destroying it or losing it does. */
export class Terminal extends Duplex {
  private readonly opening = deferred();
  private readonly ending = deferred<TerminalEnd>();

  /** Use `session.terminal()`. */
  constructor(
    private readonly socket: Socket,
    /** Also the id of its run. */
    readonly id: string,
    readonly isCopy: boolean,
    private readonly onNotice: TerminalOptions["onNotice"],
  ) {
    super();
    socket.on("message", (data: Buffer, isBinary) => {
      if (!isBinary) this.hear(JSON.parse(data.toString()));
      else if (!this.push(data)) socket.pause();
    });
    socket.on("error", (error) => this.fail(new GatewayError(`The terminal's connection failed: ${error.message}`)));
    socket.on("close", () => {
      this.fail(new GatewayError("The connection to the gateway was lost, so the terminal has hung up."));
      this.push(null);
    });
  }

  /** Resolves once the shell runs. */
  get opened(): Promise<void> {
    return this.opening.promise;
  }

  /** Resolves once the terminal's run has ended, and so after its commit. Its output must be read for that. */
  get ended(): Promise<TerminalEnd> {
    return this.ending.promise;
  }

  resize(rows: number, cols: number): void {
    this.act({ action: "resize", rows, cols });
  }

  override _read(): void {
    this.socket.resume();
  }

  override _write(bytes: Buffer, _encoding: BufferEncoding, done: () => void): void {
    const rest = bytes.subarray(MAX_FRAME_BYTES);
    // Keys that come after the shell has exited are dropped, as in any terminal.
    this.socket.send(bytes.subarray(0, MAX_FRAME_BYTES), (error) =>
      rest.length > 0 && !error ? this._write(rest, _encoding, done) : done(),
    );
  }

  override _final(done: () => void): void {
    this.act({ action: "hang_up" });
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.socket.terminate();
    done(error);
  }

  private act(action: TerminalAction): void {
    this.socket.send(JSON.stringify(action), () => {});
  }

  private hear(event: TerminalEvent): void {
    if (event.event === "opened") this.opening.resolve();
    if (event.event === "notice") this.onNotice?.(event.message);
    if (event.event === "error") this.fail(refusalOf(event.code, event.error));
    if (event.event !== "ended") return;
    const { event: _, ...end } = event;
    this.ending.resolve(end);
    this.opening.reject(new GatewayError(`The terminal did not open. ${end.reason ?? ""}`.trim()));
  }

  private fail(error: Error): void {
    this.opening.reject(error);
    this.ending.reject(error);
  }
}
