/** Lock, decide and append: the one way in which a session changes in Postgres. */
import pg from "pg";
import type { QueueSettings } from "../../schemas/settings/queue.js";
import { type Deferred, deferred } from "../base/async.js";
import type { Ledger, LockedSession, ReadAhead, Target } from "../session/ledger.js";
import type { Database, Transaction, Writes } from "./database.js";
import { Groups, type Member } from "./group-commit.js";
import { appendEvents, lockSessions } from "./session-rows.js";

/**
 * Gives a service its own statements. Several sessions may share `tx`, so it is for reading only: a session's
 * `writes` are sent once its work has succeeded and has appended an event.
 */
export type RowsIn<Rows> = (tx: Transaction) => (writes: Writes) => Rows;

/** A locked session is asked for again, ever less often. So no connection waits for it, and nothing can deadlock. */
const MAX_LOCK_PAUSE_MS = 50;
const MAX_LOCK_WAIT_MS = 30_000;

interface Outcome<Result = unknown> {
  readonly locked: LockedSession;
  readonly result: Result;
}

interface Decision<Rows> extends Member {
  readonly waitedMs: number;
  readonly target: Target;
  readonly work: (locked: LockedSession, rows: Rows) => Promise<unknown>;
  readonly readAhead: ReadAhead<Rows> | undefined;
  readonly outcome: Deferred<Outcome>;
}

/** Postgres has refused a statement, so its transaction has surely not committed. */
function isRolledBack(error: unknown): boolean {
  return error instanceof pg.DatabaseError && /^(22|23|25P02|40P01|54)/.test(error.code ?? "");
}

/** It uses at most `connections` at once. */
export function sessionLedger<Rows>(
  db: Database,
  queue: QueueSettings,
  rowsIn: RowsIn<Rows>,
  connections: number,
): Ledger<Rows> {
  const groups = new Groups<Decision<Rows>>(connections, async (group) => {
    const open = new Set(group);
    const leave = (decision: Decision<Rows>): Decision<Rows> => {
      open.delete(decision);
      return decision;
    };
    // Nobody knows whose statement spoilt a group, so each member then gets a transaction of its own.
    const fail = (decision: Decision<Rows>, error: unknown): void => {
      if (group.length > 1 && isRolledBack(error)) groups.add({ ...leave(decision), isAlone: true });
      else leave(decision).outcome.reject(error);
    };

    const decideAll = async (tx: Transaction): Promise<Map<Decision<Rows>, Outcome>> => {
      const targets = group.map(({ target }) => target);
      const locking = lockSessions(tx, targets);
      const rowsOf = rowsIn(tx);
      const changed = new Map<Decision<Rows>, Outcome>();
      const writes: Array<() => void> = [];
      const decide = async (decision: Decision<Rows>, at: number): Promise<void> => {
        const own: Array<() => void> = [];
        const rows = rowsOf({
          write: (sql, values) => void own.push(() => tx.write(sql, values)),
          writeShared: (sql, values) => void own.push(() => tx.writeShared(sql, values)),
        });
        // Postgres runs these after it has taken the locks. If the work wants one that has failed, it hears so then.
        decision.readAhead?.(rows).catch(() => {});
        const locked = (await locking)[at];
        if (!locked) return askAgain(leave(decision));
        const outcome = { locked, result: await decision.work(locked, rows) };
        if (locked.events.length === 0) return leave(decision).outcome.resolve(outcome);
        changed.set(decision, outcome);
        writes.push(...own);
      };
      await Promise.all(
        group.map((decision, at) => decide(decision, at).catch((error: unknown) => fail(decision, error))),
      );

      for (const write of writes) write();
      const appended = [...changed.values()].map(({ locked }) => locked);
      if (appended.length === 0) tx.discard();
      else appendEvents(tx, appended, queue);
      return changed;
    };

    try {
      for (const [decision, outcome] of await db.transaction(decideAll)) decision.outcome.resolve(outcome);
    } catch (error) {
      for (const decision of open) fail(decision, error);
    }
  });

  const askAgain = (decision: Decision<Rows>): void => {
    const { waitedMs, outcome } = decision;
    const pauseMs = Math.min(1 + Math.floor(waitedMs / 2), MAX_LOCK_PAUSE_MS);
    if (waitedMs >= MAX_LOCK_WAIT_MS) outcome.reject(new Error("The session stays locked."));
    else setTimeout(() => groups.add({ ...decision, waitedMs: waitedMs + pauseMs }), pauseMs);
  };

  return {
    transact: <Result>(
      target: Target,
      work: (locked: LockedSession, rows: Rows) => Promise<Result>,
      readAhead?: ReadAhead<Rows>,
    ) => {
      const outcome = deferred<Outcome>();
      const { session_id: key, alone: isAlone = false } = target;
      groups.add({ key, isAlone, waitedMs: 0, target, work, readAhead, outcome });
      return outcome.promise as Promise<Outcome<Result>>;
    },
  };
}
