/** A computer as its worker sees it: a provider's handle, and the runtime at the other end of the channel. */
import type { Duplex } from "node:stream";
import type { PackRef } from "../../schemas/checkpoint.js";
import {
  Hello,
  type Prepare,
  Prepared,
  RUNTIME_PROTOCOL,
  type RuntimeRequest,
  WorkerRequest,
} from "../../schemas/frames.js";
import { MiB } from "../../schemas/limits.js";
import { within } from "../base/async.js";
import { describeError, TurnFailure } from "../base/errors.js";
import { ProtocolError } from "../channel/frames.js";
import { finish, receive, send, sendBytes } from "../channel/messages.js";
import { Multiplexer } from "../channel/multiplexer.js";
import type { ReadPack } from "../checkpoint/pack-source.js";
import type { ProvidedComputer } from "./provider.js";

/** A cluster takes some seconds to learn why a pod has ended. */
const EXPLAIN_MS = 8000;

const MAX_READ_BYTES = 8 * MiB;
const MAX_BYTES_BEING_READ = 64 * MiB;

export class Computer {
  /** Set during a turn only. At any other time the computer reaches nothing. */
  onTunnel: ((stream: Duplex) => void) | undefined;
  private readonly multiplexer: Multiplexer;
  private restoring: { packs: readonly PackRef[]; read: ReadPack } | undefined;
  private bytesBeingRead = 0;

  constructor(
    readonly provided: ProvidedComputer,
    public generation: number,
  ) {
    this.multiplexer = new Multiplexer(provided.channel, "worker", (stream) => {
      this.serve(stream).catch((error: Error) => stream.destroy(error));
    });
  }

  get closed(): AbortSignal {
    return this.multiplexer.closed;
  }

  /** Opens a stream with a request. The caller reads the answer. */
  ask(request: RuntimeRequest): Duplex {
    const stream = this.multiplexer.open();
    send(stream, request).catch(() => {});
    return stream;
  }

  /** As `ask`, if nothing follows the request. Its end goes with it, which spares the computer a wake-up. */
  askOnly(request: RuntimeRequest): Duplex {
    return this.ask(request).end();
  }

  async checkProtocol(): Promise<void> {
    const stream = this.askOnly({ op: "hello" });
    const { protocol } = await receive(stream, Hello, 1024);
    finish(stream);
    if (protocol === RUNTIME_PROTOCOL) return;
    const message = `The image speaks protocol ${protocol}, and this worker ${RUNTIME_PROTOCOL}. Build it again: turnkeep image build`;
    throw new TurnFailure("computer_start_failed", message);
  }

  /** While this runs, the computer may read the packs of the checkpoint that it restores, and no others. */
  async prepare(request: Omit<Prepare, "op">, read: ReadPack): Promise<void> {
    this.restoring = { packs: request.restore?.packs ?? [], read };
    try {
      const stream = this.askOnly({ op: "prepare", ...request });
      await receive(stream, Prepared, 1024);
      finish(stream);
    } finally {
      this.restoring = undefined;
    }
  }

  /** Turns an error of the channel into the reason that a user should see. */
  async explain(error: unknown): Promise<unknown> {
    if (error instanceof TurnFailure || !(this.closed.aborted || error instanceof ProtocolError)) return error;
    const asked = this.closed.aborted ? this.provided.explainLoss?.() : undefined;
    const known = asked && (await within(EXPLAIN_MS, asked, () => new Error()).catch(() => undefined));
    return new TurnFailure(
      known?.code ?? "computer_lost",
      known?.message ?? `The computer was lost. ${describeError(error)}`,
    );
  }

  async destroy(): Promise<void> {
    try {
      await this.provided.destroy();
    } finally {
      this.multiplexer.close(new Error("The computer was destroyed."));
    }
  }

  private async serve(stream: Duplex): Promise<void> {
    const request = await receive(stream, WorkerRequest, 1024);
    if (request.op === "tunnel") {
      if (!this.onTunnel) throw new Error("No turn is running.");
      return this.onTunnel(stream);
    }
    const { offset, length } = request;
    const pack = this.restoring?.packs.find(({ id }) => id === request.pack);
    if (!this.restoring || !pack || offset + length > pack.size) throw new Error("That is not part of the checkpoint.");
    if (length > MAX_READ_BYTES || this.bytesBeingRead + length > MAX_BYTES_BEING_READ)
      throw new Error("That is too much at once.");
    this.bytesBeingRead += length;
    try {
      const bytes = await this.restoring.read(pack, { offset, length });
      await sendBytes(stream, bytes);
      finish(stream);
    } finally {
      this.bytesBeingRead -= length;
    }
  }
}
