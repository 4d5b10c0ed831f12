import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { AgentSettings } from "../../schemas/agent.js";
import { hasImage, openEngine } from "../../services/sandbox-docker/engine.js";
import { connectDocker } from "../../services/sandbox-docker/provider.js";
import { defaultImage } from "../../shared/base/programs.js";
import { removeStrayComputers } from "../../shared/bus/computers.js";
import { Computer } from "../../shared/worker/computer.js";
import { providerContract } from "../contracts/provider.js";
import { compareScripts } from "../contracts/warm-is-cold.js";
import { startDeployment, useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { turnkeep } from "../support/up.js";

const docker = openEngine(undefined);
const subnet = `10.${200 + (process.pid % 50)}.${(process.pid >> 6) % 250}.0/24`;
const agents = {
  ...Object.fromEntries(["claude", "codex", "shell"].map((harness) => [harness, { harness }])),
  small: { harness: "shell", limits: { cpus: 0.5, memory_mb: 512, pids: 48, workspace_mb: 8, tmp_mb: 4 } },
  tight: { harness: "shell", limits: { memory_mb: 192 } },
  cramped: { harness: "shell", limits: { memory_mb: 1 } },
  online: { harness: "shell", network: "isolated" },
};
const deployment = useDeployment({
  provider: "docker",
  settings: {
    agents,
    docker: { subnet, environment: { GIVEN: "by the operator" } },
    worker: { pause_after_seconds: 0.3 },
  },
});

const withLabel = (label) => docker.listContainers({ all: true, filters: { label: [label] } });
const containersOf = (session) => withLabel(`turnkeep.session=${session}`);
const inside = async (agent, script, session = newId()) => (await deployment.complete(agent, session, script)).content;

providerContract("docker", deployment);

describe("a container", () => {
  test("has no capabilities to gain, a read-only root, nothing of the host, and only the configured environment", async () => {
    process.env.TURNKEEP_TEST_SECRET = "of the worker";
    const session = newId();
    const script = `grep CapBnd /proc/self/status; awk '$2 == "/" {print substr($4, 1, 2)}' /proc/mounts; ls /run/docker.sock 2>/dev/null
      echo $GIVEN; cat /proc/1/environ /proc/$PPID/environ | grep -c 'of the worker'; ls /sys/class/net | grep -c eth; true`;
    expect(await inside("shell", script, session)).toBe("CapBnd:\t0000000000000000\nro\nby the operator\n0\n0\n");
    expect((await containersOf(session))[0].Mounts.filter((mount) => mount.Type !== "tmpfs")).toEqual([]);
  });

  test("is held to its CPU, memory, process and space limits", async () => {
    const script = `cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes 2>/dev/null
      cat cpu.max cpu/cpu.cfs_quota_us 2>/dev/null | cut -d' ' -f1
      for d in /workspace /tmp; do head -c 20M /dev/zero > $d/big 2>/dev/null; du -m $d/big | cut -f1; rm $d/big; done
      python3 -c "
import os, time
made = 0
try:
    while made < 200:
        if os.fork() == 0: time.sleep(60); os._exit(0)
        made += 1
except OSError: print('stopped', made < 48)"`;
    expect(await inside("small", script)).toBe(`${512 * 2 ** 20}\n50000\n8\n4\nstopped True\n`);
  });

  test("on the isolated network has an address in the subnet, and cannot reach its neighbour", async () => {
    const listener = newId();
    const listen = `node -e 'require("net").createServer().listen(8000, () => console.log("listening"))'`;
    const events = await deployment.stream("online", listener, listen);
    while ((await events.next()).value.event !== "RunContent");
    const [container] = await containersOf(listener);
    const [{ IPAddress }] = Object.values(container.NetworkSettings.Networks);
    expect(IPAddress.replace(/\d+$/, "0/24")).toBe(subnet);

    const reach = `timeout 2 bash -c '</dev/tcp/${IPAddress}/8000' 2>/dev/null && echo reached || echo blocked`;
    const fromItself = await (
      await docker.getContainer(container.Id).exec({ Cmd: ["bash", "-c", reach], AttachStdout: true })
    ).start({});
    expect(String((await once(fromItself, "data"))[0])).toContain("reached");
    expect(await inside("online", `ls /sys/class/net | grep -c eth; ${reach}`)).toBe("1\nblocked\n");

    await docker.getContainer(container.Id).remove({ force: true });
    expect((await events.next()).value).toMatchObject({ event: "RunError", error_type: "computer_lost" });
  });

  test("is frozen between turns and thawed for the next, and one that has vanished gives a cold start", async () => {
    const session = newId();
    await inside("shell", "echo kept > a", session);
    await expect.poll(async () => (await containersOf(session))[0].State).toBe("paused");
    expect((await deployment.complete("shell", session, "true")).metadata.sandbox.resumed).toBe(true);
    await docker.getContainer((await containersOf(session))[0].Id).remove({ force: true });
    expect(await deployment.complete("shell", session, "cat a")).toMatchObject({
      content: "kept\n",
      metadata: { sandbox: { resumed: false } },
    });
    await deployment.dropComputer(session);
    expect(await containersOf(session)).toEqual([]);
  });
});

test("after out_of_memory and computer_start_failed, the same request completes with higher limits", async () => {
  const [session, message] = [newId(), `python3 -c 'bytearray(b"x") * 200_000_000' && cat kept`];
  await inside("tight", "echo kept > kept", session);
  for (const [agent, error_type] of [
    ["tight", "out_of_memory"],
    ["cramped", "computer_start_failed"],
  ]) {
    expect(await deployment.run(agent, session, message)).toMatchObject({ error_type });
    expect(await inside("shell", message, session)).toBe("kept\n");
  }
});

test("scripts find the same warm as cold", () => compareScripts(deployment, 0));

describe("creation", () => {
  const owner = (worker_id) => ({ namespace: deployment.settings.namespace, deployment_id: "creation", worker_id });
  const spec = () => ({ session_id: newId(), generation: 1, agent: AgentSettings.parse({ harness: "shell" }) });

  test("finds its container by name where the engine's reply is lost", async () => {
    let lost = 0;
    const path = join(deployment.folder, "lossy.sock");
    const lossy = createServer((client) => {
      const engine = connect(docker.modem.socketPath);
      let losesReply = false;
      client.on("data", (bytes) => {
        losesReply ||= bytes.includes("POST /containers/create") && lost++ === 0;
      });
      client
        .on("error", () => {})
        .on("close", () => engine.destroy())
        .pipe(engine);
      engine
        .on("data", (bytes) => (losesReply ? client.destroy() : client.write(bytes)))
        .on("error", () => {})
        .on("end", () => client.end());
    }).listen(path);
    onTestFinished(() => lossy.close());
    if (typeof docker.modem.socketPath === "function") docker.modem.socketPath = await docker.modem.socketPath();

    const wanted = spec();
    const provider = await connectDocker(
      { ...deployment.settings, docker: { ...deployment.settings.docker, host: `unix://${path}` } },
      owner("a"),
    );
    const computer = new Computer(await provider.create(wanted), 1);
    onTestFinished(() => computer.destroy());
    await computer.checkProtocol();
    expect([lost, (await containersOf(wanted.session_id)).length]).toEqual([1, 1]);
  });

  test("gives a generation to one of two racing workers", async () => {
    const wanted = spec();
    const providers = await Promise.all(["a", "b"].map((id) => connectDocker(deployment.settings, owner(id))));
    const results = await Promise.allSettled(providers.map((provider) => provider.create(wanted)));
    onTestFinished(() => Promise.all(results.map((result) => result.value?.destroy())));
    expect(results.map((result) => result.status).sort()).toEqual(["fulfilled", "rejected"]);
    expect(await containersOf(wanted.session_id)).toHaveLength(1);
  });
});

test("removing strays takes a dead worker's container, and leaves a living worker's and another deployment's", async () => {
  const session = newId();
  await inside("shell", "true", session);
  const [{ id }] = await deployment.sql("select id from deployment");
  const leave = (owner) =>
    docker.createContainer({
      Image: defaultImage(),
      Labels: { "turnkeep.deployment": owner, "turnkeep.worker": "dead" },
    });
  const [stray, foreign] = await Promise.all([leave(id), leave(newId("other"))]);
  onTestFinished(() => foreign.remove());
  await removeStrayComputers({ query: deployment.sql }, deployment.bus);
  await expect(stray.inspect()).rejects.toThrow(/no such container/);
  await foreign.inspect();
  expect(await containersOf(session)).toHaveLength(1);
});

test("abandoned sessions leave no container or network behind, and go on later, on the local provider", async () => {
  const worker = { warm_computer_seconds: 0.5, pause_after_seconds: 0.1 };
  const moving = await startDeployment({
    provider: "docker",
    settings: { agents, worker, queue: { lease_seconds: 8 } },
  });
  onTestFinished(() => moving.stop());
  const sessions = { claude: newId(), codex: newId(), online: newId() };
  await Promise.all(
    Object.entries(sessions).map(([agent, session]) =>
      moving.complete(agent, session, `${agent === "online" ? "" : "$ "}echo ${agent} > note`),
    ),
  );
  const [{ id }] = await moving.sql("select id from deployment");
  const filters = { label: [`turnkeep.deployment=${id}`] };
  await expect
    .poll(async () => [...(await withLabel(filters.label[0])), ...(await docker.listNetworks({ filters }))])
    .toEqual([]);

  await moving.service("scheduler").stop();
  await moving.start("scheduler", { provider: "local" });
  await moving.start("sandbox-local");
  for (const harness of ["claude", "codex"]) {
    const run = await moving.complete(harness, sessions[harness], "$ cat note");
    expect(run).toMatchObject({
      content: `[scripted model]\n${harness}`,
      metadata: { sandbox: { provider: "local", generation: 2 } },
    });
    expect((await moving.complete(harness, sessions[harness], "recall")).content).toContain(`$ echo ${harness} > note`);
  }
});

test("a missing image stops the worker with the remedy, which then builds it", async () => {
  const image = `turnkeep-test:${newId()}`;
  await expect(deployment.start("sandbox-docker", { docker: { image } })).rejects.toThrow(
    `turnkeep image build --tag ${image}`,
  );
  const env = { DOCKER_HOST: process.env.DOCKER_HOST };
  const built = await turnkeep(["image", "build", "--tag", image, "--base", process.env.TURNKEEP_BASE_IMAGE], { env })
    .ended;
  onTestFinished(() => docker.getImage(image).remove());
  expect(built).toMatchObject({ code: 0, stdout: expect.stringContaining(`Built ${image}`) });
  expect(await hasImage(docker, image)).toBe(true);
});
