/**
 * Carries an attempt's steering messages to its computer, each once and in order. Those that are waiting when the
 * harness starts go with its prompt. A save point notes how many its conversation holds, and the next attempt is
 * given only the rest.
 */

import type { Duplex } from "node:stream";
import type { Lease } from "../../schemas/internal.js";
import type { Steering } from "../../schemas/steering.js";
import { deferred } from "../base/async.js";
import { send } from "../channel/messages.js";
import { STEERING_DELIVERED } from "../session/steering.js";
import type { LeaseKeeper } from "./lease-keeper.js";
import type { OutputSender } from "./output-sender.js";
import type { TurnNotes } from "./turn-notes.js";

interface RelayParts {
  readonly lease: Lease;
  readonly keeper: LeaseKeeper;
  readonly output: OutputSender;
  readonly notes: TurnNotes;
}

export class SteeringRelay {
  readonly withPrompt: readonly Steering[];
  /** The last message that is in the save point or the prompt, and so in every save point of this attempt. */
  private readonly atStart: number;
  private sent: number;
  /** The last message that the model has been given. */
  delivered: number;
  /** The last message that the harness has been given. */
  private queued: number;
  private stream: Duplex | undefined;
  private isHolding = false;
  private isOver = false;
  private news = deferred();

  constructor(private readonly parts: RelayParts) {
    const { lease, keeper } = parts;
    this.delivered = lease.going_on?.save_point?.steered ?? 0;
    this.withPrompt = lease.on_interruption ? keeper.steering.filter(({ number }) => number > this.delivered) : [];
    this.atStart = this.withPrompt.at(-1)?.number ?? this.delivered;
    this.sent = this.atStart;
    this.queued = this.atStart;
    parts.notes.steered = this.atStart;
    if (lease.on_interruption) keeper.onSteering = () => this.passOn();
  }

  /** Call this once the turn's bytes have been sent. */
  open(stream: Duplex): void {
    if (!this.parts.lease.on_interruption) return;
    this.stream = stream;
    this.sendNew();
  }

  /** The harness has ended, well or not. */
  end(): void {
    this.isOver = true;
    this.wake();
  }

  /** A harness that waits for a person hears nothing, so that no interrupt sets it going without a slot. */
  async holdDuring<Result>(asking: Promise<Result>): Promise<Result> {
    this.isHolding = true;
    this.wake();
    const result = await asking;
    this.isHolding = false;
    this.sendNew();
    return result;
  }

  /**
   * At a save point: so many messages the computer has found in its transcript. An attempt that goes on from there
   * takes them as read, so this one must have said so, even if it is moved before its first model call.
   */
  noteWritten(claimed: number | undefined): void {
    this.noteDelivered(claimed);
    this.parts.notes.steered = this.held(claimed);
  }

  noteQueued(claimed: number): void {
    this.queued = Math.max(this.queued, this.held(claimed));
    this.wake();
  }

  /** The harness has taken the messages up to this one, or with none its prompt, into its conversation. */
  noteDelivered(claimed?: number): void {
    const number = this.held(claimed);
    if (number <= this.delivered) return;
    this.delivered = number;
    this.noteQueued(number);
    this.parts.notes.steered = number;
    const message = `The agent has read message ${number}.`;
    this.parts.output.add({ event: "CustomEvent", name: STEERING_DELIVERED, message, details: { number } });
  }

  /** The harness has nothing left to do. The turn then takes no more messages, unless one is still on its way. */
  async close(stream: Duplex): Promise<void> {
    this.noteWritten(this.delivered);
    await this.parts.keeper.report({ phase: "capture", steered: this.delivered });
    await send(stream, { kind: "idle" });
  }

  /** Those that are held during a question are sent ahead of its answer, so they need no waiting for. */
  private async passOn(): Promise<void> {
    const newest = this.parts.keeper.steering.length;
    this.sendNew();
    while (this.queued < newest && !this.isHolding && !this.isOver) await this.news.promise;
  }

  private wake(): void {
    this.news.resolve();
    this.news = deferred();
  }

  private sendNew(): void {
    const { stream } = this;
    if (!stream || this.isHolding) return;
    for (const steering of this.parts.keeper.steering.filter(({ number }) => number > this.sent)) {
      this.sent = steering.number;
      send(stream, { kind: "steer", steering }).catch(() => {});
    }
  }

  /** What the computer says that it has, within what it can have. */
  private held(claimed = 0): number {
    return Math.max(this.atStart, Math.min(claimed, this.sent));
  }
}
