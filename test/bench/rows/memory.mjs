import { setTimeout as sleep } from "node:timers/promises";
import { docker } from "../bare.mjs";
import { completed, residentMiB } from "../stack.mjs";
import { archiveOf, serveArchive } from "../workspaces.mjs";

const NO_SPARES = { worker: { max_spare_computers: 0 } };

/** Its own pages and its files. The programs' pages are shared by all computers. */
async function unsharedMiB({ Id }) {
  const { stats } = (await docker.getContainer(Id).stats({ stream: false, "one-shot": true })).memory_stats;
  return ((stats.anon ?? stats.total_rss) + (stats.shmem ?? 0)) / 2 ** 20;
}

const withLabel = (label) => docker.listContainers({ filters: { label: [label] } });

export async function memory(bench, report) {
  const { client, start, pid } = await bench.deploy(NO_SPARES, ["scheduler"]);
  const pids = { scheduler: pid };
  for (const name of ["committer", "checkpointer", "gateway", "notifier", "sandbox-docker"])
    pids[name] = (await start([name])).pid;
  await sleep(3000);
  for (const [name, own] of Object.entries(pids)) report.figure(`idle ${name}, resident`, residentMiB(own), "MiB");

  for (const agent_id of ["shell", "claude", "codex"]) {
    const session_id = `memory-${agent_id}`;
    for (let turn = 0; turn < 3; turn++)
      await completed(client.run({ agent_id, session_id, message: agent_id === "shell" ? "true" : "$ true" }));
    const [container] = await withLabel(`turnkeep.session=${session_id}`);
    report.figure(`warm ${agent_id} computer, unshared`, await unsharedMiB(container), "MiB");
  }
  await spareMemory(bench, report);
}

async function spareMemory(bench, report) {
  const { upstreams, script } = await serveArchive(bench, archiveOf(bench, "large"));
  const agents = { claude: { harness: "claude", upstreams: Object.keys(upstreams), setup: script } };
  const { client, settings, dropComputer } = await bench.deploy({
    upstreams,
    agents,
    worker: { max_warm_computers: 1 },
  });
  for (let turn = 0; turn < 2; turn++)
    await completed(client.run({ agent_id: "claude", session_id: "spares", message: "$ true" }));
  await dropComputer("spares");
  await sleep(5000);
  const spares = await withLabel(`turnkeep.namespace=${settings.namespace}`);
  const [empty, onBase] = (await Promise.all(spares.map(unsharedMiB))).sort((a, b) => a - b);
  if (spares.length !== 2) throw new Error(`There are ${spares.length} computers, and should be two spares.`);
  report.figure("an empty spare, unshared", empty, "MiB");
  report.figure("a spare that holds the large base, unshared", onBase, "MiB");
}
