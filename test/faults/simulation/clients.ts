// One seed's clients. They send turns, steer, answer and cancel them, rewind, fork, and write down all they are told.
import { isPause } from "../../../schemas/run-events.js";
import { subjects } from "../../../schemas/subjects.js";
import { retry } from "../../../shared/base/async.js";
import { RunFeed } from "../../../shared/bus/run-feed.js";
import { ANSWER, scripts } from "./harness.js";
import { settings } from "./services.js";
import { world } from "./world.js";

const TURNS = 4;
/** While the turn is queued, starts, takes a step, is paused, or gives its last answer. */
const STEER_CUES = ["now", "RunStarted", "ToolCallStarted", "ToolCallCompleted", "RunPaused", "RunContent"];

export class Clients {
  /** Each session's runs. A fork comes after its parent. */
  readonly told = new Map();
  private busy = 0;

  constructor(
    private readonly bus,
    private readonly db,
  ) {
    const ids = ["a", "b"].slice(0, world.pick([1, 1, 2]));
    for (const id of ids) this.begin(id, world.pick(Object.keys(settings.agents)), TURNS / ids.length);
  }

  get areDone() {
    return this.busy === 0;
  }

  private begin(session_id, agent_id, turns, forks = undefined) {
    this.told.set(session_id, []);
    this.busy++;
    world.after(5, () => this.useSession({ session_id, agent_id }, turns, forks).then(() => this.busy--));
  }

  private async useSession(session, turns, forks) {
    const following = [];
    if (forks) {
      const task = { kind: "fork", from_run_id: forks.run_id, save_point: forks.save_point };
      await this.send(session, { steps: 0, adopts: forks }, task);
    }
    for (let count = 0; count < turns; count++) {
      following.push(this.sendTurn(session));
      await world.sleep(world.pick([0, 20, 1000, 4000]));
      if (!forks && world.random() < 0.3) following.push(this.lookBack(session));
    }
    await Promise.all(following);
  }

  private sendTurn(session) {
    const steps = world.pick([1, 1, 2, 4]);
    return this.send(session, {
      steps,
      takesMs: world.pick([5, 300, 2100]),
      asks_at: world.random() < 0.15 ? Math.ceil(world.random() * steps) : undefined,
      questions_at: world.random() < 0.1 ? Math.ceil(world.random() * steps) : undefined,
      answer: world.random() < 0.95 ? ANSWER : undefined,
      steer_cues: Array.from({ length: world.pick([0, 0, 0, 0, 1, 2]) }, () => world.pick(STEER_CUES)),
      fails: world.random() < 0.1,
      wants_cancel: world.random() < 0.2,
    });
  }

  /** Rewinds to a run that has completed, or forks it, or forks a save point. */
  private async lookBack(session) {
    const runs = this.told.get(session.session_id);
    const done = world.pick(runs.filter((run) => run.steps > 0 && run.heard.at(-1)?.event === "RunCompleted"));
    const saved = world.pick(this.db.savePoints.filter(({ session_id }) => session_id === session.session_id));
    if (done && world.random() < 0.5)
      return this.send(
        session,
        { steps: 0, adopts: { run_id: done.run_id } },
        { kind: "rewind", to_run_id: done.run_id },
      );
    const source = saved
      ? { run_id: saved.run_id, save_point: saved.save_point.number }
      : done && { run_id: done.run_id };
    if (source && !this.told.has("f")) this.begin("f", session.agent_id, 1, source);
  }

  private send({ session_id, agent_id }, script, task = undefined) {
    const runs = this.told.get(session_id);
    const { max_attempts, on_interruption } = settings.agents[agent_id];
    const run = {
      ...script,
      run_id: `${session_id}${runs.length + 1}`,
      uses_model: true,
      goes_on: on_interruption !== "fail",
      max_attempts,
      heard: [],
      steers: [],
      choices: [],
      after: runs.findLast((earlier) => earlier.session_seq)?.run_id,
    };
    runs.push(run);
    scripts.set(run.run_id, script);
    return this.follow({ session_id, run_id: run.run_id }, { agent_id, message: run.run_id, task }, run);
  }

  private async follow(address, fields, run) {
    const { signal } = new AbortController();
    const ask = (subject, type, more) => this.bus.call(subject, {}, { type, v: 1, ...address, ...more }, 1000);
    const insist = (...request) => retry(() => ask(...request), signal);
    const feed = new RunFeed(this.bus, address, (from_index) =>
      ask(subjects.replay, "replay.requested", { from_index }),
    );
    run.session_seq = (await feed.submit({ type: "turn.requested", v: 1, ...address, ...fields }, signal)).session_seq;

    const cancel = async () => {
      await world.sleep(world.between(0, 80));
      run.cancel_status = (await insist(subjects.cancel, "cancel.requested")).status;
    };
    const steer = async () => {
      await world.sleep(world.pick([0, 3, 80]));
      const sent = { message: `${run.run_id}.said-${run.steers.length + 1}` };
      run.steers.push(sent);
      const request = { id: sent.message, message: sent.message, interrupt: world.random() < 0.3 };
      const { number, refused } = await insist(subjects.steer, "steer.requested", request);
      Object.assign(sent, { number, refused: refused?.code });
    };
    const answer = async ({ tools: [{ tool_call_id, user_feedback_schema: isQuestion }], event_index }) => {
      await world.sleep(world.pick([0, 2500]));
      const choice = `${run.run_id}.chose-${event_index}`;
      if (isQuestion) run.choices.push(choice);
      const user_feedback_schema = isQuestion && [{ selected_options: [choice] }];
      const answers = [{ tool_call_id, confirmed: true, user_feedback_schema }];
      await insist(subjects.continue, "continue.requested", { id: `answer-${event_index}`, answers });
    };

    let planned = (run.steer_cues ?? []).map((cue) => ({ cue, act: steer }));
    // At once, during a step, or as the turn commits.
    if (run.wants_cancel)
      planned.push({ cue: world.pick(["now", "ToolCallStarted", "RunContent", "RunContent"]), act: cancel });
    const acting = [];
    const actOn = (event) => {
      for (const { cue, act } of planned) if (cue === event) acting.push(act());
      planned = planned.filter(({ cue }) => cue !== event);
    };
    actOn("now");
    for await (const event of feed.events()) {
      run.heard.push(event);
      actOn(event.event);
      if (isPause(event)) void answer(event);
    }
    feed.close();
    await Promise.all(acting);
  }
}
