// Judges a history against the nine promises. It knows nothing of the faults, so no fault can excuse a breach.
import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { finalStatus, hasEnded } from "../../schemas/run-events.js";
import { fold } from "../../shared/session/evolve.js";
import { heard, heardOnce } from "./dialogue.js";
import type { History } from "./history.js";
import { failuresOfMachinery } from "./toll.js";
import { isMove, markOf, marksAt, marksOf, runsIn, type View, viewsOf } from "./view.js";

export const PROMISES = [
  "one writer",
  "all or nothing",
  "what commits, restores",
  "no silent amnesia",
  "accepted means kept",
  "never twice by accident",
  "warm is only a shortcut",
  "the computer is untrusted",
  "work outlives its machinery",
] as const;

export interface Breach {
  promise: (typeof PROMISES)[number];
  detail: string;
}

export const fileOf = (marks: string[]) => marks.map((mark) => `${mark}\n`).join("");
export const digestOfFile = (text: string) => createHash("sha256").update(text).digest("hex");

export function check(history: History, views = viewsOf(history)): Breach[] {
  const breaches: Breach[] = [];
  const executions = new Map<string, number>();
  for (const mark of history.executions) executions.set(mark, (executions.get(mark) ?? 0) + 1);
  const report = (promise: Breach["promise"], details: Iterable<string>) => {
    for (const detail of details) breaches.push({ promise, detail });
  };
  for (const view of views) {
    report("one writer", oneWriter(view));
    report("all or nothing", allOrNothing(view));
    report("what commits, restores", restores(view));
    report("no silent amnesia", noAmnesia(view, history));
    report("accepted means kept", kept(view));
    report("accepted means kept", heard(view, history));
    report("never twice by accident", neverTwice(view, executions, history));
    report("never twice by accident", heardOnce(view, history));
    report("warm is only a shortcut", sameStart(view));
    report("work outlives its machinery", outlives(view, history));
  }
  report("one writer", fenced(history));
  report("the computer is untrusted", untrusted(history));
  return breaches;
}

function* oneWriter({ id, events, row, runs }: View) {
  const waiting = [];
  let holder: string | undefined;
  let epoch = 0;
  for (const [at, event] of events.entries()) {
    if (event.seq !== at + 1) yield `${id}: event ${at + 1} has the number ${event.seq}`;
    if (event.type === "turn.admitted") waiting.push(event.run_id);
    if (event.type === "turn.leased") {
      if (holder) yield `${event.run_id} was leased while ${holder} held the session`;
      if (waiting[0] !== event.run_id) yield `${event.run_id} was leased before ${waiting[0]}`;
      if (event.epoch <= epoch) yield `${id}: the epoch went from ${epoch} to ${event.epoch}`;
      [holder, epoch] = [event.run_id, event.epoch];
    }
    if (event.type === "turn.saved" && (holder !== event.run_id || event.epoch !== epoch))
      yield `${event.run_id} got a save point from an attempt that had lost its lease`;
    if (holder === event.run_id && ["turn.requeued", "turn.parked", "run.ended"].includes(event.type))
      holder = undefined;
    if (event.type === "run.ended") waiting.splice(waiting.indexOf(event.run_id), 1);
  }
  const { turns: _turns, recovery_point: _point, ...folded } = fold(id, events);
  if (row && !isDeepStrictEqual(plain(folded), plain(row))) yield `${id}: its events do not fold to its row`;

  for (const { run_id, after, seq, attempts } of runs) {
    if (runs.find((run) => run.run_id === after)?.seq >= seq) yield `${run_id} overtook ${after}`;
    const mixed = attempts.some(
      ({ standing, number }, at) =>
        !isDeepStrictEqual(standing, marksOf(run_id, standing.length)) || number <= attempts[at - 1]?.number,
    );
    if (mixed) yield `${run_id}: its stream mixes the output of two attempts`;
  }
}

function* fenced({ writes }: History) {
  for (const { run_id, epoch, session_epoch } of writes)
    if (epoch < session_epoch) yield `${run_id}: a write of epoch ${epoch} was taken in epoch ${session_epoch}`;
}

function* allOrNothing({ id, runs, recovery_points, completed }: View) {
  const moved = recovery_points.map((point) => point.run);
  if (!isDeepStrictEqual(moved, completed)) yield `${id}: ${difference("the recovery points", moved, completed)}`;
  for (const [at, point] of recovery_points.entries())
    if (point.parent !== (recovery_points[at - 1]?.id ?? null)) yield `${point.id} has the wrong parent`;
  for (const { run_id, record, cancel_status, wants_cancel, fails } of runs) {
    if (!record) continue;
    if (record.status === "COMPLETED" && cancel_status && cancel_status !== "COMPLETED")
      yield `${run_id} completed after its cancel had been taken`;
    if (record.status === "COMPLETED" && fails) yield `${run_id} completed although its script failed`;
    if (record.status === "CANCELLED" && !wants_cancel) yield `${run_id} was cancelled by nobody`;
    if (record.status !== "COMPLETED" && !(record.error_type && record.input.message.includes(run_id)))
      yield `${run_id} failed without a record of its prompt and reason`;
  }
}

function* restores({ id, runs, restored, marks, save_points = [] }: View) {
  yield* holds(id, restored, marks);
  for (const { run_id, number, restored } of save_points) {
    const run = runs.find((each) => each.run_id === run_id);
    yield* holds(`save point ${number} of ${run_id}`, restored, marksAt(run, number));
  }
}

function* holds(what, restored, marks) {
  if ("error" in restored) yield `${what} does not restore: ${restored.error}`;
  else if (restored.file !== fileOf(marks))
    yield `${what}: ${difference("the file", restored.file.split("\n"), marks)}`;
}

function* noAmnesia({ id, runs, restored, marks }: View, { model_calls }: History) {
  if (restored.conversation && !isDeepStrictEqual(restored.conversation, runsIn(marks)))
    yield `${id}: ${difference("the conversation", restored.conversation, runsIn(marks))}`;
  for (const { run_id, before } of runs) {
    const earlier = runsIn(before);
    for (const { conversation } of model_calls.filter((call) => call.run_id === run_id)) {
      if (!isDeepStrictEqual(conversation, earlier))
        yield `${run_id}: ${difference("what the model was sent", conversation, earlier)}`;
    }
  }
}

function* kept({ runs, unfinished }: View) {
  for (const run_id of unfinished) yield `${run_id} is stuck`;
  for (const { run_id, session_seq, seq, steps, facts, record, stored, heard, cancel_status, answer } of runs) {
    if (session_seq === undefined) yield `${run_id} was never answered`;
    if (session_seq === undefined || unfinished.includes(run_id)) continue;
    const count = (type) => facts.filter((fact) => fact.type === type).length;
    if (!record || count("turn.admitted") !== 1 || count("run.ended") !== 1) {
      yield `${run_id} was accepted, then admitted ${count("turn.admitted")} and ended ${count("run.ended")} times`;
      continue;
    }
    if (seq !== session_seq) yield `${run_id} was accepted as number ${session_seq}, and kept as ${seq}`;
    if (stored.some((event, at) => event.event_index !== at)) yield `${run_id} has a gap in its events`;
    const finals = stored.filter(finalStatus);
    if (finals.length !== 1 || finals[0] !== stored.at(-1) || finalStatus(finals[0]) !== record.status)
      yield `${run_id}: its events do not end once, as ${record.status}`;
    if (!isDeepStrictEqual(heard.map(gist), stored.map(gist))) yield `${run_id}: its client heard other events`;
    if (record.status === "COMPLETED" && steps > 0 && !(answer ? record.content.includes(answer) : record.warning))
      yield `${run_id} completed ${answer ? "without its answer" : "with no answer, and does not say why"}`;
    if (cancel_status && hasEnded(cancel_status) && cancel_status !== record.status)
      yield `${run_id} was said to be ${cancel_status}, and is ${record.status}`;
  }
}

function* neverTwice({ runs }: View, executions, { model_calls }: History) {
  for (const { run_id, steps, goes_on, max_attempts, asks_at, facts, starts, attempts } of runs) {
    const isOwnAttempt = ({ after }) =>
      !after || (after.type === "turn.requeued" && (!goes_on || after.failure.code === "harness_failed"));
    const tries = starts.filter(isOwnAttempt).length;
    if (tries > max_attempts) yield `${run_id} was tried ${tries} times, with ${max_attempts} allowed`;

    const sights = attempts.flatMap((attempt) => attempt.sights);
    const approvals = facts
      .flatMap((fact) => fact.continuation?.answers ?? [])
      .filter((answer) => answer.confirmed && !answer.user_feedback_schema).length;
    const isTold = model_calls.some((call) => call.run_id === run_id && call.is_told);
    for (let step = 1; step <= steps; step++) {
      const mark = markOf(run_id, step);
      const ran = Math.max(executions.get(mark) ?? 0, sights.filter((sight) => sight.mark === mark).length);
      // What an attempt did before a planned move is all in its save point.
      const mayRun = starts.filter(({ held }, at) => {
        const next = starts[at + 1];
        return held < step && !(isMove(next?.after) && next.held < step);
      }).length;
      if (ran > mayRun) yield `${mark} ran ${ran} times, and only ${mayRun} starts had it still to do`;
      if (step === asks_at && ran > approvals) yield `${mark} ran ${ran} times on ${approvals} approvals`;
      if (goes_on && ran > tries && !isTold) yield `${mark} ran again, and the model was not told why`;
    }
  }
}

function* sameStart({ runs }: View) {
  for (const { run_id, steps, attempts, before, record } of runs) {
    for (const { mark, saw } of attempts.flatMap((attempt) => attempt.sights)) {
      const earlierSteps = marksOf(run_id, Number(mark.split(".")[1]) - 1);
      if (saw !== digestOfFile(fileOf([...before, ...earlierSteps])))
        yield `${mark} did not find the turns that had completed, and its own turn's earlier steps`;
    }
    if (record?.status === "COMPLETED" && (attempts.at(-1)?.standing.length ?? 0) !== steps)
      yield `${run_id} completed without its output`;
  }
}

/** A run that has met one of the two stated limits is no breach, and `tollOf` counts it. */
function* outlives(view: View, history: History) {
  for (const { record, limit } of failuresOfMachinery(view, history))
    if (!limit) yield `${record.run_id} failed with ${record.error_type}: ${record.content}`;
}

function* untrusted({ sessions, forged, keys, surroundings }: History) {
  for (const { run, checkpoint } of sessions.flatMap((session) => session.recovery_points))
    if (forged.has(checkpoint)) yield `${run} committed a forged checkpoint`;
  if (keys.some((key) => surroundings.some((text) => text.includes(key)))) yield "a computer could read a key";
}

const plain = (value) => JSON.parse(JSON.stringify(value));
const gist = ({ event, event_index, content }) => `${event_index} ${event} ${content}`;

function difference(what, found, completed) {
  let at = 0;
  while (at < completed.length && found[at] === completed[at]) at++;
  return `place ${at + 1} of ${what} holds ${found[at] || "nothing"}, where the completed turns have ${completed[at] ?? "nothing"}`;
}
