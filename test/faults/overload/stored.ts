// Large stored values, and clients that ask for them and stop reading.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { MiB } from "../../../schemas/limits.js";
import { until } from "../cluster/waiting.js";
import { beside, FLOOD } from "./scenarios.js";

const MAX_ROUNDS = 21;

/** A workflow that loops until it has taken at least so many steps, each of which prints so much. */
function loudSteps({ loudSteps: total, stepMb }) {
  const width = Math.max(2, Math.ceil(total / MAX_ROUNDS));
  const rounds = Math.max(2, Math.ceil(total / width));
  const step = (name, message) => ({ name, agent: "shell", message });
  const loud = `${FLOOD} ${stepMb}M`;
  const steps = [
    // A failed step is rolled back, so the rounds are counted by one that passes.
    step("first", `${loud}; echo >> rounds`),
    ...Array.from({ length: width - 2 }, (_, at) => step(`step${at}`, loud)),
    {
      ...step("last", `${loud}; test $(wc -l < rounds) = ${rounds}`),
      on_failure: { goto: "first", max_loops: rounds - 1 },
    },
  ];
  return { steps, taken: width * rounds };
}

/** Sends a form as it is, and anything else as JSON. */
async function post({ url }, path, fields) {
  const isForm = fields instanceof URLSearchParams;
  const body = isForm ? fields : new Blob([JSON.stringify(fields)], { type: "application/json" });
  const response = await fetch(url + path, { method: "POST", body });
  const answer = await response.json();
  assert.ok(response.ok, JSON.stringify(answer));
  return answer;
}

export function loudWorkflow(cluster, sizes) {
  const { url, sql } = cluster;
  const { steps, taken } = loudSteps(sizes);
  return beside(cluster, async () => {
    const component = { name: "loud", component_type: "workflow", config: { steps }, stage: "published" };
    await post(cluster, "/components", component);
    const form = new URLSearchParams({ message: "go", stream: "false", background: "true" });
    const { run_id, session_id } = await post(cluster, "/workflows/loud/runs", form);
    let run = null;
    do {
      await sleep(1000);
      run = await (await fetch(`${url}/workflows/loud/runs/${run_id}?session_id=${session_id}`)).json();
    } while (["PENDING", "RUNNING"].includes(run.status));
    assert.equal(run.status, "COMPLETED", run.content?.slice(0, 500));
    assert.equal(run.step_results.length, steps.length);
    const [{ bytes }] = await sql("select sum(size) as bytes from run_events where run_id = $1", [run_id]);
    return { loud_steps: taken, stored_mb: Math.round(bytes / MiB) };
  });
}

/** Each has half a megabyte of evidence. */
async function proposeTasks(cluster, count) {
  const product_id = (await post(cluster, "/company/products", { name: "Large" })).id;
  const evidence = Array(16).fill({ log: "x".repeat(32_000) });
  for (let at = 0; at < count; at++)
    await post(cluster, "/company/tasks", { product_id, title: `Task ${at}`, evidence });
}

/** So many clients ask for each of the large answers, and read nothing. */
export function stalledReaders(cluster, { stalledEach, stepMb }) {
  const { url, overNats, settings } = cluster;
  return beside(cluster, async () => {
    const turn = { agent_id: "shell", session_id: "large" };
    await overNats.run({ ...turn, message: `head -c ${4 * stepMb}M /dev/urandom > large` });
    let run = null;
    for (let count = 0; count < 3; count++) run = await overNats.run({ ...turn, message: `${FLOOD} ${stepMb}M` });
    await proposeTasks(cluster, 12 * stepMb);
    const paths = [
      "/sessions/large/runs",
      `/agents/shell/runs/${run.run_id}?session_id=large`,
      "/sessions/large/archive",
      `/sessions/large/runs/${run.run_id}/events`,
      `/events?session_id=large&run_id=${run.run_id}`,
      "/company/tasks?limit=100",
    ];
    const sockets = paths.flatMap((path) =>
      Array.from({ length: stalledEach }, () => {
        const socket = connect(settings.gateway.port, "127.0.0.1").on("error", () => {});
        socket.write(`GET ${path} HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n`);
        return socket;
      }),
    );
    try {
      // Each has been served, or been told that there is no room.
      await Promise.all(sockets.map((socket) => once(socket, "readable").catch(() => {})));
      const polled = await until(async () => {
        const response = await fetch(url + paths[1]);
        return response.ok && response.json();
      });
      assert.equal(polled.content, run.content);
      return { stalled: sockets.length };
    } finally {
      for (const socket of sockets) socket.destroy();
    }
  });
}
