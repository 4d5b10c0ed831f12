/** Shows a session's runs in order, whoever submitted them: the last few, and then each as it happens. */
import type { SessionRow } from "../../schemas/http/sessions.js";
import type { TurnRow, TurnsPage } from "../../schemas/http/turns.js";
import { hasEnded } from "../../schemas/run-events.js";
import { deferred, type Loop, repeat } from "../../shared/base/async.js";
import { describeError } from "../../shared/base/errors.js";
import { RefusedError, type RunEvent, type RunHandle, type Turnkeep } from "../../shared/client/index.js";
import { sessionPath } from "../user/connection.js";
import { oneLine } from "../user/terminal.js";
import { RunView, SET_ASIDE, spoken } from "./run-view.js";
import type { Transcript } from "./transcript.js";

const EARLIER_RUNS = 8;
const PAGE = 50;
const POLL_MS = 2000;

export interface Followed {
  readonly run: RunHandle;
  readonly view: RunView;
}

interface Audience {
  readonly transcript: Transcript;
  onEvent(followed: Followed, event: RunEvent): void;
}

export class Follower {
  /** The runs that have not been shown to their end, oldest first. */
  ahead: TurnRow[] = [];
  current: Followed | undefined;
  /** The number of the last run that is known to have been submitted. */
  newest = -1;
  session: SessionRow | undefined;
  /** Why the gateway could not be asked, the last time. */
  problem: string | undefined;
  private shown: number | undefined;
  private news = deferred();
  private readonly closing = new AbortController();
  private readonly polling: Loop;

  constructor(
    private readonly client: Turnkeep,
    readonly sessionId: string,
    private readonly audience: Audience,
  ) {
    this.polling = repeat(
      POLL_MS,
      () => this.refresh(),
      () => {},
    );
    void this.showAll();
  }

  /** The turn that a message would reach. */
  get turn(): TurnRow | undefined {
    return this.ahead.find(({ status, operation, is_stopping }) => !hasEnded(status) && !is_stopping && !operation);
  }

  attach({ run_id, session_id, component }: TurnRow): RunHandle {
    const ref = { run_id, session_id, agent_id: component.id, component_type: component.type };
    return this.client.attach(ref, { signal: this.closing.signal });
  }

  /** Never fails. */
  async refresh(): Promise<void> {
    try {
      const path = `${sessionPath(this.sessionId)}/turns?limit=${this.shown === undefined ? EARLIER_RUNS : PAGE}`;
      const signal = AbortSignal.timeout(POLL_MS * 5);
      const page = await this.client.http.json<TurnsPage & { session: SessionRow }>(path, { signal });
      if (this.shown === undefined && page.has_earlier)
        this.audience.transcript.say("Earlier runs are in /log.", "dim");
      this.shown ??= (page.turns[0]?.number ?? 0) - 1;
      const { shown } = this;
      // An answer may be overtaken by a later one, which knew of more runs.
      const last = page.turns.at(-1)?.number ?? -1;
      const later = this.ahead.filter(({ number }) => number > last);
      this.newest = Math.max(this.newest, last);
      this.ahead = [...page.turns.filter(({ number }) => number > shown), ...later];
      this.session = page.session;
      this.problem = undefined;
      this.news.resolve();
    } catch (error) {
      const isNew = error instanceof RefusedError && error.code === "session_not_found";
      this.problem = isNew ? undefined : describeError(error);
    }
  }

  close(): void {
    this.closing.abort();
    this.news.resolve();
    void this.polling.stop();
  }

  private async showAll(): Promise<void> {
    while (!this.closing.signal.aborted) {
      const [row] = this.ahead;
      if (!row) {
        this.news = deferred();
        await this.news.promise;
        continue;
      }
      await this.show(row).catch((error: unknown) => {
        if (!this.closing.signal.aborted) this.audience.transcript.say(describeError(error), "red");
      });
      this.current = undefined;
      this.shown = row.number;
      this.ahead = this.ahead.filter(({ number }) => number > row.number);
    }
  }

  private async show(row: TurnRow): Promise<void> {
    const { transcript, onEvent } = this.audience;
    const { number, operation, message, target } = row;
    const run = this.attach(row);
    if (operation && operation !== "command") {
      const { status, content, metadata } = await run;
      const what =
        target === undefined
          ? oneLine(message, 200)
          : `${operation === "keep" ? "Kept the work of" : "Rewound to"} run ${target}`;
      if (status === "COMPLETED") transcript.say(`#${number} ${what}`, "dim");
      else transcript.say(`#${number} ${oneLine(message, 200)}: ${content}`, "red");
      if (metadata.sandbox?.stopped_work) transcript.say(SET_ASIDE, "yellow");
      return;
    }
    const isScript = operation === "command";
    transcript.add(spoken(isScript ? `!${message}` : message));
    const followed = { run, view: new RunView(transcript, { number, isScript }) };
    this.current = followed;
    for await (const event of run) {
      followed.view.show(event);
      onEvent(followed, event);
    }
  }
}
