// A harness in memory. It calls the model before each step, and takes the first step that its transcript lacks.
import { once } from "node:events";
import { TurnInput } from "../../../schemas/frames.js";
import { deferred } from "../../../shared/base/async.js";
import { finish, receive, send } from "../../../shared/channel/messages.js";
import { digestOfFile } from "../checker.js";
import { markOf, ofRun, runsIn } from "../view.js";
import { never, world } from "./world.js";

export const ANSWER = "All done.";
export const linesOf = (text) => text.split("\n").slice(0, -1);

/** A transcript has a line for each step, each steering message and each answer to a question. */
export const stepsIn = (transcript) => transcript.match(/^\w+\.\d+$/gm) ?? [];
export const steeringIn = (transcript) => transcript.match(/^\w+\.said-\d+$/gm) ?? [];
const choicesIn = (transcript) => transcript.match(/^\w+\.chose-\d+$/gm) ?? [];

/** By run id, since a turn that goes on is sent only the notice. */
export const scripts = new Map();

export class ModelHarness {
  /** The last steering message that it has put into its transcript. */
  private steered = 0;
  private isStopped = false;
  /** The earlier runs. A harness reads them once. */
  private readonly conversation: string[];
  private readonly inbox = [];
  /** The worker's next answer, to a question or to being idle. */
  private reply = deferred();

  constructor(
    readonly request,
    private readonly stream,
    private readonly state,
    private readonly history,
    private readonly openStream,
  ) {
    this.conversation = runsIn(stepsIn(state.transcript)).filter((id) => id !== request.run_id);
  }

  stop() {
    this.isStopped = true;
  }

  markCut() {
    return send(this.stream, { kind: "cut", steered: this.steered }).catch(() => {});
  }

  async takeTurn() {
    const { run_id, message } = this.request;
    const script = scripts.get(run_id);
    this.listen().catch(() => {});
    for (const line of steeringIn(message)) this.write(line);
    for (let step = ofRun(run_id, stepsIn(this.state.transcript)).length + 1; step <= script.steps; step++) {
      await this.callModel();
      if (step === script.questions_at) await this.askQuestion();
      await this.takeStep(markOf(run_id, step), step === script.asks_at, script.takesMs);
    }
    do {
      await this.callModel();
      if (script.answer) await this.say({ event: "RunContent", content: script.answer });
      if (this.inbox.length === 0 && !script.fails) await this.askWorker({ kind: "idle" });
    } while (this.inbox.length > 0 && !script.fails);
    const failure = script.fails ? { code: "harness_failed", message: "It failed." } : null;
    await send(this.stream, { kind: "result", failure });
  }

  private async listen() {
    for (;;) {
      const input = await receive(this.stream, TurnInput);
      if (input.kind === "steer") this.inbox.push(input.steering);
      else this.reply.resolve(input.answer);
    }
  }

  private async askWorker(message) {
    this.reply = deferred();
    await send(this.stream, message);
    return this.whileRunning(this.reply.promise);
  }

  private async callModel() {
    const { run_id, message } = this.request;
    for (const { number, message } of this.inbox.splice(0)) {
      this.write(message);
      this.steered = number;
      void send(this.stream, { kind: "delivered", number }).catch(() => {});
    }
    this.history.model_calls.push({
      run_id,
      conversation: this.conversation,
      is_told: message.includes("<turn_continued>"),
      steering: steeringIn(this.state.transcript),
      choices: choicesIn(this.state.transcript),
    });
    const tunnel = this.openStream();
    tunnel.on("error", () => {});
    await send(tunnel, { op: "tunnel" });
    // A harness whose call fails tries again until it is ended.
    await this.whileRunning(once(tunnel, "data").catch(never));
    finish(tunnel);
  }

  /** Only an interrupt denies a call here. The model reads the message, and makes its call again. */
  private async askUntilAnswered(call) {
    for (;;) {
      const tool = { ...call, tool_call_id: `${this.request.run_id}-${world.now}` };
      await this.say({ event: "ToolCallStarted", tool });
      const answer = await this.askWorker({ kind: "approval", tool });
      if (answer.confirmed) return { tool, answer };
      await this.callModel();
    }
  }

  private async askQuestion() {
    if (ofRun(this.request.run_id, choicesIn(this.state.transcript)).length > 0) return;
    const user_feedback_schema = [{ question: "Which?", header: "", options: [], multi_select: false }];
    const { answer } = await this.askUntilAnswered({
      tool_name: "AskUserQuestion",
      tool_args: {},
      user_feedback_schema,
    });
    this.write(answer.user_feedback_schema[0].selected_options[0]);
    await this.callModel();
  }

  private async takeStep(mark, asks, takesMs) {
    let tool = { tool_call_id: `${mark}-${world.now}`, tool_name: "Bash", tool_args: { command: mark } };
    if (asks) ({ tool } = await this.askUntilAnswered(tool));
    else await this.say({ event: "ToolCallStarted", tool });
    const nonce = `n${this.history.executions.push(mark)}`;
    const result = `${mark} ${nonce} saw ${digestOfFile(this.state.file)}\n${mark} ${nonce} done`;
    this.state.file += `${mark}\n`;
    await this.whileRunning(world.sleep(takesMs));
    this.write(mark);
    await this.say({ event: "ToolCallCompleted", tool: { ...tool, result } });
  }

  private write(line) {
    this.state.transcript += `${line}\n`;
  }

  private say(output) {
    return this.whileRunning(send(this.stream, { kind: "output", output }));
  }

  private async whileRunning(work) {
    const result = await work;
    return this.isStopped ? never() : result;
  }
}
