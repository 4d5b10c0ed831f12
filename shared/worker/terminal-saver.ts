/**
 * When a terminal takes its save points. It makes no model calls, so its cut is the moment when it has gone quiet.
 * The computer passes over one that would hold nothing new.
 */
import { type Loop, repeat } from "../base/async.js";
import type { SavePoints } from "./save-points.js";

const CHECK_MS = 250;
const QUIET_MS = 1000;
/** For programs that work in silence, or are never silent. */
const REGARDLESS_MS = 15_000;
const MIN_REST_MS = 2000;
const MAX_REST_MS = 60_000;
/** So that reading a large workspace takes a twentieth of the computer's time at most. */
const REST_PER_READ = 20;

export class TerminalSaver {
  private savedAt = performance.now();
  private activeAt = this.savedAt;
  private restMs = 0;
  private readonly checking: Loop;

  constructor(private readonly savePoints: SavePoints) {
    this.checking = repeat(
      CHECK_MS,
      () => this.saveIfDue(),
      () => {},
    );
  }

  noteActivity(): void {
    this.activeAt = performance.now();
  }

  stop(): void {
    void this.checking.stop();
  }

  private async saveIfDue(): Promise<void> {
    const now = performance.now();
    const hasGoneQuiet = this.activeAt > this.savedAt && now - this.activeAt >= QUIET_MS;
    if (now - this.savedAt < Math.max(this.restMs, hasGoneQuiet ? 0 : REGARDLESS_MS)) return;
    this.savedAt = now;
    const readMs = await this.savePoints.saveTerminal();
    this.restMs = Math.min(Math.max(MIN_REST_MS, readMs * REST_PER_READ), MAX_REST_MS);
  }
}
