// Postgres in memory: a lock for each session, writes that show only at the commit, and connections that break.
import { turnColumns } from "../../../shared/db/session-rows.js";
import { LockedSession } from "../../../shared/session/ledger.js";
import { emptySession, findTurn, runStatus } from "../../../shared/session/state.js";
import { never, world } from "./world.js";

const IDLE_IN_TRANSACTION_MS = 10_000;

const holds = (holder) => holder && !holder.isOver && !holder.owner.isDead && holder.until > world.now;

export class MemoryDatabase {
  readonly sessions = new Map();
  readonly turns = new Map();
  readonly admissions = new Map();
  readonly runs = new Map();
  readonly runEvents = new Map();
  readonly cursors = new Map();
  readonly checkpoints = new Map();
  readonly outbox = new Map();
  readonly savePoints = [];
  collected = 0;
  private readonly locks = new Map();
  private readonly holds = [];

  constructor(readonly queue) {}

  session(id) {
    if (!this.sessions.has(id)) this.sessions.set(id, { state: undefined, events: [], points: [] });
    return this.sessions.get(id);
  }

  turnsOf(sessionId) {
    return [...this.turns.values()].filter((row) => row.session_id === sessionId);
  }

  statusOf(runId) {
    const row = this.turns.get(runId);
    return row ? runStatus(row.turn) : this.runs.get(runId)?.status;
  }

  locate(checkpoint) {
    const row = this.checkpoints.get(checkpoint);
    return row && { id: row.id, packs: row.packs };
  }

  isHeld(checkpoint) {
    return this.holds.some((hold) => hold.checkpoint === checkpoint && holds(hold.by));
  }

  /** One statement, which may fail before it takes effect or after. */
  async statement(what, effect) {
    if (!world.step(what)) return never();
    const isRefused = world.strikes("statement failed");
    const result = isRefused ? undefined : effect();
    await world.sleep(world.between(0.1, world.strikes("statement slow") ? 1500 : 2));
    if (isRefused || world.strikes("statement unanswered")) throw new Error("The connection to Postgres broke.");
    return result;
  }

  /**
   * `work` gets `lock(id)`, which is false while another holds it; `hold(checkpoint)`, which keeps collection off; and
   * `write(effect)`, which waits for the commit.
   */
  async transaction(work) {
    const mine = { owner: world.current, until: 0, isOver: false };
    const writes = [];
    const lock = (id) => {
      if (this.locks.get(id) !== mine && holds(this.locks.get(id))) return false;
      mine.until = world.now + IDLE_IN_TRANSACTION_MS;
      this.locks.set(id, mine);
      return true;
    };
    const hold = (checkpoint) => this.holds.push({ checkpoint, by: mine });
    try {
      const result = await work({ lock, hold, write: (effect) => writes.push(effect) });
      if (writes.length === 0) return result;
      const hasCommitted = await this.statement("commit", () => {
        if (!holds(mine)) return false;
        for (const write of writes) write();
        mine.isOver = true;
        return true;
      });
      if (!hasCommitted) throw new Error("Postgres ended a transaction that was idle.");
      return result;
    } finally {
      mine.isOver = true;
    }
  }

  async waitForLock(tx, id) {
    if (await this.statement("lock", () => tx.lock(id))) return;
    for (let waitMs = 2; !tx.lock(id); waitMs = Math.min(waitMs * 4, 500)) await world.sleep(waitMs);
  }

  ledger(rowsOf) {
    return (target, work) =>
      this.transaction(async (tx) => {
        await this.waitForLock(tx, target.session_id);
        const locked = this.read(target);
        const writes = [];
        const result = await work(
          locked,
          rowsOf((effect) => writes.push(effect), tx.hold),
        );
        if (locked.events.length > 0) for (const effect of [...writes, () => this.append(locked)]) tx.write(effect);
        return { locked, result };
      });
  }

  setTurn(session, turn, now) {
    const [, , offerable_at, warm_worker, lease_epoch, deadline_at, state, drive_at] = turnColumns(
      session,
      turn,
      now,
      this.queue,
    );
    this.turns.set(turn.run_id, {
      session_id: session.id,
      user_id: session.user_id,
      run_id: turn.run_id,
      state,
      turn: JSON.parse(state),
      offerable_at,
      warm_worker,
      lease_epoch,
      deadline_at,
      drive_at,
      lease_expires_at: lease_epoch === null ? null : now + this.queue.lease_seconds * 1000,
    });
  }

  /** As `lockSessions` does, it gives only the first two turns and the wanted one. */
  private read({ session_id, run_id }) {
    const { state, points } = this.session(session_id);
    const all = this.turnsOf(session_id);
    const others = all.filter((row) => row.run_id !== run_id).slice(0, 2);
    const rows = all.filter((row) => row.run_id === run_id || others.includes(row));
    const turns = rows.map((row) => row.turn);
    const session = { ...(state ?? emptySession(session_id)), recovery_point: points.at(-1) ?? null, turns };
    return new LockedSession(
      session,
      world.databaseNow,
      (rows[0]?.lease_expires_at ?? Number.POSITIVE_INFINITY) <= world.databaseNow,
    );
  }

  private append({ session, before, events, now }) {
    const { turns, recovery_point: _, ...state } = session;
    Object.assign(this.session(session.id), { state }).events.push(...events);
    for (const event of events) {
      world.note(`COMMITTED ${event.type} ${event.run_id ?? session.id} ${event.failure?.code ?? ""}`);
      this.outbox.set(event.id, { event, due_at: now + this.queue.redrive_seconds * 1000 });
    }
    for (const turn of turns) {
      const earlier = findTurn(before, turn.run_id);
      if (earlier && earlier !== turn && this.turns.has(turn.run_id)) this.setTurn(session, turn, now);
    }
  }
}
