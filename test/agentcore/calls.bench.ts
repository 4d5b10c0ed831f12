// `npm run bench:agentcore`: calls per turn, and what 30 ms on each call costs, as a ratio within one run.
import { expect, test } from "vitest";
import { startDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { startStandIn } from "./stand-in.js";

const WARM_TURNS = 11;
const LARGE_MIB = Number(process.env.TURNKEEP_BENCH_MIB ?? 2048);
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function withAgentCore(settings, use) {
  const aws = await startStandIn();
  const deployment = await startDeployment({
    provider: "agentcore",
    settings: { agentcore: aws.settings, ...settings },
  });
  const measure = async (work) => {
    const [before, startedAt] = [aws.calls.length, performance.now()];
    const run = await work();
    return { run, calls: aws.calls.slice(before), ms: performance.now() - startedAt };
  };
  try {
    await use({ aws, deployment, measure });
  } finally {
    await deployment.stop();
    await aws.stop();
  }
}

test("calls per turn", () =>
  withAgentCore({}, async ({ aws, deployment, measure }) => {
    const rows = [];
    for (const agent of ["shell", "claude", "codex"]) {
      const session = newId();
      const turn = (latencyMs) => {
        aws.latencyMs = latencyMs;
        return measure(() => deployment.complete(agent, session, `${agent === "shell" ? "" : "$ "}echo x >> log`));
      };
      const cold = await turn(30);
      const [near, far] = [[], []];
      for (let round = 0; round < WARM_TURNS; round++) {
        near.push(await turn(0));
        far.push(await turn(30));
      }
      expect(far.every(({ run }) => run.metadata.sandbox.resumed)).toBe(true);
      const [nearMs, farMs] = [near, far].map((turns) => Math.round(median(turns.map(({ ms }) => ms))));
      rows.push({
        agent,
        "cold calls": cold.calls.length,
        "warm calls": median(far.map(({ calls }) => calls.length)),
        "warm ms": nearMs,
        "with 30 ms": farMs,
        ratio: (farMs / nearMs).toFixed(2),
      });
    }
    console.table(rows);
  }));

test("a large checkpoint", () => {
  const agents = { shell: { harness: "shell", limits: { workspace_mb: LARGE_MIB + 64 } } };
  const queue = { start_timeout_seconds: 1500, capture_timeout_seconds: 1500 };
  return withAgentCore({ agents, queue }, async ({ aws, deployment, measure }) => {
    aws.latencyMs = 30;
    const session = newId();
    // Polled, because fetch waits only five minutes for an answer.
    const shell = (script) =>
      measure(async () => {
        const submitted = await deployment.submit("shell", session, script);
        const status = async () => (await deployment.poll(submitted)).status;
        await expect.poll(status, { timeout: 1_800_000, interval: 1000 }).toMatch(/COMPLETED|ERROR/);
        const run = await deployment.poll(submitted);
        expect(run.status, run.content).toBe("COMPLETED");
        return run;
      });
    const capture = await shell(`head -c ${LARGE_MIB}M /dev/urandom | tee large | cksum`);
    await deployment.dropComputer(session);
    const restore = await shell("cksum < large");
    expect(restore.run.content).toBe(capture.run.content);
    console.table(
      Object.entries({ capture, restore }).map(([phase, { calls, run }]) => ({
        phase,
        MiB: LARGE_MIB,
        calls: calls.length,
        "largest call": Math.max(...calls.map(({ bytes }) => bytes)),
        ms: run.metadata.sandbox.timings_ms[phase],
      })),
    );
  });
});
