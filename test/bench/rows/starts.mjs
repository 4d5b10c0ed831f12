// The wait before a turn that has no warm computer.
import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { release } from "../../../dist/shared/checkpoint/bytes.js";
import { decodeBlock, decodePackIndex, INDEX_MAGIC } from "../../../dist/shared/checkpoint/pack.js";
import { startBare } from "../bare.mjs";
import { machineCpuMs } from "../cpu.mjs";
import { interleave, median, timed } from "../report.mjs";
import { completed } from "../stack.mjs";
import { archiveOf, change, importInto, serveArchive } from "../workspaces.mjs";
import { toolTurn } from "./turns.mjs";

const ROUNDS = { rounds: 7, warmUp: 1 };
/** Until the worker has a spare again. Starting it slows neither side. */
export const REFILL_MS = { empty: 2000, onBase: 3500 };

/** Sets a turn that starts cold beside a new container that unpacks the same files and takes a first turn. */
async function besideBare(report, { label, archive, atMost, refillMs, turn, afterwards, results }) {
  const cpu = { ours: [], bare: [] };
  const steps = { start: [], "tar x": [], "first turn": [] };
  const counted = async (side, work) => {
    const before = machineCpuMs();
    const ms = await work();
    cpu[side].push(machineCpuMs() - before);
    return ms;
  };
  const samples = await interleave(ROUNDS, {
    ours: async (round) => {
      const ms = await counted("ours", () => turn(round));
      await afterwards(round);
      await sleep(refillMs);
      return ms;
    },
    bare: async (round) => {
      let bare;
      const start = async () => {
        bare = await startBare(archive.exchange);
        await bare.ask("walk");
      };
      const oneAfterAnother = async () => {
        steps.start.push(await timed(start));
        steps["tar x"].push(await timed(() => bare.ask("unpack", archive.name)));
        steps["first turn"].push(await timed(() => bare.ask("keptAlive", `$ ${change(round)}`)));
      };
      const ms = await counted("bare", () => timed(oneAfterAnother));
      await bare.stop();
      return ms;
    },
  });
  const ours = report.times(label, samples.ours);
  report.phases(results.slice(ROUNDS.warmUp));
  const ratio = ours / report.times("start, tar x, first turn", samples.bare);
  for (const [step, times] of Object.entries(steps)) report.times(`  of which ${step}`, times.slice(ROUNDS.warmUp));
  report.compare(`${label} ÷ start, tar x, first turn`, ratio, { atMost });
  report.figure("CPU, Turnkeep", median(cpu.ours), "ms");
  report.figure("CPU, one after another", median(cpu.bare), "ms");
}

async function coldTurn(bench, report, size, { label = `cold turn, ${size}`, atMost, worker = {} }) {
  const { client, dropComputer, settings } = await bench.deploy({ worker });
  const archive = archiveOf(bench, size);
  const results = [];
  await importInto(client, size, archive);
  await dropComputer(size);
  const turn = toolTurn(client, size, results, false);
  const afterwards = () => dropComputer(size);
  await besideBare(report, { label, archive, atMost, refillMs: REFILL_MS.empty, turn, afterwards, results });
  return settings;
}

/** What any restore must spend on the store's bytes, before it moves or writes one. */
async function decodingCpuMs(folder) {
  const before = process.cpuUsage();
  for (const key of readdirSync(folder, { recursive: true }).filter((path) => path.includes("/"))) {
    const pack = readFileSync(join(folder, key));
    const index = pack.subarray(pack.lastIndexOf(INDEX_MAGIC));
    const { blocks } = decodePackIndex({ id: basename(key), size: pack.length, index_bytes: index.length }, index);
    for (const block of blocks) {
      const content = await decodeBlock(block, pack.subarray(block.offset, block.offset + block.length));
      if (block.isCompressed) release(content);
    }
  }
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

export const cold = (bench, report) => coldTurn(bench, report, "small", { atMost: 0.6 });

/** A worker keeps no checkpoint outside its computers, so each round meets the files anew. */
export async function unseen(bench, report) {
  const { store } = await coldTurn(bench, report, "large", { atMost: 1.4 });
  report.figure("CPU to decompress and hash its packs", await decodingCpuMs(join(store.path, "packs")), "ms");
}

export const spareless = (bench, report) =>
  coldTurn(bench, report, "small", { label: "cold turn, small, no spare", worker: { max_spare_computers: 0 } });

export async function base(bench, report) {
  const archive = archiveOf(bench, "large");
  const { upstreams, script } = await serveArchive(bench, archive);
  const agents = { claude: { harness: "claude", upstreams: Object.keys(upstreams), setup: script } };
  const { client, dropComputer } = await bench.deploy({ upstreams, agents });
  const results = [];
  const turn = (round) => toolTurn(client, `base-${round}`, results, false)(round);
  const afterwards = (round) => dropComputer(`base-${round}`);
  const label = "first turn on a large base";
  await besideBare(report, { label, archive, atMost: 0.6, refillMs: REFILL_MS.onBase, turn, afterwards, results });
  const message = "find . -type f | wc -l";
  const { content } = await completed(client.session("base-0", { agent_id: "claude" }).exec(message));
  report.figure("in the base", Number(content), "files");
}

async function readiedTurn(report, { client, dropComputer }, archive, agent_id) {
  const session = `readied-${agent_id}`;
  const results = { readied: [], warm: [] };
  await importInto(client, session, archive);
  const turns = ["readied", "warm"].map((side) => toolTurn(client, session, results[side], true, agent_id));
  const samples = await interleave(
    { ...ROUNDS, settleMs: 150 },
    {
      readied: async (round) => {
        await dropComputer(session);
        await client.session(session, { agent_id }).readyComputer();
        // A person is typing.
        await sleep(REFILL_MS.empty + 500);
        return turns[0](round);
      },
      warm: turns[1],
    },
  );
  const ratio = report.times("after POST /computer", samples.readied) / report.times("the next, warm", samples.warm);
  report.phases(results.readied.slice(ROUNDS.warmUp));
  report.compare(`${agent_id} turn on a readied computer ÷ warm turn`, ratio, { atMost: 3 });
}

export async function readied(bench, report) {
  const deployment = await bench.deploy();
  for (const agent of ["claude", "codex"]) await readiedTurn(report, deployment, archiveOf(bench, "small"), agent);
}
