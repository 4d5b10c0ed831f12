import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { decode, encode } from "@msgpack/msgpack";
import { connect } from "nats";
import { answerFromScript } from "../../../dist/shared/scripted-model/scripted-model.js";
import { cpuMsByProgram, machineCpuMs, processCpuMs } from "../cpu.mjs";
import { interleave, median, rounded, timed } from "../report.mjs";
import { CORE, completed } from "../stack.mjs";

const SESSIONS = 32;
const ROOM = { worker: { max_concurrency: SESSIONS, max_warm_computers: SESSIONS, pause_after_seconds: 30 } };
const TURNS_PER_ROUND = 20;
/** The first 3,200 turns only let V8 compile the path. */
const RATE_ROUNDS = { rounds: 5, warmUp: 5 };
const LATENCY_ROUNDS = { rounds: 100, warmUp: 20, settleMs: 10 };
/** agno 3.0's durable queue, with no sandbox and no checkpoint, as measured elsewhere on a machine of this size. */
const AGNO = { latencyMs: (53 + 64) / 2, runsPerSecond: (11 + 18) / 2 };

/** The thinnest client there can be, so that the same one serves Turnkeep and the floor. */
export async function openDriver(bench, namespace) {
  const nats = await connect({ servers: bench.nats.url, token: bench.nats.token, noAsyncTraces: true });
  bench.after(() => nats.close());
  const waiting = new Map();
  const hear = (id, what) => waiting.get(id)?.(what);
  nats.subscribe("floor.run.*", { callback: (_, message) => hear(message.subject.split(".")[2], message.string()) });
  nats.subscribe(`turnkeep.${namespace}.run.>`, {
    callback: (_, message) => {
      const { run_id, event, content } = decode(message.data);
      hear(
        run_id,
        {
          RunStarted: "started",
          RunCompleted: "completed",
          RunError: new Error(content),
          RunRefused: new Error("refused"),
        }[event],
      );
    },
  });
  /** Resolves, once the turn has completed, with the milliseconds until it started. */
  const follow = (publish) =>
    new Promise((resolve, reject) => {
      const [id, sentAt] = [randomUUID(), performance.now()];
      let startedMs;
      waiting.set(id, (what) => {
        if (what instanceof Error) reject(what);
        if (what === "started") startedMs = performance.now() - sentAt;
        if (what === "completed") waiting.delete(id) && resolve(startedMs);
      });
      publish(id);
    });
  const request = (run_id, session_id) =>
    encode({ type: "turn.requested", v: 1, run_id, session_id, agent_id: "shell", message: "true" });
  return {
    turn: (session) => follow((id) => nats.publish(`turnkeep.${namespace}.turn.${session}`, request(id, session))),
    floorTurn: (kind) => () => follow((id) => nats.publish(`floor.${kind}.0`, id)),
    thinTurn: (prompt) => follow((id) => nats.publish("thin.request", encode({ id, prompt }))),
  };
}

/** Turns a second, while each session takes `each` turns, one after another. */
async function rate(turn, sessions, each) {
  const take = async (session) => {
    for (let taken = 0; taken < each; taken++) await turn(`s${session}`);
  };
  return (
    (sessions * each * 1000) /
    (await timed(() => Promise.all(Array.from({ length: sessions }, (_, session) => take(session)))))
  );
}

function startFloor(bench) {
  return bench.spawnWith("floor.mjs", {
    postgres: bench.postgres.url,
    nats: { url: bench.nats.url, token: bench.nats.token },
    folder: join(bench.folder, "floor"),
  });
}

export async function floor(bench, report) {
  const { settings, pid } = await bench.deploy({ provider: "idle", ...ROOM });
  const bare = await startFloor(bench);
  const { turn, floorTurn } = await openDriver(bench, settings.namespace);
  const turns = { ours: turn, least: floorTurn("least"), whole: floorTurn("whole") };
  const sides = (measure) => Object.fromEntries(Object.keys(turns).map((side) => [side, measure(side)]));

  const underLoad = (side) => async () => {
    const own = side === "ours" ? pid : bare.pid;
    const [machineBefore, ownBefore] = [machineCpuMs(), processCpuMs(own)];
    const perSecond = await rate(turns[side], SESSIONS, TURNS_PER_ROUND);
    const each = (ms) => ms / (SESSIONS * TURNS_PER_ROUND);
    return { perSecond, all: each(machineCpuMs() - machineBefore), own: each(processCpuMs(own) - ownBefore) };
  };
  const loads = await interleave(RATE_ROUNDS, sides(underLoad));
  const latencies = await interleave(
    LATENCY_ROUNDS,
    sides((side) => () => turns[side]("s0")),
  );

  const names = { ours: "Turnkeep", least: "the floor", whole: "the floor with session events and a pack" };
  const { ours, least, whole } = sides((side) => {
    const [perSecond, all, own] = ["perSecond", "all", "own"].map((key) =>
      median(loads[side].map((load) => load[key])),
    );
    const latency = report.times(`${names[side]}, submit to RunStarted`, latencies[side]);
    report.figure("  under load", perSecond, "turns/s");
    report.figure("  CPU for a turn", all, `ms, of which ${rounded(own)} in Node`);
    return { latency, perSecond };
  });
  report.compare("submit to RunStarted ÷ floor", ours.latency / least.latency, { atMost: 2 });
  report.compare("turns a second ÷ floor", ours.perSecond / least.perSecond, { atLeast: 0.5 });
  report.compare("submit to RunStarted ÷ floor with events", ours.latency / whole.latency);
  report.compare("turns a second ÷ floor with events and a pack", ours.perSecond / whole.perSecond);
}

export async function shell(bench, report) {
  const { settings, pid } = await bench.deploy(ROOM);
  const { turn } = await openDriver(bench, settings.namespace);
  const readCpu = () => {
    const { node, launcher, postgres, "nats-server": nats } = cpuMsByProgram();
    const services = processCpuMs(pid);
    const runtimes = node - services - processCpuMs(process.pid);
    return { "the machine": machineCpuMs(), services, runtimes, scripts: launcher, postgres, nats };
  };
  const cpuAfter = [];
  const rates = await interleave(RATE_ROUNDS, {
    ours: () => rate(turn, SESSIONS, TURNS_PER_ROUND).finally(() => cpuAfter.push(readCpu())),
  });
  const [before, after] = [cpuAfter[RATE_ROUNDS.warmUp - 1], cpuAfter.at(-1)];
  const turns = RATE_ROUNDS.rounds * SESSIONS * TURNS_PER_ROUND;
  for (const part of Object.keys(after))
    report.figure(`CPU for a turn, ${part}`, (after[part] - before[part]) / turns, "ms");
  const latencies = await interleave(LATENCY_ROUNDS, { ours: () => turn("s0") });
  report.compare(
    "shell: submit to RunStarted ÷ agno's fixed figure",
    report.times("submit to RunStarted", latencies.ours) / AGNO.latencyMs,
    { atMost: 0.25 },
  );
  report.compare(
    "shell: turns a second ÷ agno's fixed figure",
    report.figure("Turnkeep", median(rates.ours), "turns/s") / AGNO.runsPerSecond,
    { atLeast: 5 },
  );
}

export async function workers(bench, report) {
  const [MODEL_MS, SLOTS] = [2000, 2];
  const model = createServer(async (request, response) => {
    const { status, headers, body } = answerFromScript({ path: request.url, body: await buffer(request) });
    await sleep(MODEL_MS);
    response.writeHead(status, headers).end(Buffer.concat(body));
  });
  await once(model.listen(0, "127.0.0.1"), "listening");
  bench.after(() => model.close());
  const models = { anthropic: { base_url: `http://127.0.0.1:${model.address().port}`, api_key: "made-up" } };
  const { client, start } = await bench.deploy({ models, worker: { max_concurrency: SLOTS } }, CORE);

  let [running, alone] = [0];
  for (const count of [1, 2, 4]) {
    for (; running < count; running++) await start(["sandbox-docker"]);
    const turn = (session) =>
      completed(client.run({ agent_id: "claude", session_id: `${count}-${session}`, message: "hello" }));
    // New workers start their spares and compile their path on the cores that all of them share.
    await rate(turn, count * SLOTS, 4);
    const measured = report.figure(`${count} × ${SLOTS} slots`, await rate(turn, count * SLOTS, 10), "turns/s");
    alone ??= measured;
    if (count > 1) report.compare(`${count} workers ÷ linear`, measured / (alone * count), { atLeast: 0.9 });
  }
}
