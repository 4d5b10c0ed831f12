import { OWN_ABILITIES } from "../../schemas/abilities.js";
import type { TurnOffered } from "../../schemas/internal.js";
import { subjects } from "../../schemas/subjects.js";
import { abortable, InFlight, type Loop, within } from "../base/async.js";
import { TurnFailure } from "../base/errors.js";
import type { Bus } from "../bus/bus.js";
import { ownPublicKey } from "../service/sealed-reply.js";
import { traced } from "../telemetry/steps.js";
import { Attempt, type AttemptParts } from "./attempt.js";
import type { Slot, Slots } from "./slots.js";

const DRAINING = "The worker is being stopped.";

class NeedsNewerWorker extends Error {}

/** How long an offer that this worker could not take waits before any worker is given it again. */
const retryMs = (error: unknown): number => (error instanceof NeedsNewerWorker ? 1000 : 250);

/** Turns offers into leases, and leases into attempts. */
export class Intake {
  private readonly attempts = new Set<Attempt>();
  private readonly work = new InFlight();
  private readonly draining = new AbortController();
  private readonly stopHearingNudges: () => void;
  private readonly steering: Loop;
  private readonly stopTaking: () => Promise<unknown>;

  constructor(
    private readonly parts: AttemptParts,
    private readonly slots: Slots,
    private readonly provider: string,
    private readonly workerId: string,
  ) {
    const { bus } = parts;
    const ids = { worker: workerId };
    this.stopHearingNudges = bus.subscribe(subjects.nudge, ids, ({ run_id }) => {
      for (const attempt of this.attempts) if (attempt.lease.run_id === run_id) attempt.keeper.renew();
    });
    this.steering = bus.serve(subjects.steeringStored, ids, async ({ run_id, number }) => {
      const attempt = [...this.attempts].findLast(({ lease }) => lease.run_id === run_id);
      await attempt?.keeper.passOnSteering(number);
      return { done: true } as const;
    });
    const warmOffers = bus.serve(subjects.warmOffer, ids, async (offer) => {
      const slot = this.isOpen ? slots.take() : undefined;
      return { taken: slot !== undefined && (await this.claim(offer, slot, true)) };
    });
    const pulling = this.pullOffers(bus);
    this.stopTaking = () => Promise.all([warmOffers.stop(), pulling]);
  }

  private get isOpen(): boolean {
    return !this.draining.signal.aborted && this.parts.health.isWell;
  }

  /** Takes nothing new, and hands each turn back at its next cut. After `limitMs` it ends those that are still here. */
  async drain(limitMs: number): Promise<void> {
    this.draining.abort();
    for (const attempt of this.attempts) attempt.move(DRAINING);
    await this.stopTaking();
    await within(limitMs, this.work.idle(), () => new Error()).catch(() => {});
    const reason = new TurnFailure(
      "worker_stopped",
      "The worker was stopped before the turn had finished. To wait longer, raise worker.drain_seconds.",
    );
    for (const attempt of this.attempts) attempt.interrupt(reason);
    await this.work.idle();
    this.stopHearingNudges();
    await this.steering.stop();
  }

  private async pullOffers(bus: Bus): Promise<void> {
    const { signal } = this.draining;
    while (!signal.aborted) {
      await abortable(Promise.all([this.slots.room(), this.parts.health.untilWell()]), signal).catch(() => {});
      const offer = signal.aborted ? undefined : await bus.pull(subjects.offer, { provider: this.provider }, signal);
      if (!offer) continue;
      // While the pull was open, a warm offer may have taken the last slot.
      const slot = this.isOpen ? this.slots.take() : undefined;
      if (!slot) offer.later();
      else
        this.work.add(this.claim(offer.message, slot, false).then(offer.done, (error) => offer.later(retryMs(error))));
    }
  }

  /** True where a lease was granted. */
  private async claim({ session_id, run_id }: TurnOffered, slot: Slot, directed: boolean): Promise<boolean> {
    const requestedAt = performance.now();
    const request = {
      type: "lease.requested",
      v: 1,
      session_id,
      run_id,
      worker_id: this.workerId,
      provider: this.provider,
      directed,
      abilities: OWN_ABILITIES,
      public_key: ownPublicKey(),
    } as const;
    const { lease, lacking } = await this.parts.bus
      .call(subjects.lease, {}, request, 15_000)
      .catch((error: unknown) => {
        slot.close();
        throw error;
      });
    if (!lease) {
      slot.close();
      if (!lacking || directed) return false;
      this.parts.log.warn({ session_id, run_id, lacking }, "a turn needs a newer worker");
      throw new NeedsNewerWorker();
    }
    const attempt = new Attempt(this.parts, lease, slot, requestedAt);
    this.attempts.add(attempt);
    if (this.draining.signal.aborted) attempt.move(DRAINING);
    this.work.add(traced("worker", "attempt", lease, attempt.run()).finally(() => this.attempts.delete(attempt)));
    return true;
  }
}
