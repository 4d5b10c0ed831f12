/** Sends an attempt's output to the committer: in order, one batch at a time, each repeated until it is answered. */

import type { JsonObject } from "../../schemas/ids.js";
import type { Lease, OutputBatch } from "../../schemas/internal.js";
import { limits } from "../../schemas/limits.js";
import type { HarnessNotice, HarnessOutput, Output, Spend, Usage } from "../../schemas/output.js";
import { subjects } from "../../schemas/subjects.js";
import { retry } from "../base/async.js";
import { encodedSize } from "../base/codec.js";
import type { Bus } from "../bus/bus.js";
import { boundAgentOutput } from "../channel/bound-output.js";
import { addUsage, NO_USAGE } from "../proxy/usage.js";
import { STEERING_DELIVERED } from "../session/steering.js";
import { harnessOf } from "../session/turn-plan.js";
import type { LeaseKeeper } from "./lease-keeper.js";
import { OutputAllowance } from "./output-allowance.js";

const MAX_BATCH_ITEMS = 500;
const MAX_NOTICES = 200;
/** These have limits of their own, and others depend on each of them. */
const ALWAYS_TOLD = new Set([STEERING_DELIVERED, "git_pushed"]);
/** Each batch is a commit. Output that follows a batch this closely waits for company, unless somebody waits for it. */
const BATCH_EVERY_MS = 50;
const MAX_USAGE_WAIT_MS = 250;
const MAX_LAG_MS = 500;

/** A message or thought of the model, which a retry may take back. */
interface Block {
  hasBegun: boolean;
  /** That of its first event, once this is stored. */
  index?: number;
}

export class OutputSender {
  private readonly queue: Array<{ output: Output; bytes: number; begins?: Block }> = [];
  private block: Block | undefined;
  private queuedBytes = 0;
  /** By model. A batch carries that of one. */
  private readonly usage = new Map<string | undefined, Usage>();
  private wantsSpend = false;
  private spend: Spend | null = null;
  private wantsIndex = false;
  private index = 0;
  private sentAt = 0;
  private batches = 0;
  private readonly allowance: OutputAllowance;
  private streamedEvents = 0;
  private notices = 0;
  private sending: Promise<void> | undefined;
  private gathering: NodeJS.Timeout | undefined;
  private usageWait: NodeJS.Timeout | undefined;
  private flushes = 0;

  constructor(
    private readonly bus: Bus,
    private readonly lease: Lease,
    private readonly keeper: Pick<LeaseKeeper, "lost" | "lose">,
  ) {
    this.allowance = new OutputAllowance(harnessOf(lease.plan) !== "shell");
    // The commit of the start counts as a batch, so a short turn needs few others.
    this.gather();
  }

  /** For what the computer says. Resolves once there is room for more. */
  async stream(output: HarnessOutput): Promise<void> {
    if (output.event === "Notice") return this.notify(output);
    if (output.event === "BlockStarted") {
      this.block = { hasBegun: false };
      return;
    }
    for (const part of boundAgentOutput(output)) {
      for (const admitted of this.allowance.admit(part)) {
        const eventsBefore = this.streamedEvents;
        const bytes = this.add(admitted);
        this.allowance.count(part, bytes, this.streamedEvents - eventsBefore);
      }
    }
    if (this.queuedBytes > limits.outputBatchBytes) await this.flush();
  }

  /** Call this once the harness has ended. */
  endStream(): void {
    for (const part of boundAgentOutput({ event: "RunContent", content: this.allowance.takeAnswer() })) this.add(part);
  }

  private async notify({ name, message, undoes_block }: HarnessNotice): Promise<void> {
    const undone = undoes_block ? this.block : undefined;
    if (undone) {
      this.block = undefined;
      this.allowance.forgetHeld();
      await this.flush();
    }
    const details: JsonObject = undone?.index === undefined ? {} : { undone_from: undone.index };
    this.add({ event: "CustomEvent", name, message: message.toWellFormed(), details });
  }

  /** For what the worker says itself. Returns its size. */
  add(output: Output): number {
    if (output.event === "CustomEvent" && !ALWAYS_TOLD.has(output.name) && ++this.notices > MAX_NOTICES) return 0;
    const bytes = encodedSize(output);
    const last = this.queue.at(-1);
    const begins = output.event === "RunContent" && !this.block?.hasBegun ? this.block : undefined;
    if (begins) begins.hasBegun = true;
    if (
      last &&
      !begins &&
      isText(last.output) &&
      isText(output) &&
      last.output.content.length + output.content.length <= limits.eventTextChars
    ) {
      last.output = { event: "RunContent", content: last.output.content + output.content };
      last.bytes += bytes;
    } else {
      this.queue.push({ output, bytes, begins });
      this.streamedEvents++;
    }
    this.queuedBytes += bytes;
    this.pump();
    return bytes;
  }

  /** It goes with the next batch, which the answer that it counts is about to bring. If none comes, it goes alone. */
  addUsage(usage: Usage, model?: string): void {
    this.usage.set(model, addUsage(this.usage.get(model) ?? NO_USAGE, usage));
    this.usageWait ??= setTimeout(() => this.flush().catch(() => {}), MAX_USAGE_WAIT_MS);
  }

  /** What the run, its session and its user have spent, with all usage added so far. */
  async readSpend(): Promise<Spend> {
    this.wantsSpend = true;
    await this.flush();
    return this.spend as Spend;
  }

  /** The index that the next event will have, once all that was added has been stored. */
  async nextIndex(): Promise<number> {
    this.wantsIndex = true;
    await this.flush();
    return this.index;
  }

  /** Waits if the committer has fallen behind. So an outage leaves few calls that have run and that no stream shows. */
  async keepUp(): Promise<void> {
    if (this.sending && performance.now() - this.sentAt > MAX_LAG_MS) await this.flush();
  }

  /** Resolves once all that was added has been stored. Throws where the lease was lost. */
  async flush(): Promise<void> {
    this.flushes++;
    this.pump();
    while (this.sending) await this.sending;
    this.flushes--;
    this.keeper.lost.throwIfAborted();
  }

  private get hasWork(): boolean {
    return (
      !this.keeper.lost.aborted && (this.queue.length > 0 || this.usage.size > 0 || this.wantsSpend || this.wantsIndex)
    );
  }

  private pump(): void {
    if (this.sending || !this.hasWork) return;
    if (this.flushes === 0 && (this.gathering || this.queue.length === 0)) return;
    this.gather();
    this.sending = this.sendBatch()
      .catch(() => {})
      .then(() => {
        this.sending = undefined;
        this.pump();
      });
  }

  private gather(): void {
    clearTimeout(this.gathering);
    this.gathering = setTimeout(() => {
      this.gathering = undefined;
      this.pump();
    }, BATCH_EVERY_MS);
  }

  private async sendBatch(): Promise<void> {
    const { session_id, run_id, epoch } = this.lease;
    const [model, usage = null] = [...this.usage][0] ?? [];
    this.usage.delete(model);
    if (this.usage.size === 0) {
      clearTimeout(this.usageWait);
      this.usageWait = undefined;
    }
    const want_spend = this.wantsSpend && this.usage.size === 0;
    const batch: OutputBatch = {
      type: "output.batch",
      v: 1,
      session_id,
      run_id,
      epoch,
      n: this.batches++,
      output: [],
      usage,
      model,
      want_spend,
    };
    if (want_spend) this.wantsSpend = false;
    this.wantsIndex = false;
    this.sentAt = performance.now();
    const blocks: Array<Block | undefined> = [];
    for (let bytes = 0, next = this.queue[0]; next && batch.output.length < MAX_BATCH_ITEMS; next = this.queue[0]) {
      bytes += next.bytes;
      if (bytes > limits.outputBatchBytes && batch.output.length > 0) break;
      batch.output.push(next.output);
      blocks.push(next.begins);
      this.queuedBytes -= next.bytes;
      this.queue.shift();
    }
    const reply = await retry(() => this.bus.call(subjects.output, {}, batch, 2000), this.keeper.lost);
    this.spend = reply.spend ?? this.spend;
    this.index = reply.next_index ?? this.index;
    for (const [at, block] of blocks.entries()) if (block) block.index = this.index - blocks.length + at;
    if (!reply.accepted) this.keeper.lose("The committer no longer takes this attempt's output.");
  }
}

function isText(output: Output): output is Extract<Output, { event: "RunContent" }> {
  return output.event === "RunContent" && output.reasoning_content === undefined;
}
