// Clients that keep sessions busy, over NATS and over HTTP, and write down all that they are told.
import { isPause } from "../../../schemas/run-events.js";
import { subjects } from "../../../schemas/subjects.js";
import { retry, sleep } from "../../../shared/base/async.js";
import { pick } from "../cluster/waiting.js";
import { marksOf } from "../view.js";
import { dropComputer } from "./computers.js";
import { ANSWER } from "./outside.js";

/** Each is a harness, a provider and a number of attempts. One client keeps each of them busy. */
const AGENTS = [
  "claude-docker-3",
  "codex-docker-1",
  "claude-local-1",
  "codex-local-1",
  "shell-docker-1",
  "shell-local-3",
];
/** The two shell clients each wait for this many endings between their turns, so that most turns are a harness's. */
const ENDINGS_PER_SHELL_TURN = 5;
const MODEL_STEPS = 5;
/** Long enough for a save point at every third step. */
const THINKING = "@wait 0.7";
/** Few enough that no harness compacts its conversation. */
const TURNS_PER_SESSION = 30;

/** When a message is sent: while the turn is queued, starts, takes a step or speaks, or when it is too late. */
const STEER_CUES = ["now", "RunStarted", "ToolCallStarted", "ToolCallCompleted", "RunContent", "RunCompleted"];
/** Sessions take these in turn. Each has broken an encoding somewhere, or could. */
const ID_FORMS = [
  (name) => name,
  (name) => `\ufeff${name.padEnd(255, "x")}`,
  (name) => `${name}.*.> a/../b?c#d%2F`,
  (name) => ` ${name} "ü" '日本' 🙂 \\ $(x), =`,
];

export const agents = Object.fromEntries(
  AGENTS.map((id) => {
    const [harness, provider, attempts] = id.split("-");
    return [id, { harness, provider, max_attempts: Number(attempts), upstreams: ["witness"] }];
  }),
);

export class Load {
  readonly sessions = [];
  readonly errors = [];
  ended = 0;
  completed = 0;
  isStopping = false;
  private modelTurns = 0;
  private readonly running;

  constructor(
    private readonly cluster,
    private readonly outside,
  ) {
    this.running = Promise.all(AGENTS.map((agent_id, at) => this.keepBusy(agent_id, at % 3 === 1)));
  }

  /** Resolves once every run that was sent has ended. */
  stop() {
    this.isStopping = true;
    return this.running;
  }

  private async keepBusy(agent_id, usesHttp) {
    const client = usesHttp ? this.cluster.overHttp : this.cluster.overNats;
    while (!this.isStopping) {
      const name = `s${this.sessions.length}`;
      const id = ID_FORMS[this.sessions.length % ID_FORMS.length](name);
      const session = { id, name, agent_id, usesModel: !agent_id.startsWith("shell"), told: [] };
      this.sessions.push(session);
      await this.useSession(client, session);
      if (!this.isStopping) await dropComputer(this.cluster, session.id).catch(() => {});
    }
  }

  /** One run waits behind the one that is running, so that order is at stake. */
  private async useSession(client, { id: session_id, name, agent_id, usesModel, told }) {
    let previous: Promise<void> | undefined;
    while (!this.isStopping && told.length < TURNS_PER_SESSION) {
      const run = {
        run_id: `r-${name}-${told.length + 1}`,
        after: told.at(-1)?.run_id,
        heard: [],
        heard_at: [],
        steers: [],
        choices: [],
        steps: usesModel ? MODEL_STEPS : 1,
        uses_model: usesModel,
        goes_on: usesModel,
        max_attempts: this.cluster.settings.agents[agent_id].max_attempts,
        fails: !usesModel && Math.random() < 0.03,
        wants_cancel: Math.random() < 0.03,
        ...(usesModel ? this.nextDialogue() : { answer: " done" }),
      };
      told.push(run);
      if (!run.answer) this.outside.silent.add(run.run_id);
      const message = this.message(run);
      const handle = client.run({ session_id, agent_id, run_id: run.run_id, message, questions: usesModel });
      const following = this.follow(handle, run).catch((error) => this.errors.push(`${run.run_id}: ${error.message}`));
      await handle.accepted.catch(() => {});
      await previous;
      previous = following;
      const nextAt = this.ended + (usesModel ? 0 : ENDINGS_PER_SHELL_TURN);
      while (this.ended < nextAt && !this.isStopping) await sleep(100);
    }
    await previous;
  }

  /** By rote, so that even a short run has each of them. */
  private nextDialogue() {
    const number = this.modelTurns++;
    return {
      steer_cues: Array.from({ length: [1, 0, 2][number % 3] }, () => pick(STEER_CUES)),
      questions_at: number % 5 === 1 ? 1 + Math.floor(Math.random() * MODEL_STEPS) : undefined,
      answer: number % 11 === 2 ? undefined : ANSWER,
    };
  }

  private message({ run_id, steps, uses_model, fails, questions_at }) {
    const commands = marksOf(run_id, steps).map((mark) => this.step(mark));
    const question = (at) => (at + 1 === questions_at ? "@ask Which way? | Left | Right\n" : "");
    if (uses_model)
      return commands.map((line, at) => `${question(at)}${THINKING}\n@say Now the next step.\n$ ${line}`).join("\n");
    return `sleep 0.4; ${commands[0]}${fails ? "; exit 1" : ""}`;
  }

  private step(mark) {
    const host = this.outside.host;
    const call = `GET http://${host}/${mark} HTTP/1.1\\r\\nhost: ${host}\\r\\nconnection: close\\r\\n\\r\\n`;
    const testify = `exec 3<>/dev/tcp/127.0.0.1/7701; printf '${call}' >&3; read -r -t 20 _ <&3; exec 3>&-`;
    const look = `: >> marks; n="${mark} n$RANDOM$RANDOM"; echo "$n saw $(sha256sum < marks)"`;
    return `${testify}; ${look}; echo ${mark} >> marks; echo "$n done"`;
  }

  private async follow(handle, run) {
    const { session_id, run_id } = handle;
    run.session_seq = (await handle.accepted).session_seq;
    const insist = (subject, type, fields = {}) => {
      const request = { type, v: 1, session_id, run_id, ...fields };
      const call = () => this.cluster.bus.call(subject, { session: session_id }, request);
      return retry(call, AbortSignal.timeout(300_000));
    };
    const cancel = async () => {
      run.cancel_status = (await insist(subjects.cancel, "cancel.requested")).status;
    };
    const steer = async () => {
      const sent = { message: `${run_id}.said-${run.steers.length + 1}` };
      run.steers.push(sent);
      const { number, refused } = await insist(subjects.steer, "steer.requested", { id: sent.message, ...sent });
      Object.assign(sent, { number, refused: refused?.code });
    };
    const answer = async ({ tools: [{ tool_call_id }], event_index }) => {
      await sleep(pick([0, 0, 3000]));
      const choice = `${run_id}.chose-${event_index}`;
      run.choices.push(choice);
      const answers = [{ tool_call_id, confirmed: true, user_feedback_schema: [{ selected_options: [choice] }] }];
      await insist(subjects.continue, "continue.requested", { id: choice, answers });
    };

    let planned = (run.steer_cues ?? []).map((cue) => ({ cue, act: steer }));
    if (run.wants_cancel)
      planned.push({ cue: pick(["now", "RunStarted", "RunContent", "ToolCallCompleted"]), act: cancel });
    const acting = [];
    const begin = (work) => acting.push(work.catch((error) => this.errors.push(`${run_id}: ${error.message}`)));
    const actOn = (event) => {
      for (const { cue, act } of planned) if (cue === event) begin(act());
      planned = planned.filter(({ cue }) => cue !== event);
    };
    actOn("now");
    for await (const event of handle) {
      run.heard.push(event);
      run.heard_at.push(performance.now());
      actOn(event.event);
      if (isPause(event)) begin(answer(event));
    }
    await Promise.all(acting);
    this.ended++;
    if (run.heard.at(-1).event === "RunCompleted") this.completed++;
  }
}
