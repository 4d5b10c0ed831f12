/**
 * One attempt's questions to a person. A save point comes before each pause, so the turn can give up its computer
 * and go on anywhere once it is answered. An answer is spent, and that is recorded, before the harness hears it.
 */

import { isDeepStrictEqual } from "node:util";
import type { Lease } from "../../schemas/internal.js";
import { MiB } from "../../schemas/limits.js";
import type { AnsweredCall, ToolCall } from "../../schemas/output.js";
import { isDialogue } from "../../schemas/questions.js";
import type { Answer } from "../../schemas/requests.js";
import { abortable, deferred } from "../base/async.js";
import { encodedSize } from "../base/codec.js";
import { TurnFailure } from "../base/errors.js";
import { boundRequest } from "../channel/bound-output.js";
import { scopeOf } from "../session/answers.js";
import { timeouts } from "../session/decide-attempt.js";
import { isInterrupted } from "../session/steering.js";
import { Deadline } from "./deadline.js";
import type { LeaseKeeper } from "./lease-keeper.js";
import type { OutputSender } from "./output-sender.js";
import type { SavePoints } from "./save-points.js";
import type { Slot } from "./slots.js";

const MAX_APPROVALS = 1000;
const MAX_APPROVAL_BYTES = 4 * MiB;

export interface ApprovalParts {
  readonly lease: Lease;
  readonly keeper: LeaseKeeper;
  readonly output: OutputSender;
  readonly savePoints: SavePoints;
  readonly slot: Slot;
  /** The turn's own time, which stands still while it waits for a person or a slot. */
  readonly clock: Deadline;
  readonly keepComputerMs: number;
  readonly stopping: AbortSignal;
  /** Resolves when the turn should leave this computer. */
  readonly moving: Promise<void>;
  interrupt(reason: TurnFailure): void;
}

/** A model words its `description` of a command anew each time. That changes nothing about what runs. */
function isSameCall(asked: ToolCall, answered: ToolCall): boolean {
  const acts = ({ tool_name, tool_args, whole_args_hash }: ToolCall): unknown[] => [
    tool_name,
    tool_name === "Bash" ? { ...tool_args, description: undefined } : tool_args,
    whole_args_hash,
  ];
  return isDeepStrictEqual(acts(asked), acts(answered));
}

export class Approvals {
  private count = 0;
  private bytes = 0;
  /** Given while the turn had no computer. It holds for that very call, once. */
  private earlier: AnsweredCall | null;
  private readonly allowed: Set<string>;

  constructor(private readonly parts: ApprovalParts) {
    this.earlier = parts.lease.going_on?.answer ?? null;
    this.allowed = new Set(parts.lease.allowed);
  }

  /** `steered` is how many steering messages the model had read when it made the call. */
  async ask(asked: ToolCall, steered: number): Promise<Answer> {
    const { keeper, clock, stopping } = this.parts;
    const tool = boundRequest(asked);
    const { tool_call_id } = asked;
    if (isInterrupted(keeper.steering, steered)) return { tool_call_id, confirmed: false };
    const { key } = scopeOf(tool);
    if (!isDialogue(tool) && this.allowed.has(key)) return { tool_call_id, confirmed: true };
    this.bytes += encodedSize(tool);
    if (++this.count > MAX_APPROVALS || this.bytes > MAX_APPROVAL_BYTES) {
      const most = `${MAX_APPROVALS} approvals, of ${MAX_APPROVAL_BYTES / MiB} MiB in all`;
      throw new TurnFailure("harness_failed", `A turn may ask for ${most}.`);
    }
    const { earlier } = this;
    this.earlier = null;
    clock.stop();
    const answer = earlier && isSameCall(tool, earlier) ? earlier : await this.pause(tool, steered);
    if (answer.for_session) this.allowed.add(key);
    await keeper.approval({ type: "attempt.resume" });
    stopping.throwIfAborted();
    clock.start();
    const { confirmed, confirmation_note, user_feedback_schema } = answer;
    return { tool_call_id, confirmed, confirmation_note, user_feedback_schema };
  }

  private async pause(asked: ToolCall, steered: number): Promise<Answer> {
    const { lease, keeper, output, savePoints, slot, stopping, interrupt } = this.parts;
    // A harness may use one id twice, and an earlier answer must never settle a later question.
    const isTaken = keeper.hasAnswerTo(asked.tool_call_id);
    const tool = isTaken ? { ...asked, tool_call_id: `${this.count}-${asked.tool_call_id}`.slice(0, 256) } : asked;
    const isSaved = await savePoints.saveNow(asked.tool_call_id);
    await output.flush();
    await keeper.approval({ type: "attempt.pause", tools: [tool], steered });
    stopping.throwIfAborted();
    // An interrupt that came first has kept the turn from pausing. One that came later has answered for the person.
    if (isInterrupted(keeper.steering, steered) && !keeper.hasAnswerTo(tool.tool_call_id))
      return { tool_call_id: tool.tool_call_id, confirmed: false };

    const unwanted = deferred();
    slot.release(isSaved ? unwanted.resolve : undefined);
    const deadlines = [
      new Deadline(lease.approval_ms, () =>
        interrupt(new TurnFailure(timeouts.approval.code, timeouts.approval.message)),
      ),
      new Deadline(this.parts.keepComputerMs, unwanted.resolve),
    ];
    try {
      const answering = abortable(keeper.answerTo(tool.tool_call_id), stopping);
      const leaving = isSaved ? [unwanted.promise, this.parts.moving] : [];
      // That ends the lease, unless the answer has come first.
      if (!(await Promise.race([answering, ...leaving]))) await keeper.report({ phase: "park" });
      const { answers } = await answering;
      for (const deadline of deadlines) deadline.stop();
      await abortable(slot.regain(), stopping);
      return answers[0] as Answer;
    } finally {
      for (const deadline of deadlines) deadline.stop();
    }
  }
}
