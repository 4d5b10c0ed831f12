// Races that are too narrow to aim at with real services.
import { expect, test } from "vitest";
import { LockedSession } from "../../shared/session/ledger.js";
import { emptySession } from "../../shared/session/state.js";

const run_id = "r";
const policy = { wait_ms: 9, start_ms: 9, capture_ms: 9, commit_ms: 9, approval_ms: 9, retry_delay_ms: 0 };
const step = (index) => ({ index, name: `step_${index}`, loops: [], confirm: false });

/** A session whose turn has failed its script, and waits for the committer. */
function afterFailedScript(route) {
  const locked = new LockedSession(emptySession("s"), 0, false);
  const component = { type: route ? "workflow" : "agent", id: "a", name: "a" };
  const turn = {
    run_id,
    component,
    cause: "turn",
    provider: "p",
    encoding: "json",
    fair_rank: 0,
    policy,
    adopt: null,
    step: null,
  };
  const terms = { run_ms: 9, max_attempts: 1, commit: true, version: null, route };
  const report = { failure: { code: "command_failed", message: "" }, capture: null, kept_warm: false, timings_ms: {} };
  locked.apply({ type: "admit", user_id: null, details: {}, turn });
  locked.apply({
    type: "grant",
    run_id,
    worker_id: "w",
    worker_provider: "p",
    provider: "p",
    terms,
    resolved_at_epoch: 0,
  });
  locked.apply({ type: "start", run_id, epoch: 1, generation: 1, resumed: false });
  locked.apply({ type: "progress", run_id, epoch: 1, progress: { phase: "finish", report } });
  return locked;
}

const settle = (locked) => locked.apply({ type: "settle", run_id, intact: true })[0];
const cancelled = (locked) => locked.apply({ type: "cancel", run_id, reason: "enough" }) && locked;

test("a cancel stops a workflow that was about to loop back", () => {
  const route = { step: step(1), passed: null, failed: step(0) };
  expect(settle(afterFailedScript(route))).toMatchObject({ type: "step.ended", next: { index: 0 } });
  expect(settle(cancelled(afterFailedScript(route)))).toMatchObject({ type: "run.ended", status: "CANCELLED" });
});

test("a run that has already failed keeps its own reason when it is cancelled", () => {
  expect(settle(cancelled(afterFailedScript(null)))).toMatchObject({
    status: "ERROR",
    failure: { code: "command_failed" },
  });
});
