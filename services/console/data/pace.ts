/**
 * How often a talking run is drawn. Drawing keeps keys waiting, and its cost grows with a long paragraph, table or
 * block of code. So it gets a fixed share of the time, which is far smaller while somebody types.
 */
import { flushSync } from "react-dom";

const MIN_PAUSE_MS = 80;
const MAX_PAUSE_MS = 3000;
const SHARE = { reading: 1 / 4, typing: 1 / 25 };
/** A key this long ago still counts as typing. */
const TYPING_MS = 1000;

let typedAt = Number.NEGATIVE_INFINITY;
addEventListener("input", ({ timeStamp }) => (typedAt = timeStamp), { capture: true });

export class Pace {
  private costMs = 0;
  private drawnAt = 0;
  private timer: ReturnType<typeof setTimeout> | undefined;

  constructor(private readonly draw: () => void) {}

  drawSoon(): void {
    this.timer ??= setTimeout(() => this.drawIfDue(), MIN_PAUSE_MS);
  }

  private drawIfDue(): void {
    this.timer = undefined;
    const now = performance.now();
    const share = now - typedAt < TYPING_MS ? SHARE.typing : SHARE.reading;
    if (now - this.drawnAt < Math.min(MAX_PAUSE_MS, this.costMs / share)) {
      this.drawSoon();
      return;
    }
    flushSync(this.draw);
    // Layout is part of the cost, and would follow in any case.
    document.body.getBoundingClientRect();
    this.drawnAt = performance.now();
    this.costMs = this.drawnAt - now;
  }
}
