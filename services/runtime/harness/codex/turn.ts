/**
 * One of our turns, which may be several of Codex's: an interrupt, a late steering message and the answer to a plan
 * or a question each start another on the same thread.
 */
import type { TakeTurn } from "../../../../schemas/frames.js";
import { TurnFailure } from "../../../../shared/base/errors.js";
import type { TurnIo } from "../harness.js";
import type { TranscriptWatch } from "../transcript-watch.js";
import type { AnswerCheck } from "./answer.js";
import { answerCodex } from "./approvals.js";
import { approvalSettings } from "./config.js";
import { Dialogue } from "./dialogue.js";
import type { Incoming, JsonRpc } from "./json-rpc.js";
import { CodexOutput } from "./output.js";
import type { OpenThread } from "./thread.js";

export interface Thread extends OpenThread {
  readonly server: JsonRpc;
  readonly request: TakeTurn;
  /** For a turn with an `output_schema`. */
  readonly checkAnswer?: AnswerCheck;
}

const MAX_CORRECTIONS = 2;
const MAX_OVERFLOWS = 3;

interface Ended {
  readonly id: string;
  readonly status: string;
  readonly error: { message: string; codexErrorInfo?: unknown } | null;
}

function failureOf({ error, status }: Ended): TurnFailure {
  return new TurnFailure("harness_failed", error?.message ?? `Codex's turn was ${status}.`);
}

export function textInput(text: string): object {
  return { type: "text", text, text_elements: [] };
}

export class CodexTurn {
  readonly output: CodexOutput;
  private readonly dialogue: Dialogue;
  /** The last steering message that Codex's present turn has been given. */
  private sent = 0;
  private isInterrupted = false;
  /** Codex may write down a message that comes as its turn ends, and not call the model again. */
  private isAnswerOwed = false;
  private corrections = 0;
  private overflows = 0;

  constructor(
    private readonly thread: Thread,
    private readonly io: TurnIo,
    private readonly watch: TranscriptWatch,
  ) {
    this.output = new CodexOutput(thread.id);
    this.dialogue = new Dialogue(thread, io);
  }

  /** Returns the id of the last of Codex's turns. `beforeEach` is called as each begins. */
  async run(prompt: object[], beforeEach: () => void): Promise<string> {
    const { inbox } = this.io;
    for (let input = prompt; ; ) {
      beforeEach();
      const id = await this.take(input);
      const hasMoreToDo = this.isInterrupted || this.isAnswerOwed || inbox.undelivered.length > 0;
      input = hasMoreToDo && !this.dialogue.hasQuestion ? [] : (await this.dialogue.ask()).map(textInput);
      if (!hasMoreToDo && input.length === 0) input = await this.correction();
      if (!hasMoreToDo && input.length === 0 && (await inbox.close())) return id;
    }
  }

  private async take(given: object[]): Promise<string> {
    const { server, request, id: threadId } = this.thread;
    const { inbox } = this.io;
    this.sent = 0;
    this.isInterrupted = false;
    const input = [...given, ...this.unsent()];
    const { agent, output_schema: outputSchema } = request;
    if (this.sent > 0) inbox.markQueued(this.sent);
    const start = { threadId, input, effort: agent.reasoning_effort, outputSchema, ...this.mode() };
    const { id } = (await server.call<{ turn: { id: string } }>("turn/start", start)).turn;
    this.watch.promptMark ??= id;
    if (input.length === 0) this.listen(id);
    const ended = await this.follow(id).finally(() => {
      inbox.onArrival = undefined;
    });
    // An interrupt leaves Codex's commands running.
    if (this.isInterrupted) await server.call("thread/backgroundTerminals/clean", { threadId });
    const wasStopped = this.isInterrupted || this.dialogue.hasQuestion;
    if (ended.status === "completed" || (ended.status === "interrupted" && wasStopped)) return id;
    if (ended.error?.codexErrorInfo !== "contextWindowExceeded" || ++this.overflows > MAX_OVERFLOWS)
      throw failureOf(ended);
    await this.compact();
    return id;
  }

  /** Codex gives up on a turn that the vendor finds too long, and the session's next turn would meet the same. */
  private async compact(): Promise<void> {
    const { server, id: threadId } = this.thread;
    await server.call("thread/compact/start", { threadId });
    for (;;) {
      const message = await server.next();
      for (const item of this.output.translate(message)) await this.io.emit(item);
      const params = message.params as { threadId: string; turn: Ended };
      if (message.method !== "turn/completed" || params.threadId !== threadId) continue;
      if (params.turn.status !== "completed") throw failureOf(params.turn);
      this.isAnswerOwed = true;
      return;
    }
  }

  /** What to tell the model if its answer does not fit the schema. */
  private async correction(): Promise<object[]> {
    const misfit = this.thread.checkAnswer?.(this.output.lastMessage);
    if (!misfit) return [];
    if (++this.corrections > MAX_CORRECTIONS)
      throw new TurnFailure("turn_incomplete", `Codex gave no answer that fits output_schema: ${misfit}.`);
    const message = `The answer does not fit output_schema (${misfit}), and is asked for again.`;
    await this.io.emit({ event: "Notice", name: "answer_corrected", message });
    return [textInput(`<answer_check>Your answer does not fit its schema: ${misfit}. Give it again.</answer_check>`)];
  }

  private async follow(turnId: string): Promise<Ended> {
    const { server } = this.thread;
    for (;;) {
      const message = await server.next();
      if (message.id !== undefined) await answerCodex(this.thread, message, this.output, this.io);
      for (const item of this.output.translate(message)) await this.io.emit(item);
      await this.noteItem(message, turnId);
      const ended = message.method === "turn/completed" ? (message.params as { turn: Ended }).turn : undefined;
      if (ended?.id === turnId) return ended;
    }
  }

  private async noteItem({ method, params }: Incoming, turnId: string): Promise<void> {
    const { threadId, item } = (params ?? {}) as { threadId?: string; item?: { type: string; content?: unknown } };
    if (threadId !== this.thread.id) return;
    if (method === "thread/tokenUsage/updated" || item?.type === "agentMessage") this.isAnswerOwed = false;
    if (method !== "item/completed" || !item) return;
    const hadQuestion = this.dialogue.hasQuestion;
    this.dialogue.note(item);
    // Codex would work on without the answer, or sleep until it comes.
    if (this.dialogue.hasQuestion && !hadQuestion) this.stop(turnId);
    if (item.type !== "userMessage") return;
    const { inbox } = this.io;
    const content = JSON.stringify(item.content);
    const letter = inbox.undelivered.findLast(({ id }) => content.includes(id));
    if (letter) {
      this.isAnswerOwed = true;
      await inbox.markDelivered(letter);
    }
    // Not sooner, or an interrupt could take the turn's own input with it.
    if (!inbox.onArrival) this.listen(turnId);
  }

  /** If Codex refuses or drops a message because its turn is over, the next of its turns begins with it. */
  private listen(turnId: string): void {
    const { server, id: threadId } = this.thread;
    const { inbox } = this.io;
    inbox.onArrival = () => {
      if (this.isInterrupted || this.dialogue.hasQuestion) return;
      this.isInterrupted = inbox.isInterrupting;
      if (this.isInterrupted) return this.stop(turnId);
      const input = this.unsent();
      const { sent } = this;
      if (input.length === 0) return;
      server.call("turn/steer", { threadId, expectedTurnId: turnId, input }).then(
        () => inbox.markQueued(sent),
        () => {},
      );
    };
    inbox.onArrival();
  }

  private stop(turnId: string): void {
    this.thread.server.call("turn/interrupt", { threadId: this.thread.id, turnId }).catch(() => {});
  }

  private unsent(): object[] {
    const letters = this.io.inbox.undelivered.filter(({ number }) => number > this.sent);
    for (const { number, id } of letters) this.watch.track(number, id);
    this.sent = letters.at(-1)?.number ?? this.sent;
    return letters.map(({ text }) => textInput(text));
  }

  /** Codex's plan mode only instructs the model, so while it is on, a person is asked before anything is changed. */
  private mode(): object {
    const { planMode, hasPlanned, model, request } = this.thread;
    if (!hasPlanned) return {};
    const settings = { model, reasoning_effort: request.agent.reasoning_effort ?? null, developer_instructions: null };
    return {
      collaborationMode: { mode: planMode.isOn ? "plan" : "default", settings },
      ...approvalSettings(planMode.isOn ? "ask" : request.agent.approval_mode),
    };
  }
}
