// Bundles the simulation from the source, with a safeguard taken out if asked, and runs it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { build } from "esbuild";
import { root } from "../../../scripts/prepare.mjs";

/** For each safeguard: its file, and the text that is replaced to take it out. */
export const MUTATIONS = {
  "epoch-fence": ["shared/session/state.ts", [["activeLease(turn)?.epoch === epoch", "activeLease(turn) !== null"]]],
  "cancel-check": ["shared/session/decide-ending.ts", [["cancellation(turn) ?? ", ""]]],
  "warm-tag": ["shared/worker/computer-pool.ts", [["warm.tag !== tag", "false"]]],
  sweep: ["services/scheduler/sweep.ts", [["await tables.takeStalled(REDRIVE_BATCH)", "[]"]]],
  "clock-watch": ["services/scheduler/sweep.ts", [["retimeTurns(parts, step)", "Promise.resolve()"]]],
  "attempt-limit": ["shared/session/decide-retry.ts", [["turn.attempts >= terms.max_attempts", "turn.attempts >= 2"]]],
  "going-on": ["shared/session/decide-retry.ts", [["goesOn && INTERRUPTIONS.has(failure.code)", "false"]]],
  "save-point-fence": [
    "shared/session/decide-attempt.ts",
    [["holdsLease(turn, command.epoch) ? save(turn, command) : []", "save(turn, command)"]],
  ],
  "save-point-roots": ["services/committer/save-point.ts", [["rows.addSavePoint(event)", "void 0"]]],
  "save-point-restore": ["services/scheduler/leases.ts", [["turn.saved?.checkpoint ?? ", ""]]],
  "save-before-move": ["shared/worker/harness-turn.ts", [["(await savePoints.saveNow()) && ", ""]]],
  notice: ["shared/worker/turn-input.ts", [["if (!going_on || plan.git) return prompt", "return prompt"]]],
  "spent-approval": [
    "shared/session/decide-attempt.ts",
    [['turn.answered && !hasHeardAnswer(turn) ? [{ type: "turn.resumed", run_id }] : []', "[]"]],
  ],
  "steering-close": [
    "shared/worker/steering.ts",
    [['await this.parts.keeper.report({ phase: "capture", steered: this.delivered });', ""]],
  ],
  "steering-count": ["shared/worker/steering.ts", [["lease.going_on?.save_point?.steered ?? 0", "0"]]],
  "steering-report": ["services/committer/ending.ts", [["stream.tellUndelivered(steering)", "void 0"]]],
  verification: [
    "shared/checkpoint/verify.ts",
    [
      ["await verifyPack(", "void ("],
      ["await verifyTree(", "void ("],
    ],
  ],
};

const LOST_COMPUTERS = { "computer lost": 0.25 };

/** Some safeguards matter only after a rare fault. With one taken out, that fault has this chance in every seed. */
const PRESSURE = {
  "clock-watch": { "clock steps back": 0.01 },
  "going-on": LOST_COMPUTERS,
  "save-point-fence": { "save point outlasts its worker": 0.5 },
  "save-point-restore": LOST_COMPUTERS,
  "save-before-move": { "worker stops": 0.04 },
  notice: LOST_COMPUTERS,
  "spent-approval": LOST_COMPUTERS,
  verification: { "store corrupt": 0.4 },
};

function mutate(name) {
  const [file, edits] = MUTATIONS[name];
  let contents = readFileSync(join(root, file), "utf8");
  for (const [before, after] of edits) {
    if (!contents.includes(before)) throw new Error(`${file} no longer holds "${before}". Mend the mutation ${name}.`);
    contents = contents.replaceAll(before, after);
  }
  return (plugin) =>
    plugin.onLoad({ filter: /\.ts$/ }, ({ path }) => (path === join(root, file) ? { contents, loader: "ts" } : null));
}

function useVirtualModules(plugin) {
  const path = join(root, "test/faults/simulation/node-modules.ts");
  plugin.onResolve({ filter: /^node:(crypto|timers\/promises)$/ }, ({ importer }) =>
    importer === path || importer.endsWith("world.ts") ? null : { path },
  );
}

async function bundle(without) {
  const setups = [useVirtualModules, ...(without ? [mutate(without)] : [])];
  const { outputFiles } = await build({
    absWorkingDir: root,
    entryPoints: ["test/faults/simulation/main.ts"],
    write: false,
    bundle: true,
    platform: "node",
    target: "node20",
    format: "esm",
    logLevel: "warning",
    banner: {
      js: 'import { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);',
    },
    plugins: setups.map((setup, at) => ({ name: `simulation-${at}`, setup })),
  });
  return outputFiles[0].text;
}

async function runProcess(program, order) {
  const child = spawn(process.execPath, ["--max-semi-space-size=64", program, JSON.stringify(order)], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const [output, [code]] = await Promise.all([text(child.stdout), once(child, "exit")]);
  if (code !== 0) throw new Error(`The simulation ended with status ${code}.`);
  return JSON.parse(output);
}

/** Adds counts, and joins lists. */
function sum(a, b) {
  if (Array.isArray(a)) return [...a, ...b];
  if (typeof (a ?? b) === "number") return (a ?? 0) + (b ?? 0);
  return Object.fromEntries(Object.keys({ ...a, ...b }).map((key) => [key, sum(a[key], b[key])]));
}

/** Each of the `jobs` processes takes an even share of the seeds. */
export async function runSimulation({ without, jobs = 1, from = 1, seeds, ...order }) {
  // Inside the package, because the product looks for its own root.
  const folder = mkdtempSync(join(root, "node_modules/.turnkeep-simulation-"));
  const program = join(folder, "simulation.mjs");
  try {
    writeFileSync(program, await bundle(without));
    order.pressure = PRESSURE[without];
    const share = Math.ceil(seeds / jobs);
    const running = [];
    for (let done = 0; done < seeds; done += share)
      running.push(runProcess(program, { ...order, from: from + done, seeds: Math.min(share, seeds - done) }));
    return (await Promise.all(running)).reduce(sum);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
