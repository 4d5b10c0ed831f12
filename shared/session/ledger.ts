/** How handlers reach sessions. Postgres implements it; a simulation can do the same with its own clock. */
import type { SessionEvent } from "../../schemas/session-events.js";
import { RefusedError } from "../base/errors.js";
import { type Command, decide } from "./decide.js";
import { evolve, stamp } from "./evolve.js";
import type { Session } from "./state.js";

/** A session whose lock is held, and the events that this transaction has added to it. */
export class LockedSession {
  readonly events: SessionEvent[] = [];
  session: Session;

  constructor(
    readonly before: Session,
    readonly now: number,
    /** Whether the head's lease had run out when the lock was taken. */
    readonly leaseExpired: boolean,
  ) {
    this.session = before;
  }

  /** Decides a command and appends its events. Throws `RefusedError` where the command is refused. */
  apply(command: Command, causationId: string | null = null): SessionEvent[] {
    const decision = decide(this.session, command, this.now);
    if ("refused" in decision) throw new RefusedError(decision.refused.code, decision.refused.message);
    return decision.facts.map((fact) => {
      const event = stamp(this.session, fact, this.now, causationId);
      this.session = evolve(this.session, event);
      this.events.push(event);
      return event;
    });
  }
}

/** The session to lock, and the run whose turn is wanted beside the head. */
export interface Target {
  readonly session_id: string;
  readonly run_id?: string;
  /** For work that may take long: it shares its transaction with no other session. */
  readonly alone?: boolean;
}

/** Starts reads that the work is going to ask for, so that they share the lock's round trip. A ledger may ignore it. */
export type ReadAhead<Rows> = (rows: Rows) => Promise<unknown>;

export interface Ledger<Rows> {
  /**
   * Runs `work` under the session's lock. Its events and the rows that follow from them commit together, or not at
   * all. Where it appends no event, nothing is written. After a rollback it may be run again.
   */
  transact<Result>(
    target: Target,
    work: (locked: LockedSession, rows: Rows) => Promise<Result>,
    readAhead?: ReadAhead<Rows>,
  ): Promise<{ locked: LockedSession; result: Result }>;
}
