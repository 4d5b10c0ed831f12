/**
 * Holds a lease from the worker's side. The worker counts from when it sent a renewal, on its own monotonic clock,
 * and gives up a little early. That only saves wasted work: the epoch is what keeps a stale worker from being heard.
 */

import type { AttemptStart, Lease, LeaseStanding, Progress, StartReply } from "../../schemas/internal.js";
import type { ToolCall } from "../../schemas/output.js";
import type { Continuation } from "../../schemas/session-events.js";
import type { Steering } from "../../schemas/steering.js";
import { subjects } from "../../schemas/subjects.js";
import { deferred, retry } from "../base/async.js";
import { TurnFailure } from "../base/errors.js";
import type { Bus } from "../bus/bus.js";

const TRUSTED_SHARE = 0.9;
const RENEWALS_PER_LEASE = 5;

export class LeaseKeeper {
  /** All that the turn is known to have taken. */
  steering: readonly Steering[] = [];
  /** Passes the new messages on, and resolves once the harness has them or needs no telling. It never fails. */
  onSteering: (() => Promise<void>) | undefined;
  private readonly losing = new AbortController();
  private readonly renewals: NodeJS.Timeout;
  private expiry: NodeJS.Timeout | undefined;
  private trustedUntil = 0;
  private continuation: Continuation | null = null;
  private news = deferred();

  constructor(
    private readonly bus: Bus,
    private readonly lease: Lease,
    requestedAt: number,
    private readonly interrupt: (reason: TurnFailure) => void,
  ) {
    this.extendFrom(requestedAt);
    this.renewals = setInterval(() => this.renew(), lease.lease_ms / RENEWALS_PER_LEASE);
  }

  /** Fires once nothing that this worker says about the turn will be heard. */
  get lost(): AbortSignal {
    return this.losing.signal;
  }

  renew(): void {
    this.send({ phase: "renew" }).catch(() => {});
  }

  /** Resolves once the next model call that the harness makes will have the steering message of this number. */
  async passOnSteering(number: number): Promise<void> {
    if (this.steering.length < number) await this.send({ phase: "renew" });
    await this.onSteering?.();
  }

  /** Repeats the report until it is answered, or the lease is lost. */
  report(progress: Progress): Promise<LeaseStanding> {
    return retry(() => this.send(progress), this.lost);
  }

  /** As `report`. The harness may run once this is answered, unless the answer has interrupted the turn. */
  start(start: Pick<AttemptStart, "generation" | "resumed" | "model" | "model_provider">): Promise<StartReply> {
    const message = { type: "attempt.start", ...this.address, ...start } as const;
    return retry(async () => this.hear(await this.bus.call(subjects.start, {}, message, this.reportMs)), this.lost);
  }

  /** As `report`, for the steps of an approval, which the committer records with their events. */
  approval(
    step: { type: "attempt.pause"; tools: ToolCall[]; steered: number } | { type: "attempt.resume" },
  ): Promise<LeaseStanding> {
    const message = { ...this.address, ...step };
    return retry(async () => this.hear(await this.bus.call(subjects.approval, {}, message, this.reportMs)), this.lost);
  }

  hasAnswerTo(toolCallId: string): boolean {
    return this.continuation?.answers.some((answer) => answer.tool_call_id === toolCallId) ?? false;
  }

  async answerTo(toolCallId: string): Promise<Continuation> {
    while (!this.hasAnswerTo(toolCallId)) await this.news.promise;
    return this.continuation as Continuation;
  }

  lose(why: string): void {
    clearInterval(this.renewals);
    clearTimeout(this.expiry);
    const reason = new TurnFailure("worker_lost", why);
    this.losing.abort(reason);
    this.interrupt(reason);
  }

  private get address(): Pick<AttemptStart, "v" | "session_id" | "run_id" | "epoch"> {
    const { session_id, run_id, epoch } = this.lease;
    return { v: 1, session_id, run_id, epoch };
  }

  /** A report is sent again only once it has timed out. */
  private get reportMs(): number {
    return Math.min(5000, this.lease.lease_ms / 3);
  }

  private async send(progress: Progress): Promise<LeaseStanding> {
    const sentAt = performance.now();
    const isRenewal = progress.phase === "renew";
    const message = { type: "lease.progress", ...this.address, progress } as const;
    // Renewals overlap, so a slow one is worth waiting for.
    const timeoutMs = isRenewal ? this.lease.lease_ms : this.reportMs;
    const standing = await this.bus.call(subjects.progress, {}, message, timeoutMs);
    if (standing.held && isRenewal) this.extendFrom(sentAt);
    return this.hear(standing);
  }

  private hear<Standing extends LeaseStanding>(standing: Standing): Standing {
    if (!standing.held) this.lose("The lease has ended.");
    if (standing.cancel_reason !== null) this.interrupt(new TurnFailure("cancelled", standing.cancel_reason));
    if (standing.continuation) {
      this.continuation = standing.continuation;
      this.news.resolve();
      this.news = deferred();
    }
    if (standing.steering && standing.steering.length > this.steering.length) {
      this.steering = standing.steering;
      void this.onSteering?.();
    }
    return standing;
  }

  private extendFrom(sentAt: number): void {
    if (this.lost.aborted) return;
    this.trustedUntil = Math.max(this.trustedUntil, sentAt + this.lease.lease_ms * TRUSTED_SHARE);
    clearTimeout(this.expiry);
    this.expiry = setTimeout(() => this.lose("The lease could not be renewed."), this.trustedUntil - performance.now());
  }
}
