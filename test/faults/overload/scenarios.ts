// More than a deployment should be asked for. Each scenario returns its figures, and throws where a user was let down.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { limits, MiB } from "../../../schemas/limits.js";
import { startCluster } from "../cluster/cluster.js";
import { until } from "../cluster/waiting.js";

const SUBMITTERS = 64;
export const FLOOD = "head -c 48 /dev/urandom | base64 | xargs yes | head -c";

export function startOverloadCluster({ queued }) {
  const agents = {
    shell: { harness: "shell", provider: "local" },
    normal: { harness: "shell", provider: "docker" },
    small: { harness: "shell", provider: "docker", limits: { pids: 64, memory_mb: 256 } },
  };
  return startCluster({
    services: ["scheduler", "committer", "checkpointer", "gateway", "sandbox-docker", "sandbox-local"],
    settings: {
      agents,
      company: {},
      stored_agents: { lend: ["shell"] },
      queue: { max_user_queue_depth: queued },
      worker: { max_concurrency: 1 },
    },
  });
}

async function timed(work) {
  const startedAt = performance.now();
  const result = await work();
  return { result, ms: Math.round(performance.now() - startedAt) };
}

/** Another user's turn, which must complete. Returns how long it took. */
export async function bystander({ overHttp }, agent_id = "shell") {
  const turn = { agent_id, session_id: `bystander-${agent_id}`, user_id: "bystander", message: "echo fine" };
  const { result, ms } = await timed(() => overHttp.run(turn).result());
  assert.equal(result.content, "fine\n");
  return ms;
}

/** Takes a bystander's turns for as long as `work` lasts. */
export async function beside(cluster, work, agent_id = "shell") {
  let isOver = false;
  const times = [];
  const working = work().finally(() => {
    isOver = true;
  });
  working.catch(() => {});
  do times.push(await bystander(cluster, agent_id));
  while (!isOver);
  return { ...(await working), bystander_median_ms: times.sort((a, b) => a - b)[times.length >> 1] };
}

export function flood(cluster, { floodMb }) {
  return beside(cluster, async () => {
    const run = await cluster.overNats.run({ agent_id: "shell", message: `${FLOOD} ${floodMb}M; echo kept > file` });
    assert.equal(run.status, "COMPLETED");
    assert.match(run.content.slice(-200), /\[cut: /);
    assert.ok(run.content.length < limits.turnOutputBytes + MiB);
    assert.deepEqual(run.metadata.sandbox.changes.files, [{ path: "file", change: "added" }]);
    return { written_mb: floodMb, streamed_mb: Math.round(run.content.length / MiB) };
  });
}

/** Those that never read follow a run that says far more than a socket holds. */
export function subscribers(cluster, { readers, stalled }) {
  const { url, overNats, settings } = cluster;
  const pathOf = ({ run_id, session_id }) => `/agents/shell/runs/${run_id}/resume?session_id=${session_id}`;
  // Each waits behind a turn that is cancelled once all its subscribers are there, so that they hear it live.
  const behindGate = async (message) => {
    const gate = overNats.run({ agent_id: "shell", message: "sleep 600" });
    await gate.accepted;
    const run = overNats.run({ agent_id: "shell", session_id: gate.session_id, message });
    await run.accepted;
    return { gate, run };
  };
  return beside(cluster, async () => {
    const [loud, chatty] = [
      await behindGate(`${FLOOD} 7M`),
      await behindGate("for i in {1..50}; do echo $i; sleep 0.02; done"),
    ];
    const sockets = Array.from({ length: stalled }, () =>
      connect(settings.gateway.port, "127.0.0.1").on("error", () => {}),
    );
    try {
      for (const socket of sockets) socket.write(`GET ${pathOf(loud.run)} HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n`);
      await Promise.all(sockets.map((socket) => once(socket, "readable")));
      const responses = [];
      while (responses.length < readers) {
        const count = Math.min(50, readers - responses.length);
        responses.push(...(await Promise.all(Array.from({ length: count }, () => fetch(url + pathOf(chatty.run))))));
      }
      await Promise.all([loud.gate.cancel(), chatty.gate.cancel()]);
      const expected = Array.from({ length: 50 }, (_, at) => `${at + 1}\n`).join("");
      const read = async (response) => {
        const events = [...(await response.text()).matchAll(/^data: (.*)$/gm)].map((found) => JSON.parse(found[1]));
        const said = events.filter(({ event }) => event === "RunContent").map(({ content }) => content);
        assert.equal(said.join(""), expected);
        assert.equal(events.at(-1).event, "RunCompleted");
      };
      await Promise.all(responses.map(read));
      assert.equal((await loud.run).content.length, 7 * MiB);
      return { readers, stalled };
    } finally {
      for (const socket of sockets) socket.destroy();
    }
  });
}

export function dockerLimits(cluster) {
  const failure = async (message) => {
    const run = await cluster.overNats.run({
      agent_id: "small",
      session_id: "greedy",
      message: `touch lost; ${message}`,
    });
    assert.equal(run.status, "ERROR", run.content);
    return run;
  };
  const hitBoth = async () => {
    const forks = await failure(
      `perl -e 'for (1..500) { defined($p = fork) or die "fork: $!"; $p or sleep(60), exit }'`,
    );
    assert.match(forks.content, /Resource temporarily unavailable/);
    const memory = await failure(`perl -e 'push @all, "x" x 1e7 for 1..100'`);
    assert.equal(memory.error_type, "out_of_memory", memory.content);
    const next = await cluster.overNats.run({ agent_id: "small", session_id: "greedy", message: "ls" });
    assert.deepEqual([next.status, next.content], ["COMPLETED", ""]);
    return { at_process_limit: forks.error_type, at_memory_limit: memory.error_type };
  };
  return beside(cluster, hitBoth, "normal");
}

/** One user fills the queue with sessions for the bystander's own workers. It is left full, so this comes last. */
export async function longQueue(cluster, { queued }) {
  const { overNats, sql } = cluster;
  const submit = () => overNats.run({ agent_id: "shell", user_id: "flooder", message: "sleep 2" }).accepted;
  const refusalOf = (accepted) => accepted.then(() => undefined).catch((error) => error);
  let accepted = 0;
  const fill = async () => {
    for (;;) {
      const refusal = await refusalOf(submit());
      if (refusal) return assert.equal(refusal.code, "queue_full", refusal.message);
      assert.ok(++accepted < 2 * queued + 1000, "The queue never fills.");
    }
  };
  const filling = await timed(() => Promise.all(Array.from({ length: SUBMITTERS }, fill)));
  const [{ waiting }] = await sql("select count(*)::integer as waiting from turns where status = 'queued'");
  assert.ok(accepted >= queued && waiting <= queued + SUBMITTERS, `${accepted} were accepted, and ${waiting} wait.`);

  const refusal = await until(async () => {
    const { result, ms } = await timed(() => refusalOf(submit()));
    return result && { message: result.message, ms };
  });
  assert.match(refusal.message, /queue is full.*max_user_queue_depth/);
  const bystander_ms = await bystander(cluster);
  const [{ left }] = await sql("select count(*)::integer as left from turns where user_id = 'flooder'");
  assert.ok(left > queued / 2, "The bystander waited for the queue to drain.");
  return { accepted, waiting, fill_ms: filling.ms, refusal_ms: refusal.ms, bystander_ms };
}
