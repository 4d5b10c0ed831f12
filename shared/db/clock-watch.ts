/** Notices that the database's clock has stepped back. All that was due before would then wait for that much longer. */

import { type Loop, repeat } from "../base/async.js";
import type { Queryable } from "./database.js";

export interface ClockStep {
  /** Zero if it is not known. */
  readonly step_ms: number;
  /** Whatever was timed within so long before now was timed by the new clock. */
  readonly recent_ms: number;
}

/** Less is within what a sweep takes anyway. */
const MIN_STEP_MS = 100;
/** By then, every transaction that had read the old clock has ended. */
const SETTLE_MS = 15_000;
const WATCH_MS = 250;

export class ClockWatch {
  private last: { readonly time: number; readonly askedAt: number } | undefined;
  private step_ms = 0;
  private searchAt = 0;

  constructor(
    private readonly readNow: () => Promise<number>,
    /** A time at which a row that still matters was written. It tells of a step that nobody saw, and may be slow. */
    private readonly readLatest: () => Promise<number> = async () => 0,
  ) {}

  /** After a step, calls `mend`, and again at each look until that has succeeded. */
  async look(mend: (step: () => ClockStep) => Promise<void>): Promise<void> {
    const askedAt = performance.now();
    const latest = askedAt >= this.searchAt ? await this.readLatest() : undefined;
    const time = await this.readNow();
    const { last = { time, askedAt } } = this;
    if (this.step_ms === 0 && last.time - time >= MIN_STEP_MS) this.step_ms = last.time - time;
    const { step_ms } = this;
    if (step_ms > 0) {
      await mend(() => ({ step_ms, recent_ms: performance.now() - last.askedAt + MIN_STEP_MS }));
      this.searchAt = performance.now() + SETTLE_MS;
    } else if (latest !== undefined) {
      const isAhead = latest - time >= MIN_STEP_MS;
      if (isAhead) await mend(() => ({ step_ms: 0, recent_ms: Number.POSITIVE_INFINITY }));
      this.searchAt = isAhead || !this.last ? performance.now() + SETTLE_MS : Number.POSITIVE_INFINITY;
    }
    this.step_ms = 0;
    this.last = { time, askedAt };
  }
}

/** For a table of due times. Every process that watches it calls `mend` for the same step. */
export function watchClock(
  db: Queryable,
  mend: (stepMs: number) => Promise<unknown>,
  report: (error: unknown) => void,
): Loop {
  const clock = new ClockWatch(async () => (await db.query<{ now: number }>("select now_ms() as now"))[0]?.now ?? 0);
  return repeat(WATCH_MS, () => clock.look(async (step) => void (await mend(step().step_ms))), report);
}
