/**
 * The worker's part in a terminal or a preview. While the run is open, gateways make links to it, and each stream of
 * a link is joined to a stream of the computer's channel. Both have credit, so a slow reader holds up only its source.
 */

import type { Duplex } from "node:stream";
import { PortOpen } from "../../schemas/frames.js";
import { CLOSED_NOTICE, type InteractivePlan } from "../../schemas/interactive.js";
import type { Lease } from "../../schemas/internal.js";
import { subjects } from "../../schemas/subjects.js";
import { abortable, deferred, InFlight, type Loop } from "../base/async.js";
import { describeError } from "../base/errors.js";
import type { Bus } from "../bus/bus.js";
import { Link } from "../bus/link.js";
import { finish, receive } from "../channel/messages.js";
import { Multiplexer } from "../channel/multiplexer.js";
import { splice } from "../channel/splice.js";
import type { Computer } from "./computer.js";
import { Deadline } from "./deadline.js";
import type { OutputSender } from "./output-sender.js";
import type { SavePoints } from "./save-points.js";
import type { Slot } from "./slots.js";
import { TerminalSaver } from "./terminal-saver.js";

/** So few that all of them can stall without filling the channel, which would end the computer. More wait. */
const MAX_CONNECTIONS = 30;
const MAX_LINKS = 32;
/** How long a terminal holds its session for a person who has not connected. */
const ATTACH_MS = 30_000;
/** How long a gateway has to pass on a terminal's last output. */
const LINGER_MS = 60_000;

export interface InteractiveParts {
  readonly bus: Bus;
  readonly lease: Lease;
  readonly computer: Computer;
  readonly output: OutputSender;
  readonly savePoints: SavePoints;
  readonly slot: Slot;
  readonly stopping: AbortSignal;
  readonly moving: AbortSignal;
}

export class InteractiveRun {
  /** With the reason, if it was not the person's own doing. */
  private readonly ending = deferred<string | undefined>();
  private readonly links = new Set<Multiplexer>();
  private readonly connections = new InFlight();
  private readonly idle: NodeJS.Timeout;
  private unattached: Deadline | undefined;
  private terminal: Duplex | undefined;
  private saver: TerminalSaver | undefined;
  private serving: Loop | undefined;
  private isOver = false;

  constructor(
    private readonly parts: InteractiveParts,
    private readonly plan: InteractivePlan,
  ) {
    const idled = `Nothing happened for ${plan.idle_ms / 1000} seconds. To wait longer, raise interactive.idle_seconds.`;
    this.idle = setTimeout(() => this.ending.resolve(idled), plan.idle_ms);
  }

  /** `script` is the run's own: a preview's command, or for a terminal one that ends once the services are up. */
  async host(script: Promise<unknown>): Promise<void> {
    const { plan, ending } = this;
    const { computer, output, stopping, moving } = this.parts;
    const limit = `It has been open for ${plan.max_ms / 1000} seconds. To allow longer, raise interactive.max_seconds.`;
    const lifetime = new Deadline(plan.max_ms, () => ending.resolve(limit));
    abortable(ending.promise, moving).catch((reason: unknown) => ending.resolve(describeError(reason)));
    abortable(ending.promise, computer.closed).catch(ending.reject);
    (plan.kind === "terminal" ? script : this.awaitPort(plan.port)).then(() => this.open(), ending.reject);
    if (plan.kind === "preview") script.then(() => ending.resolve("Its command has exited."), ending.reject);
    try {
      const message = await abortable(ending.promise, stopping);
      if (message) output.add({ event: "CustomEvent", name: CLOSED_NOTICE, message });
    } finally {
      this.isOver = true;
      lifetime.stop();
      this.close();
    }
  }

  private async awaitPort(port: number): Promise<void> {
    const stream = this.parts.computer.ask({ op: "await_port", port });
    await receive(stream, PortOpen, 1024);
    finish(stream);
  }

  private open(): void {
    if (this.isOver) return;
    const { plan } = this;
    const { bus, lease, slot } = this.parts;
    // It mostly waits for a person, for hours perhaps, and must not keep turns from running meanwhile.
    slot.release();
    this.idle.refresh();
    if (plan.kind === "terminal")
      this.unattached = new Deadline(ATTACH_MS, () => this.ending.resolve("Nobody connected to the terminal."));
    this.serving = bus.serve(subjects.reach, { session: lease.session_id, run: lease.run_id }, async ({ link }) => {
      if (link) this.addLink(link);
      return { port: plan.kind === "preview" ? plan.port : undefined };
    });
  }

  private addLink(id: string): void {
    if (this.links.size >= MAX_LINKS) throw new Error(`A run may have ${MAX_LINKS} links to gateways.`);
    const link = new Multiplexer(new Link(this.parts.bus, id, "worker"), "runtime", (stream) => this.accept(stream));
    this.links.add(link);
    link.closed.addEventListener("abort", () => this.links.delete(link));
  }

  private accept(stream: Duplex): void {
    const { plan } = this;
    const { computer, lease, savePoints } = this.parts;
    if (this.isOver || this.terminal) {
      stream.destroy(new Error("The terminal is connected elsewhere, or has ended."));
    } else if (plan.kind === "preview") {
      void this.connections.run(MAX_CONNECTIONS, async () => {
        if (stream.destroyed) return;
        const inner = this.join(stream, computer.ask({ op: "connect", port: plan.port }));
        await new Promise((closed) => inner.on("close", closed));
      });
    } else {
      this.unattached?.stop();
      this.terminal = this.join(stream, computer.ask({ op: "terminal", order: plan }));
      if (lease.plan.commit) this.saver = new TerminalSaver(savePoints);
      // A hang-up is not waited for here: the capture gives the programs their time.
      stream.on("end", () => this.ending.resolve(undefined));
      for (const event of ["end", "close"]) this.terminal.on(event, () => this.ending.resolve(undefined));
    }
  }

  private join(outer: Duplex, inner: Duplex): Duplex {
    splice(outer, inner);
    for (const side of [outer, inner]) side.on("data", () => this.noteActivity());
    return inner;
  }

  private noteActivity(): void {
    if (this.isOver) return;
    this.idle.refresh();
    this.saver?.noteActivity();
  }

  private close(): void {
    clearTimeout(this.idle);
    this.unattached?.stop();
    this.saver?.stop();
    void this.serving?.stop();
    const closeLinks = (): void => {
      for (const link of this.links) link.close(new Error("The run has ended."));
    };
    if (this.terminal?.readableEnded) setTimeout(closeLinks, LINGER_MS).unref();
    else closeLinks();
  }
}
