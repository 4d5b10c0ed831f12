/** A run's events, gathered in order from the stored ones and the live ones, and folded. */
import type { RunRow } from "../../../schemas/http/runs.js";
import type { ReplayPage } from "../../../schemas/requests.js";
import type { RunEvent } from "../../../schemas/run-events.js";
import { eventsFromRecord } from "../fold/from-record.js";
import { isOver } from "../fold/history.js";
import { type Folded, fold, NO_EVENTS } from "../fold/transcript.js";
import { get, isRefusal, sessionPath } from "./api.js";
import { Pace } from "./pace.js";

const RETRY_MS = 2000;

export interface RunView extends Folded {
  readonly isLoaded: boolean;
  readonly problem?: unknown;
}

/** Retention leaves only a run's first and last events. */
function isShortened({ events }: ReplayPage): boolean {
  return events.some(({ event_index }, at) => event_index !== at) || events.length === 0;
}

export class RunLog {
  view: RunView = { ...NO_EVENTS, isLoaded: false };
  readonly listeners = new Set<() => void>();
  private readonly pace = new Pace(() => this.draw());
  private undrawn: RunEvent[] = [];
  private nextIndex = 0;
  private isReading = false;
  private isBehind = false;

  constructor(
    readonly sessionId: string,
    readonly runId: string,
  ) {}

  hear(event: RunEvent): void {
    if (event.event_index > this.nextIndex) void this.catchUp();
    else if (this.take(event)) this.pace.drawSoon();
  }

  async catchUp(): Promise<void> {
    this.isBehind = true;
    if (this.isReading || this.view.ending) return;
    this.isReading = true;
    try {
      while (this.isBehind) await this.readPage();
      this.draw({ isLoaded: true, problem: undefined });
    } catch (problem) {
      this.draw({ problem });
      if (!isRefusal(problem)) setTimeout(() => this.listeners.size > 0 && this.catchUp(), RETRY_MS);
    } finally {
      this.isReading = false;
    }
  }

  private async readPage(): Promise<void> {
    this.isBehind = false;
    const from_index = this.nextIndex;
    const path = sessionPath(this.sessionId, "runs", this.runId);
    const page = await get<ReplayPage>(`${path}/events`, { from_index });
    const haveExpired = isOver(page) && from_index === 0 && isShortened(page);
    for (const event of haveExpired ? eventsFromRecord(await get<RunRow>(path)) : page.events) this.take(event);
    if (haveExpired) this.isBehind = false;
    else if (this.nextIndex > from_index && this.nextIndex < page.total) this.isBehind = true;
  }

  private take(event: RunEvent): boolean {
    if (event.event_index !== this.nextIndex) return false;
    this.nextIndex++;
    this.undrawn.push(event);
    return true;
  }

  private draw(changes: Partial<RunView> = {}): void {
    this.view = { ...this.view, ...fold(this.view, this.undrawn), ...changes };
    this.undrawn = [];
    for (const listener of this.listeners) listener();
  }
}
