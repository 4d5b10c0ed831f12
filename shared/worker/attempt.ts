/**
 * One leased attempt at a turn: get a computer, record the start, run the harness, capture, report.
 * The harness runs only after the committer has recorded that it may have. Nothing here is ever run a second time.
 */

import type { Capture } from "../../schemas/checkpoint.js";
import type { Failure, FailureCode } from "../../schemas/errors.js";
import type { Lease } from "../../schemas/internal.js";
import type { AttemptReport, Timings } from "../../schemas/session-events.js";
import type { WorkerSettings } from "../../schemas/settings/queue.js";
import { abortable, within } from "../base/async.js";
import { describeError, errorCode, TurnFailure, toFailure } from "../base/errors.js";
import type { Bus } from "../bus/bus.js";
import { readFromStore } from "../checkpoint/pack-source.js";
import type { EgressProxy } from "../proxy/proxy.js";
import type { Log } from "../service/service.js";
import { timeouts } from "../session/decide-attempt.js";
import { isRetryable } from "../session/decide-retry.js";
import { CANCEL_GRACE_MS } from "../session/evolve.js";
import { conversationOf, harnessOf } from "../session/turn-plan.js";
import type { Store } from "../store/store.js";
import { traced } from "../telemetry/steps.js";
import { HEALTH_CHECK_MS, startCold } from "./cold-start.js";
import type { Computer } from "./computer.js";
import { type ComputerPool, tagOf } from "./computer-pool.js";
import { adviseOnDamage } from "./damage.js";
import { Deadline } from "./deadline.js";
import { runHarness } from "./harness-turn.js";
import type { Health } from "./health.js";
import { LeaseKeeper } from "./lease-keeper.js";
import { OutputSender } from "./output-sender.js";
import { PatientStore } from "./patient-store.js";
import { publish } from "./publishing.js";
import { SavePoints } from "./save-points.js";
import type { Slot } from "./slots.js";
import { TurnNotes } from "./turn-notes.js";

/** How long a restore waits for the store. After that, another worker may fare better. */
const RESTORE_PATIENCE_MS = 3000;
/** A capture that takes less is not worth a transaction of its own to announce. */
const SLOW_CAPTURE_MS = 250;
/** For stopped work: when a person or a deploy is waiting, and otherwise. */
const HURRIED_CAPTURE_MS = CANCEL_GRACE_MS / 2;
const STOPPED_WORK_MS = 120_000;
const DESTROY_WAIT_MS = CANCEL_GRACE_MS / 4;
/** How long before a provider ends the computer the turn begins to look for a cut, at most. */
const MOVE_AHEAD_MS = 600_000;

type Outcome = Omit<AttemptReport, "timings_ms">;
type TurnResult = Pick<AttemptReport, "structured_output" | "published">;

export interface AttemptParts {
  readonly settings: WorkerSettings;
  readonly bus: Bus;
  readonly store: Store;
  readonly pool: ComputerPool;
  readonly proxy: EgressProxy;
  readonly health: Health;
  readonly log: Log;
}

export class Attempt {
  readonly keeper: LeaseKeeper;
  private readonly output: OutputSender;
  private readonly store: PatientStore;
  private readonly stopping = new AbortController();
  private readonly moving = new AbortController();
  private readonly timings: Timings = {};
  private computer: Computer | undefined;
  private savePoints: SavePoints | undefined;
  private phase: "starting" | "running" | "capturing" = "starting";

  constructor(
    private readonly parts: AttemptParts,
    readonly lease: Lease,
    private readonly slot: Slot,
    requestedAt: number,
  ) {
    this.keeper = new LeaseKeeper(parts.bus, lease, requestedAt, (reason) => this.interrupt(reason));
    this.output = new OutputSender(parts.bus, lease, this.keeper);
    this.store = new PatientStore(parts.store, this.keeper.lost);
  }

  /** Ends the turn with this reason, unless another came first. */
  interrupt(reason: TurnFailure): void {
    this.stopping.abort(reason);
  }

  /** Hands the turn back at its next cut or pause, if it has one and may go on from there. */
  move(why: string): void {
    this.moving.abort(new TurnFailure("worker_stopped", why));
  }

  /** Never fails: if it cannot report, the lease runs out and the scheduler decides what follows. */
  async run(): Promise<void> {
    const { session_id, run_id, epoch } = this.lease;
    const outcome = await this.succeed().catch((error: unknown) => this.fail(error));
    try {
      await this.output.flush();
      const reported = this.keeper.report({ phase: "finish", report: { ...outcome, timings_ms: this.timings } });
      this.slot.close();
      await reported;
    } catch (error) {
      this.parts.log.debug(
        { session_id, run_id, epoch, reason: describeError(error) },
        "the attempt's lease has ended",
      );
    } finally {
      this.slot.close();
      this.keeper.lose("The attempt is over.");
    }
  }

  private async succeed(): Promise<Outcome> {
    const { lease, keeper, output } = this;
    this.store.patienceMs = RESTORE_PATIENCE_MS;
    const { computer, resumed } = await this.limit(lease.start_ms, timeouts.start, () => this.obtainComputer());
    this.store.patienceMs = Number.POSITIVE_INFINITY;
    this.expectTheLike();
    const start = { generation: computer.generation, resumed, ...this.parts.proxy.describeModel(lease.plan) };
    const { calls_since = [] } = await abortable(keeper.start(start), this.stopping.signal);
    this.stopping.signal.throwIfAborted();

    this.phase = "running";
    const result = await this.timed("harness", this.takeTurn(computer, calls_since));

    this.phase = "capturing";
    output.flush().catch(() => {});
    if (!lease.plan.commit) {
      await this.destroyComputer();
      return { failure: null, capture: null, ...result, kept_warm: false };
    }
    const capture = await this.limit(lease.capture_ms, timeouts.capture, () => this.capture({ stopped: false }));
    // The id is the computer's own claim. One that repeats an earlier one would match although the turn is rejected.
    const isNew = ![capture.base, lease.recovery_point?.checkpoint].includes(capture.checkpoint);
    const tag = tagOf({ run: lease.run_id, checkpoint: capture.checkpoint }, lease.plan.agent);
    const kept_warm = isNew && this.parts.pool.keepWarm(lease.session_id, computer, tag);
    if (!kept_warm) void this.parts.pool.destroy(computer);
    return { failure: null, capture, ...result, kept_warm };
  }

  private async fail(thrown: unknown): Promise<Outcome> {
    const failure = await this.explain(thrown);
    const capture = await this.captureStoppedWork(failure.code).catch(() => null);
    await this.destroyComputer();
    return { failure, capture, kept_warm: false };
  }

  private async explain(thrown: unknown): Promise<Failure> {
    const { computer, lease, phase, store } = this;
    const error = computer ? await computer.explain(thrown) : thrown;
    const failure = toFailure(error, phase === "starting" ? "computer_start_failed" : "internal_error");
    if (failure.code === "capture_timeout" && store.trouble)
      return { code: "store_failed", message: `Could not write to the store in time: ${describeError(store.trouble)}` };
    if (phase !== "starting") return failure;
    if (failure.code === "checkpoint_damaged" && !lease.going_on?.save_point)
      failure.message += ` ${await adviseOnDamage(this.parts.bus, lease)}`;
    const mayBeOurFault = ["computer_start_failed", "computer_lost", "store_failed"].includes(failure.code);
    const problem =
      mayBeOurFault && (await abortable(this.parts.health.examine(), this.stopping.signal).catch(() => false));
    return problem ? { code: "worker_stopped", message: `The worker is sick. ${problem}` } : failure;
  }

  private async captureStoppedWork(code: FailureCode): Promise<Capture | null> {
    const { lease, phase } = this;
    const goesOn = lease.on_interruption === "continue" && isRetryable(code);
    const hasWork = phase === "running" || code === "checkpoint_too_large";
    if (!hasWork || goesOn || !lease.plan.agent.keep_stopped_work || !lease.plan.commit) return null;
    const order = { stopped: true, files_only: code === "native_state_missing" };
    // Once the computer has found that its files are too many, it leaves some out.
    const capturing = this.capture(order).catch((error: unknown) =>
      errorCode(error) === "checkpoint_too_large" ? this.capture(order) : Promise.reject(error),
    );
    const isHurried = code === "cancelled" || code === "worker_stopped";
    const limitMs = Math.min(isHurried ? HURRIED_CAPTURE_MS : STOPPED_WORK_MS, lease.capture_ms);
    return within(limitMs, abortable(capturing, this.keeper.lost), () => new Error());
  }

  private async obtainComputer(): Promise<{ computer: Computer; resumed: boolean }> {
    const { pool, log } = this.parts;
    const { store } = this;
    const { session_id, generation, recovery_point, checkpoint, plan, run_ms, capture_ms, going_on } = this.lease;
    const { signal } = this.stopping;
    const request = { agent_id: plan.agent_id, harness: harnessOf(plan), conversation: conversationOf(this.lease) };

    await pool.untilReadied(session_id);
    signal.throwIfAborted();
    // A warm computer holds what a session begins with or a recovery point, and never a save point.
    const start = { run: recovery_point?.run ?? null, checkpoint: checkpoint?.id ?? null };
    const wanted = going_on?.save_point ? null : tagOf(start, plan.agent);
    const warm = pool.takeWarm(session_id, wanted, run_ms + capture_ms);
    if (warm) {
      this.computer = warm.computer;
      try {
        const prepared = warm.awake.then(() =>
          warm.computer.prepare({ ...request, restore: null }, readFromStore(store)),
        );
        await this.timed(
          "resume",
          within(HEALTH_CHECK_MS, prepared, () => new Error("It does not answer.")),
        );
        return { computer: warm.computer, resumed: true };
      } catch (error) {
        log.info({ session_id, reason: describeError(error) }, "the warm computer is unusable; starting cold");
        void pool.destroy(warm.computer);
        this.computer = undefined;
        signal.throwIfAborted();
      }
    }
    const computer = await startCold({
      pool,
      log,
      spec: { session_id, generation, agent: plan.agent },
      request: { ...request, restore: checkpoint },
      read: readFromStore(store),
      signal,
      hold: (held) => {
        this.computer = held;
      },
      timed: (phase, work) => this.timed(phase, work),
    });
    return { computer, resumed: false };
  }

  private expectTheLike(): void {
    const { plan, checkpoint, recovery_point, going_on } = this.lease;
    const { pool, store } = this.parts;
    const isOnBase = plan.agent.setup !== undefined && !recovery_point?.checkpoint && !going_on?.save_point;
    pool.spares.expect({ agent: plan.agent, base: isOnBase ? checkpoint : null, store });
  }

  private async takeTurn(computer: Computer, callsSince: string[]): Promise<TurnResult> {
    const { lease, keeper, output, store, slot } = this;
    const { bus, log, proxy, settings } = this.parts;
    const notes = new TurnNotes(lease);
    const savePoints = new SavePoints({ bus, store, log, lease, computer, output, notes, lost: keeper.lost });
    this.savePoints = savePoints;
    const lifeMs = (computer.provided.expiresAt?.() ?? Number.POSITIVE_INFINITY) - Date.now();
    const lifetime = new Deadline(lifeMs - Math.min(MOVE_AHEAD_MS, lifeMs / 3), () =>
      this.move("The computer has reached its provider's lifetime limit."),
    );
    const turn = {
      bus,
      lease,
      keeper,
      output,
      store,
      slot,
      proxy,
      computer,
      notes,
      savePoints,
      keepComputerMs: settings.paused_computer_seconds * 1000,
      stopping: this.stopping.signal,
      moving: this.moving.signal,
      interrupt: (reason: TurnFailure) => this.interrupt(reason),
    };
    try {
      const { git } = lease.plan;
      if (git?.order.kind === "publish") return { published: await publish(turn, git.stamp, git.order) };
      return { structured_output: await runHarness(turn, callsSince) };
    } finally {
      lifetime.stop();
    }
  }

  private async capture(order: { stopped: boolean; files_only?: boolean }): Promise<Capture> {
    if (!this.savePoints) throw new Error("No harness has run.");
    const announcing = setTimeout(() => this.keeper.report({ phase: "capture" }).catch(() => {}), SLOW_CAPTURE_MS);
    try {
      const { capture, killed } = await this.timed("capture", this.savePoints.captureEnd(order));
      if (!order.stopped && killed.length > 0) {
        const message = "The turn left processes running. They were ended before the checkpoint.";
        this.output.add({ event: "CustomEvent", name: "processes_ended", message, details: { commands: killed } });
      }
      return capture;
    } finally {
      clearTimeout(announcing);
    }
  }

  /** Waited for, so that no process of the turn outlives its run. */
  private async destroyComputer(): Promise<void> {
    if (this.computer)
      await within(DESTROY_WAIT_MS, this.parts.pool.destroy(this.computer), () => new Error()).catch(() => {});
  }

  private async limit<Result>(ms: number, { code, message }: Failure, work: () => Promise<Result>): Promise<Result> {
    const deadline = new Deadline(ms, () => this.interrupt(new TurnFailure(code, message)));
    try {
      return await abortable(work(), this.stopping.signal);
    } finally {
      deadline.stop();
    }
  }

  private async timed<Result>(phase: string, work: Promise<Result>): Promise<Result> {
    const startedAt = performance.now();
    try {
      return await traced("worker", phase, this.lease, work);
    } finally {
      this.timings[phase] = Math.round((performance.now() - startedAt) * 10) / 10;
    }
  }
}
