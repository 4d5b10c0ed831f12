// The checker's part on what people say to a running turn: steering messages, and answers to questions.
import { isDeepStrictEqual } from "node:util";
import type { History } from "./history.js";
import { ofRun, runsIn, type View } from "./view.js";

/** What was accepted is in the record, and has reached the model or is reported as undelivered. */
export function* heard(view: View, { model_calls }: History) {
  for (const run of view.runs.filter(({ record }) => record)) {
    const calls = model_calls.filter((call) => call.run_id === run.run_id);
    yield* steered(run, calls, view);
    yield* answered(run, calls);
  }
}

function* steered({ run_id, steers = [], record, stored }, calls, { restored, marks }: View) {
  if (steers.length === 0 && !record.steering) return;
  const accepted = steers.filter(({ number }) => number).sort((a, b) => a.number - b.number);
  const messages = accepted.map(({ message }) => message);
  const recorded = record.steering ?? [];
  const numbered = (all) => all.map(({ number, message }) => `${number} ${message}`).join();
  if (numbered(recorded) !== numbered(accepted))
    yield `${run_id} accepted the messages [${numbered(accepted)}], and its record has [${numbered(recorded)}]`;
  for (const { message, refused } of steers.filter(({ number }) => !number)) {
    if (refused !== "turn_ended") yield `${message} was refused with ${refused}`;
    if (calls.some((call) => call.steering.includes(message))) yield `${message} was refused, and reached the model`;
  }

  const reported = stored.flatMap(({ name, details }) => (name === "steering_undelivered" ? details.numbers : []));
  for (const { number, message, delivered } of recorded)
    if (delivered === reported.includes(number))
      yield `${message} is said to be ${delivered ? "both delivered and" : "neither delivered nor"} undelivered`;
  if (record.status !== "COMPLETED") return;
  const holdsAll = (steering) => isDeepStrictEqual([...new Set(ofRun(run_id, steering))], messages);
  if (reported.length > 0) yield `${run_id} completed with a message undelivered`;
  if (!calls.some((call) => holdsAll(call.steering))) yield `${run_id} completed before its model had ${messages}`;
  if (restored.steering && runsIn(marks).includes(run_id) && !holdsAll(restored.steering))
    yield `${run_id}: the conversation that was kept does not hold ${messages}`;
}

function* answered({ run_id, questions_at, choices = [], record }, calls) {
  const received = new Set(calls.flatMap((call) => ofRun(run_id, call.choices)));
  for (const choice of received) if (!choices.includes(choice)) yield `the model got ${choice}, which nobody chose`;
  if (questions_at && record.status === "COMPLETED" && received.size === 0)
    yield `${run_id} completed without the answer to its question`;
}

export function* heardOnce({ runs, restored }: View, { model_calls }: History) {
  const ids = new Set(runs.map(({ run_id }) => run_id));
  const conversations = [restored, ...model_calls.filter(({ run_id }) => ids.has(run_id))];
  const twice = conversations.flatMap(({ steering = [] }) => steering.filter((one, at) => steering.indexOf(one) < at));
  for (const message of new Set(twice)) yield `${message} stands twice in one conversation`;
}
