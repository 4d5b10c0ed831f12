// What save points cost a turn, and how long a turn stands still when it loses its worker.
import { docker, startBare } from "../bare.mjs";
import { interleave, timed } from "../report.mjs";
import { CORE, completed, residentMiB } from "../stack.mjs";
import { archiveOf, change, importInto } from "../workspaces.mjs";

const PACED_STEPS = 20;
const MOVES = 3;
const [EARLY_STEP, LONG_STEPS] = [100, 1000];

const script = (steps, from = 0) =>
  Array.from({ length: steps }, (_, step) => `@wait 2\n@say Now step ${step}.\n$ ${change(from + step)}`).join("\n");

export async function paced(bench, report) {
  const { client } = await bench.deploy();
  for (const size of ["small", "large"]) {
    const archive = archiveOf(bench, size);
    const turn = (message) => completed(client.run({ agent_id: "claude", session_id: `paced-${size}`, message }));
    await importInto(client, `paced-${size}`, archive);
    await turn("$ true");
    const bare = await startBare(archive.exchange);
    bench.after(bare.stop);
    await bare.ask("unpack", archive.name);
    await bare.ask("keptAlive", "$ true");
    const results = [];
    const samples = await interleave(
      { rounds: 1 },
      {
        ours: () => timed(async () => results.push(await turn(script(PACED_STEPS)))),
        bare: () => timed(() => bare.ask("keptAlive", script(PACED_STEPS))),
      },
    );
    const ratio = report.times(`with save points, ${size}`, samples.ours) / report.times("bare harness", samples.bare);
    report.compare(`paced turn, ${size} ÷ bare harness`, ratio, { atMost: 1.03 });
    const { save_points, stored_bytes } = results[0].metadata.sandbox;
    report.figure("taken", save_points, "save points");
    report.figure("stored for each", stored_bytes / save_points / 1000, "KB");
  }
}

/** How long a turn stands still: from the signal, or the end of the step that a drain waits for, to the model's next word. */
export async function moved(bench, report) {
  const { client, start, settings, dropComputer } = await bench.deploy({}, CORE);
  const startWorker = () => start(["sandbox-docker"], 60);
  const turn = (message) => client.run({ agent_id: "claude", session_id: "moved", message });
  let holder = await startWorker();
  await importInto(client, "moved", archiveOf(bench, "small"));

  const standstill = (signal) => async () => {
    const run = turn("$ sleep 2\n$ sleep 6\n$ sleep 2 # signal\n@say Going on.\n$ true");
    let [from, until, hasMoved, spare] = [0, 0, false, undefined];
    for await (const { event, name, tool } of run) {
      if (event === "RunStarted") spare = await startWorker();
      if (event === "ToolCallStarted" && !from && tool.tool_args.command.includes("signal")) {
        process.kill(holder.pid, signal);
        from = performance.now();
      }
      if (event === "ToolCallCompleted" && from && !hasMoved) from = performance.now();
      if (hasMoved && !until && ["RunContent", "ToolCallStarted"].includes(event)) until = performance.now();
      hasMoved ||= name === "turn_continued";
    }
    await completed(run);
    if (!until) throw new Error("The turn did not move.");
    holder = spare;
    return until - from;
  };
  const samples = await interleave(
    { rounds: MOVES },
    {
      drain: standstill("SIGTERM"),
      crash: standstill("SIGKILL"),
      cold: () => dropComputer("moved").then(() => timed(() => completed(turn("$ true")))),
    },
  );
  const cold = report.times("a cold turn", samples.cold);
  report.compare("standstill after a drain ÷ a cold turn", report.times("after a drain", samples.drain) / cold);
  const lease = settings.queue.lease_seconds * 1000;
  report.compare("standstill after a crash ÷ the lease", report.times("after a crash", samples.crash) / lease);
}

/** One turn with a save point at each of 1,000 steps. It takes about 40 minutes, so it runs only if it is named. */
export async function long(bench, report) {
  const agents = { claude: { harness: "claude", timeout_seconds: 7200 }, shell: { harness: "shell" } };
  const { client, start, dropComputer, pid } = await bench.deploy({ agents }, CORE);
  const worker = await start(["sandbox-docker"]);
  await importInto(client, "long", archiveOf(bench, "small"));
  const runtimePid = async () => {
    const [{ Id }] = await docker.listContainers({ filters: { label: ["turnkeep.session=long"] } });
    const { Processes } = await docker.getContainer(Id).top({ ps_args: "-o pid,args" });
    return Processes.findLast(([, command]) => /node .*runtime/.test(command))[0];
  };

  const run = client.run({ agent_id: "claude", session_id: "long", message: script(LONG_STEPS) });
  const memory = [];
  let step = 0;
  for await (const { event } of run) {
    if (event === "ToolCallCompleted" && [EARLY_STEP, LONG_STEPS].includes(++step))
      memory.push({
        worker: residentMiB(worker.pid),
        runtime: residentMiB(await runtimePid()),
        others: residentMiB(pid),
      });
  }
  const { save_points } = (await completed(run)).metadata.sandbox;
  report.figure("taken", save_points, "save points");
  for (const part of Object.keys(memory[0])) {
    const [early, late] = memory.map((each) => report.figure(`memory of ${part}`, each[part], "MiB"));
    report.compare(`memory of ${part}, step ${LONG_STEPS} ÷ step ${EARLY_STEP}`, late / early);
  }

  const restoreOf = async (save_point) => {
    const { session_id } = await client.session("long").fork({ run_id: run.run_id, save_point });
    return async () => {
      const { metadata } = await completed(client.run({ agent_id: "shell", session_id, message: "exit 0" }));
      await dropComputer(session_id);
      return metadata.sandbox.timings_ms.restore;
    };
  };
  const sides = { early: await restoreOf(EARLY_STEP), late: await restoreOf(save_points) };
  const { early, late } = await interleave({ rounds: 5 }, sides);
  const ratio = report.times("restore of the last save point", late) / report.times("of an early one", early);
  report.compare(`restore, last save point ÷ save point ${EARLY_STEP}`, ratio);
}
