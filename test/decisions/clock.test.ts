import { expect, test } from "vitest";
import { admit, answer, GOES_ON, given, pause, policy, resume, run_id, running } from "./given.js";

const BACK = -600_000;
const retime = { type: "retime", run_id, step_ms: -BACK, recent_ms: 250 };

test("a waiting turn is ready at once, and keeps what was left of its wait", () => {
  expect(given(admit(), 100, BACK).when(retime)).toMatchObject([
    { type: "turn.retimed", back_ms: -BACK },
    { type: "turn.readied", ready_at: 100 + BACK },
  ]);
  expect(given(admit(), 100, BACK, retime).turn.deadline_at).toBe(BACK + policy.wait_ms);
});

test("a deadline that is older than the step is moved too, and only once", () => {
  const history = [admit({ policy: { ...policy, wait_ms: 2_000_000 } }), 1_000_000, BACK];
  expect(given(history).when(retime)).toMatchObject([{ type: "turn.retimed", back_ms: -BACK }]);
  expect(given(history, retime, 100).when(retime)).toEqual([]);
});

test("a deadline that was set by the new clock stays", () => {
  expect(given(running(GOES_ON), pause(1), answer, BACK, resume(1), 100).when(retime)).toEqual([]);
});

test("a deadline that was set between two steps is moved by the second alone", () => {
  const both = { ...retime, step_ms: policy.wait_ms + 5000 + 2000 };
  const { turn } = given(-policy.wait_ms - 5000, admit(), -2000, both);
  expect(turn.deadline_at).toBe(policy.wait_ms - both.step_ms);
});
