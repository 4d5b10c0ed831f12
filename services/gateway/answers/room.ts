/**
 * Bounds the memory of the large answers that one gateway is sending. An answer waits for room before it reads
 * anything. While any waits, readers that have stalled lose their place much sooner than otherwise.
 */
import type { ServerResponse } from "node:http";
import { HttpError } from "../http-errors.js";
import { stallOf } from "./stall.js";

const MAX_WAIT_MS = 60_000;
const CROWDED_STALL_MS = 2000;
const LOOK_MS = 250;
const MAX_LISTENERS = 20;

export interface Place {
  /** For an answer whose size is known only once it has been read. */
  resize(size: number): void;
  leave(): void;
}

interface Guest {
  readonly response: ServerResponse;
  size: number;
  readonly stalledMs: () => number;
}

export class AnswerRoom {
  private readonly guests = new Set<Guest>();
  /** The newest goes first, so that a burst of readers who take nothing does not delay all who come after it. */
  private readonly waiting: Array<{ readonly size: number; enter(): void }> = [];
  private used = 0;
  private looking: NodeJS.Timeout | undefined;

  constructor(private readonly capacity: number) {}

  /** The place is also given up when the response closes. */
  enter(response: ServerResponse, size: number): Promise<Place> {
    // With those of its stream and its run, these pass the number at which Node warns of a leak.
    response.setMaxListeners(MAX_LISTENERS);
    return new Promise((resolve, reject) => {
      const stopWaiting = (): void => {
        clearTimeout(timer);
        response.off("close", giveUp);
        this.waiting.splice(this.waiting.lastIndexOf(waiter), 1);
      };
      const giveUp = (): void => {
        stopWaiting();
        reject(new HttpError(503, "The gateway is sending too many large answers. Try again."));
      };
      const waiter = {
        size,
        enter: () => {
          stopWaiting();
          resolve(this.seat(response, size));
        },
      };
      const timer = setTimeout(giveUp, MAX_WAIT_MS);
      response.once("close", giveUp);
      this.waiting.push(waiter);
      if (response.destroyed) giveUp();
      else this.letIn();
    });
  }

  private seat(response: ServerResponse, size: number): Place {
    const guest = { response, size, stalledMs: stallOf(response) };
    const resize = (newSize: number): void => {
      if (!this.guests.has(guest)) return;
      this.used += newSize - guest.size;
      guest.size = newSize;
      this.letIn();
    };
    const leave = (): void => {
      resize(0);
      this.guests.delete(guest);
      response.off("close", leave);
    };
    this.guests.add(guest);
    this.used += size;
    response.once("close", leave);
    return { resize, leave };
  }

  private letIn(): void {
    for (let next = this.waiting.at(-1); next && this.used + next.size <= this.capacity; next = this.waiting.at(-1))
      next.enter();
    if (this.waiting.length > 0) this.looking ??= setInterval(() => this.cutOffStalled(), LOOK_MS);
  }

  private cutOffStalled(): void {
    if (this.waiting.length === 0) {
      clearInterval(this.looking);
      this.looking = undefined;
      return;
    }
    for (const { response, stalledMs } of this.guests) if (stalledMs() >= CROWDED_STALL_MS) response.destroy();
  }
}
