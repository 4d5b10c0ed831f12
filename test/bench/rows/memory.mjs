import { setTimeout as sleep } from "node:timers/promises";
import { docker } from "../bare.mjs";
import { completed, residentMiB } from "../stack.mjs";

export async function memory(bench, report) {
  const { client, start, pid } = await bench.deploy({}, ["scheduler"]);
  const pids = { scheduler: pid };
  for (const name of ["committer", "checkpointer", "gateway", "notifier", "sandbox-docker"])
    pids[name] = (await start([name])).pid;
  await sleep(3000);
  for (const [name, own] of Object.entries(pids)) report.figure(`idle ${name}, resident`, residentMiB(own), "MiB");

  for (const agent_id of ["shell", "claude", "codex"]) {
    const session_id = `memory-${agent_id}`;
    for (let turn = 0; turn < 3; turn++)
      await completed(client.run({ agent_id, session_id, message: agent_id === "shell" ? "true" : "$ true" }));
    const [{ Id }] = await docker.listContainers({ filters: { label: [`turnkeep.session=${session_id}`] } });
    const { stats } = (await docker.getContainer(Id).stats({ stream: false, "one-shot": true })).memory_stats;
    // Its own pages and its files. The programs' pages are shared by all computers.
    report.figure(
      `warm ${agent_id} computer, unshared`,
      ((stats.anon ?? stats.total_rss) + (stats.shmem ?? 0)) / 2 ** 20,
      "MiB",
    );
  }
}
