// Engines that cannot run beside the tests. An answer with an address beside it is what somebody reported there from a
// real machine. The others are written from Docker's documentation.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { AgentSettings } from "../../schemas/agent.js";
import { missingLimits } from "../../services/sandbox-docker/abilities.js";
import { containerOptions } from "../../services/sandbox-docker/container-options.js";
import { findEngine } from "../../services/sandbox-docker/context.js";
import { reachEngine } from "../../services/sandbox-docker/engine.js";
import { writeFiles } from "../agents/servers.js";

// `docker context inspect` on a Mac, with another user's name: https://github.com/ddev/ddev-contrib/pull/185
const COLIMA = "unix:///Users/me/.colima/docker.sock";
const COLIMA_FOLDER = "f24fd3749c1368328e2b149bec149cb6795619f244c5b584e844961215dadd16";
const COLIMA_CONTEXT = {
  Name: "colima",
  Metadata: { Description: "colima" },
  Endpoints: { docker: { Host: COLIMA, SkipTLSVerify: false } },
};
// Docker Desktop has left this file empty: https://github.com/docker/desktop-linux/issues/57
const DESKTOP_FOLDER = "fe9c6bd7a66301f49ca9b6a70b217107cd1284598bfc254700c989b916da791e";

test("the engine is the one that the docker command would use", () => {
  const HOME = mkdtempSync(join(tmpdir(), "turnkeep-home-"));
  onTestFinished(() => rmSync(HOME, { recursive: true }));
  writeFiles(join(HOME, ".docker"), {
    "config.json": '{\n\t"auths": {},\n\t"currentContext": "colima"\n}',
    [`contexts/meta/${COLIMA_FOLDER}/meta.json`]: JSON.stringify(COLIMA_CONTEXT),
    [`contexts/meta/${DESKTOP_FOLDER}/meta.json`]: "",
  });
  const hostOf = (env, setting = undefined) => findEngine(setting, { HOME, ...env }).host;
  expect(hostOf({})).toBe(COLIMA);
  expect(hostOf({ DOCKER_HOST: "tcp://a.test:2375" })).toBe("tcp://a.test:2375");
  expect(hostOf({ DOCKER_HOST: "tcp://a.test:2375" }, "unix:///own.sock")).toBe("unix:///own.sock");
  expect(hostOf({ DOCKER_CONTEXT: "default" })).toBe("unix:///var/run/docker.sock");
  expect(hostOf({ DOCKER_CONFIG: join(HOME, "none") })).toBe("unix:///var/run/docker.sock");
  expect(() => hostOf({ DOCKER_CONTEXT: "gone" })).toThrow('no context "gone". Choose another: docker context use');
  expect(() => hostOf({ DOCKER_CONTEXT: "desktop-linux" })).toThrow("docker context use");
});

test("an engine that does not answer is named, with the remedy", async () => {
  const socket = `unix://${tmpdir()}/turnkeep-no-engine.sock`;
  await expect(reachEngine(socket)).rejects.toThrow(/at unix:.*no-engine.sock \(docker.host\).*colima start/);
});

test("limits follow what the engine can set, and those that it cannot are named", () => {
  const owner = { namespace: "n", deployment_id: "d", worker_id: "w" };
  const spec = { session_id: "s", generation: 1, agent: AgentSettings.parse({ harness: "shell" }) };
  const limitsOn = (engine) => {
    const { NanoCpus, Memory, PidsLimit } = containerOptions({}, owner, spec, { engine }).HostConfig;
    return [NanoCpus, Memory, PidsLimit];
  };
  const whole = { NCPU: 1, CpuCfsQuota: true, MemoryLimit: true, SwapLimit: true, PidsLimit: true };
  expect([limitsOn(whole), missingLimits(whole)]).toEqual([[1e9, 2 ** 32, 1024], undefined]);
  const rootless = { ...whole, CpuCfsQuota: false, SecurityOptions: ["name=seccomp,profile=builtin", "name=rootless"] };
  expect(limitsOn(rootless)).toEqual([undefined, 2 ** 32, 1024]);
  expect(missingLimits(rootless)).toMatch(/cannot set limits.cpus, so .*Delegate=cpu/);
  // Rootless on cgroup v1 has claimed limits that it ignores: https://github.com/moby/moby/issues/42151
  const boastful = { MemoryLimit: true, SwapLimit: true, CpuCfsQuota: true, PidsLimit: true, CgroupDriver: "none" };
  expect(missingLimits(boastful)).toContain("cannot set limits.cpus, limits.memory_mb, limits.pids");
});
