// A Docker engine of our own. Its network namespace keeps its bridges and firewall rules off the machine's network.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { engineAnswers, openEngine } from "../../dist/services/sandbox-docker/engine.js";
import { run } from "../prepare.mjs";
import { ensureEnginePrograms, isRoot } from "./programs.mjs";

export async function startPrivateEngine() {
  if (!isRoot)
    throw new Error("No Docker engine answers, and starting a private one needs root. Start Docker, or use sudo.");
  ensureEnginePrograms();
  const folder = mkdtempSync(join(tmpdir(), "turnkeep-engine-"));
  const name = basename(folder);
  const netns = `/run/netns/${name}`;
  const host = `unix://${folder}/docker.sock`;
  const docker = openEngine(host);
  run("ip", ["netns", "add", name]);
  run("ip", ["-n", name, "link", "set", "lo", "up"]);
  // Debian's runsc takes a container that has no network for one in the host's, unless it is told.
  const runsc = { path: "/usr/bin/runsc", runtimeArgs: ["--network=none"] };
  writeFileSync(join(folder, "daemon.json"), JSON.stringify({ runtimes: { runsc } }));
  const log = openSync(join(folder, "log"), "a");
  const paths = { "config-file": "daemon.json", "data-root": "data", "exec-root": "exec", pidfile: "pid" };
  const flags = Object.entries(paths).flatMap(([flag, path]) => [`--${flag}`, join(folder, path)]);

  let daemon;
  const hasEnded = () => daemon.exitCode !== null || daemon.signalCode !== null;
  const start = async () => {
    // A relative cgroup parent keeps its containers under our own memory limit.
    daemon = spawn("nsenter", [`--net=${netns}`, "dockerd", ...flags, "-H", host, "--cgroup-parent", name], {
      stdio: ["ignore", log, log],
      detached: true,
    });
    for (const giveUpAt = Date.now() + 60_000; !(await engineAnswers(docker)); await sleep(100)) {
      if (hasEnded() || Date.now() > giveUpAt)
        throw new Error(`Docker did not start:\n${readFileSync(join(folder, "log"), "utf8").slice(-2000)}`);
    }
  };
  const halt = async () => {
    if (hasEnded()) return;
    daemon.kill("SIGTERM");
    await once(daemon, "exit");
  };
  const stop = async () => {
    const containers = await docker.listContainers({ all: true }).catch(() => []);
    await Promise.allSettled(containers.map(({ Id }) => docker.getContainer(Id).remove({ force: true })));
    await halt();
    // Under runsc, a container's shim can outlive it. Only this engine's shims name its folder.
    spawnSync("pkill", ["-KILL", "-f", `containerd-shim.* -address ${folder}/`]);
    const mounts = readFileSync("/proc/mounts", "utf8")
      .split("\n")
      .map((line) => line.split(" ")[1] ?? "");
    for (const mount of mounts.filter((path) => path.startsWith(`${folder}/`)).reverse()) spawnSync("umount", [mount]);
    spawnSync("ip", ["netns", "delete", name]);
    spawnSync("rm", ["-rf", "--one-file-system", folder]);
    spawnSync("find", ["/sys/fs/cgroup", "-depth", "-type", "d", "-path", `*/${name}*`, "-delete"]);
  };
  await start().catch(async (error) => {
    await stop();
    throw error;
  });
  return { host, netns, stop, restart: () => halt().then(start) };
}
