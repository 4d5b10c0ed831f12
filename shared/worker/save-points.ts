/**
 * One attempt's chain of captures. Each builds on the newest save point that has been recorded, so one is under way
 * at a time. The turn waits only while the computer reads its files; upload, verification and record follow behind.
 */
import type { CutNotes } from "../../schemas/checkpoint.js";
import type { Lease } from "../../schemas/internal.js";
import { subjects } from "../../schemas/subjects.js";
import { abortable, type Deferred, deferred, retry } from "../base/async.js";
import { describeError } from "../base/errors.js";
import type { Bus } from "../bus/bus.js";
import type { Log } from "../service/service.js";
import { conversationsAtStart } from "../session/turn-plan.js";
import type { Store } from "../store/store.js";
import { type CaptureBase, type Captured, type CaptureOrder, captureComputer } from "./capture.js";
import type { Computer } from "./computer.js";
import type { OutputSender } from "./output-sender.js";
import type { TurnNotes } from "./turn-notes.js";

const MIN_INTERVAL_MS = 2000;
/** Of the turn's time, the most that it may spend waiting for save points. */
const MAX_HELD_SHARE = 0.05;
/** A request that is sent again joins the verification that is under way, so this only notices one that was lost. */
const VERIFY_CALL_MS = 3000;

export interface SavePointParts {
  readonly bus: Bus;
  readonly store: Pick<Store, "put">;
  readonly log: Log;
  readonly lease: Lease;
  readonly computer: Computer;
  readonly output: OutputSender;
  readonly notes: TurnNotes;
  /** Fires when the lease is lost. */
  readonly lost: AbortSignal;
}

interface Saving {
  /** Resolves once the computer runs again. */
  readonly read: Promise<void>;
  /** Whether it was recorded. It never fails. */
  readonly done: Promise<boolean>;
}

export class SavePoints {
  private base: CaptureBase;
  /** Whether the computer has sent chunks that `base` does not hold. */
  private isAhead = false;
  private serial = 0;
  private saving: Saving | undefined;
  private cut: { readonly notes: Deferred<CutNotes>; readonly waiting?: string } | undefined;
  private isTurnOver = false;
  private readonly beganAt = performance.now();
  private lastAt = this.beganAt;
  private heldMs = 0;

  constructor(private readonly parts: SavePointParts) {
    this.base = { checkpoint: parts.lease.checkpoint?.id ?? null, conversations: conversationsAtStart(parts.lease) };
  }

  /** At a model call: begins a save point if one is due. Call the result before any of the answer is passed on. */
  atCut(): () => Promise<void> {
    const now = performance.now();
    const isDue = now - this.lastAt >= MIN_INTERVAL_MS && this.heldMs <= MAX_HELD_SHARE * (now - this.beganAt);
    if (!isDue || this.saving) return async () => {};
    const stopsATool = this.parts.notes.hasRunningCall;
    const readAt = this.begin().read.then(() => performance.now());
    return async () => {
      const from = stopsATool ? now : performance.now();
      const heldMs = Math.max(0, (await readAt) - from);
      this.heldMs += heldMs;
    };
  }

  /** Before a pause or a move. `waiting` is the call that waits for the approval. False if none could be taken. */
  async saveNow(waiting?: string): Promise<boolean> {
    while (this.saving) await this.saving.done;
    return this.begin(waiting).done;
  }

  /** A terminal's output is no part of its run, so there is no mark to wait for. Returns how long the read took. */
  async saveTerminal(): Promise<number> {
    const beganAt = performance.now();
    const { read, done } = this.begin();
    await this.markCut();
    await read;
    const readMs = performance.now() - beganAt;
    await done;
    return readMs;
  }

  /** The computer says that the save point holds its output up to here. No later output may be added until this ends. */
  async markCut(): Promise<void> {
    const { cut } = this;
    if (!cut) return;
    this.cut = undefined;
    const notes = this.parts.notes.now(cut.waiting);
    const located = this.parts.output.nextIndex().then((event_index) => ({ ...notes, event_index }));
    await located.then(cut.notes.resolve, cut.notes.reject);
  }

  /** No more output comes, and so no mark either. */
  endTurn(): void {
    this.isTurnOver = true;
    void this.markCut();
  }

  /** The attempt's last capture. */
  async captureEnd(order: Pick<CaptureOrder, "stopped" | "files_only">): Promise<Captured> {
    while (this.saving) await this.saving.done;
    const captured = await this.capture(order);
    if (!captured) throw new Error("The computer did not capture itself.");
    return captured;
  }

  private async capture(order: Omit<CaptureOrder, "base" | "afresh">): Promise<Captured | undefined> {
    const { computer, store, lease } = this.parts;
    const afresh = this.isAhead;
    this.isAhead = true;
    const captured = await captureComputer(computer, store, lease, { ...order, afresh, base: this.base });
    if (!captured) this.isAhead = afresh;
    return captured;
  }

  private begin(waiting?: string): Saving {
    const { log, lease, lost } = this.parts;
    const read = deferred();
    const notes = deferred<CutNotes>();
    this.lastAt = performance.now();
    this.cut = { notes, waiting };
    if (this.isTurnOver) notes.reject(new Error("The turn is over."));
    const done = abortable(this.save(notes.promise, read.resolve), lost)
      .catch((error: unknown) => {
        const { session_id, run_id } = lease;
        log[this.isTurnOver ? "debug" : "warn"](
          { session_id, run_id, reason: describeError(error) },
          "could not take a save point",
        );
        return false;
      })
      .finally(() => {
        read.resolve();
        this.saving = undefined;
        this.cut = undefined;
      });
    this.saving = { read: read.promise, done };
    return this.saving;
  }

  private async save(marked: Promise<CutNotes>, onRead: () => void): Promise<boolean> {
    const { bus, lease, lost } = this.parts;
    const serial = ++this.serial;
    const { capture } = (await this.capture({ stopped: false, serial, onRead })) ?? {};
    if (!capture) return false;
    const { session_id, run_id, epoch } = lease;
    const notes = await marked;
    const message = { type: "save_point.captured", v: 1, session_id, run_id, epoch, serial, capture, notes } as const;
    const { newest, failure } = await retry(
      () => bus.call(subjects.verifySavePoint, {}, message, VERIFY_CALL_MS),
      lost,
    );
    this.base = newest ?? this.base;
    if (newest?.checkpoint !== capture.checkpoint) throw new Error(failure?.message ?? "It was not recorded.");
    this.isAhead = false;
    return true;
  }
}
