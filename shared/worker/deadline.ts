/** A time limit for one phase, which can be stopped while a turn waits for a person. */
export class Deadline {
  private timer: NodeJS.Timeout | undefined;
  private startedAt = 0;

  constructor(
    private remainingMs: number,
    private readonly expire: () => void,
  ) {
    this.start();
  }

  start(): void {
    this.startedAt = performance.now();
    // A timer set for longer than this would fire at once.
    this.timer = setTimeout(this.expire, Math.min(this.remainingMs, 2 ** 31 - 1));
  }

  stop(): void {
    clearTimeout(this.timer);
    this.remainingMs = Math.max(0, this.remainingMs - (performance.now() - this.startedAt));
  }
}
