/** A turn's steering messages, from their arrival in the computer until the harness has put them to its model. */
import { randomUUID, type UUID } from "node:crypto";
import type { Steering } from "../../../schemas/steering.js";
import { steeringText } from "../../../shared/session/steering.js";

export interface Letter {
  readonly number: number;
  /** It is also in `text`. */
  readonly id: UUID;
  readonly text: string;
  readonly interrupt: boolean;
}

interface Worker {
  tellQueued(number: number): Promise<void>;
  tellDelivered(number: number): Promise<void>;
  /** Resolves once the worker has sent all messages that the turn has taken. If there were none, it takes no more. */
  tellIdle(): Promise<void>;
}

export class Inbox {
  /** Oldest first. */
  undelivered: readonly Letter[] = [];
  /** Called when a message arrives. */
  onArrival: (() => void) | undefined;

  constructor(private readonly worker: Worker) {}

  put(steering: Steering): void {
    const id = randomUUID();
    const { number, interrupt } = steering;
    this.undelivered = [...this.undelivered, { number, id, interrupt, text: steeringText(steering, id) }];
    this.onArrival?.();
  }

  get isInterrupting(): boolean {
    return this.undelivered.some(({ interrupt }) => interrupt);
  }

  /** The next model call that the harness makes will have the messages up to this one. */
  markQueued(number: number): void {
    this.worker.tellQueued(number).catch(() => {});
  }

  /** A harness takes them in order, so this stands for all earlier ones too. */
  markDelivered({ number }: Letter): Promise<void> {
    this.undelivered = this.undelivered.filter((letter) => letter.number > number);
    return this.worker.tellDelivered(number);
  }

  /** For a harness that has nothing left to do. True if the turn may end, and false if a message waits. */
  async close(): Promise<boolean> {
    if (this.undelivered.length === 0) await this.worker.tellIdle();
    return this.undelivered.length === 0;
  }
}
