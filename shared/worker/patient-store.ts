import { setMaxListeners } from "node:events";
import { abortable, sleep } from "../base/async.js";
import { MissingObjectError, type Store } from "../store/store.js";

const MAX_WAIT_MS = 1000;

/** One attempt's reads and writes. Each is tried again until it works, or until the attempt no longer wants it. */
export class PatientStore implements Pick<Store, "get" | "put"> {
  /** What the store last failed with, unless it has answered since. */
  trouble: unknown;
  /** How long one call may go on failing. */
  patienceMs = Number.POSITIVE_INFINITY;

  constructor(
    private readonly store: Store,
    private readonly signal: AbortSignal,
  ) {
    // A restore reads many packs at once.
    setMaxListeners(0, signal);
  }

  readonly get: Store["get"] = (key, range) => this.insist(() => this.store.get(key, range));

  readonly put: Store["put"] = (key, bytes) => this.insist(() => this.store.put(key, bytes));

  private async insist<Result>(call: () => Promise<Result>): Promise<Result> {
    const giveUpAt = performance.now() + this.patienceMs;
    for (let waitMs = 25; ; waitMs = Math.min(waitMs * 2, MAX_WAIT_MS)) {
      this.signal.throwIfAborted();
      try {
        const result = await abortable(call(), this.signal);
        this.trouble = undefined;
        return result;
      } catch (error) {
        if (error instanceof MissingObjectError || this.signal.aborted) throw error;
        this.trouble = error;
        if (performance.now() > giveUpAt) throw error;
      }
      await sleep(waitMs, this.signal);
    }
  }
}
