// What a cluster does to its pods.
import { afterAll, expect, onTestFailed, onTestFinished, test } from "vitest";
import { sessionLabel } from "../../services/sandbox-kubernetes/pod.js";
import { checkCluster } from "../../services/sandbox-kubernetes/provider.js";
import { lines, probes, startWitness, THINK } from "../going-on/support.js";
import { newId } from "../support/http.js";
import { inNode, kubectl, podsIn, usePods } from "./support.js";

const witness = await startWitness();
afterAll(witness.stop);
const deployment = usePods({
  queue: { lease_seconds: 10, start_timeout_seconds: 60 },
  kubernetes: {
    labels: { team: "tools" },
    environment: { GIVEN: "$(HOME) $$" },
    tolerations: [{ key: "spot", operator: "Exists" }],
    node_selector: { "kubernetes.io/os": "linux" },
    image_pull_secrets: ["registry"],
  },
  agents: {
    ...witness.agents,
    small: { harness: "shell", limits: { cpus: 0.5, memory_mb: 256, tmp_mb: 4 } },
    onDisk: { harness: "shell", workspace_storage: "disk", limits: { workspace_mb: 16 } },
    unpullable: { harness: "shell", image: "127.0.0.1:1/none:1" },
    bare: { harness: "shell", image: "turnkeep.test/pause:1" },
    misnamed: { harness: "shell", image: "Not An Image" },
    online: { harness: "shell", network: "isolated" },
  },
});
const namespace = () => deployment.settings.kubernetes.namespace;
const podsOf = (session) => podsIn(namespace(), `turnkeep.session=${sessionLabel(session)}`);
const podOf = async (session) => (await podsOf(session))[0];
const requeues = async ({ session_id }) =>
  (
    await deployment.sql(
      "select event from session_events where session_id = $1 and type = 'turn.requeued' order by seq",
      [session_id],
    )
  ).map(({ event }) => event.failure.message);

test("a pod is restricted, has the agent's limits and the operator's settings, and no token, port or log", async () => {
  const session = newId();
  const script = `echo "$GIVEN"; ls /var/run/secrets 2>&1 | grep -c 'No such'; head -c 5M /dev/zero 2>&1 > /tmp/full | grep -c 'No space'`;
  expect((await deployment.complete("small", session, script)).content).toBe("$(HOME) $$\n1\n1\n");
  const { metadata, spec } = await podOf(session);
  expect(metadata.labels.team).toBe("tools");
  expect(spec.tolerations[0].key).toBe("spot");
  expect(spec).toMatchObject({
    nodeSelector: { "kubernetes.io/os": "linux" },
    imagePullSecrets: [{ name: "registry" }],
  });
  expect(spec.containers[0].resources.limits).toEqual({ cpu: "500m", memory: "256Mi" });
  expect(spec.containers[0].ports).toBeUndefined();
  expect(await kubectl("logs", "-n", namespace(), metadata.name, "-c", "computer")).toBe("");
  // The namespace does enforce the standard that the pod has met.
  await expect(kubectl("run", "plain", "-n", namespace(), "--image", "none")).rejects.toThrow(
    /violates PodSecurity "restricted/,
  );
  await deployment.dropComputer(session);
  expect(await podOf(session)).toBeUndefined();
});

test("the worker finds out whether the cluster keeps pods apart", async () => {
  await expect(checkCluster(deployment.settings)).rejects.toThrow(/one pod has connected to another/);
  // This node has no plugin for policies. A bridge that is slow to open new ports has the same effect.
  await inNode("ip link set pods0 type bridge stp_state 1 forward_delay 3000");
  onTestFinished(() => inNode("ip link set pods0 type bridge stp_state 0"));
  expect(await checkCluster(deployment.settings)).toMatch(/keeps them off its network/);
});

// Before the API server is restarted. For a while after that, the cluster's own scheduler may not hear of a cordon.
test.each([
  ["no node takes pods", /No node has room/, ["cordon", "node"], ["uncordon", "node"]],
  ["the quota is spent", /quota is spent/, ["create", "quota", "none", "--hard=pods=0"], ["delete", "quota", "none"]],
])("a run waits while %s, and warm computers are given up", async (_, reason, fill, empty) => {
  const { session_id: warm } = await deployment.complete("shell", newId(), "true");
  await kubectl("-n", namespace(), ...fill);
  onTestFailed(() => kubectl("-n", namespace(), ...empty));
  const run = await deployment.submit("shell", newId(), "echo ran");
  await expect
    .poll(() => requeues(run), { timeout: 120_000, interval: 500 })
    .toContainEqual(expect.stringMatching(reason));
  expect(await podOf(warm)).toBeUndefined();
  await kubectl("-n", namespace(), ...empty);
  expect(await deployment.ended(run)).toMatchObject({ status: "COMPLETED", content: "ran\n" });
});

test.each([
  [
    "claude",
    "its pod is deleted",
    /pod was deleted/,
    (pod) => kubectl("delete", "pod", "-n", namespace(), pod, "--wait=false"),
  ],
  [
    "codex",
    "its node is drained",
    /pod was evicted/,
    async (pod) => {
      const { labels } = (await podsIn(namespace())).find(({ metadata }) => metadata.name === pod).metadata;
      await kubectl(
        "drain",
        "node",
        "--force",
        "--delete-emptydir-data",
        "--pod-selector",
        `turnkeep.session=${labels["turnkeep.session"]}`,
      );
      await kubectl("uncordon", "node");
    },
  ],
  [
    "claude",
    "the API server restarts",
    /API server was cut/,
    () => inNode("kill -9 $(cat /shared/kube-apiserver.pid)"),
  ],
])("a turn of %s loses only its last step when %s", async (harness, _, reason, strike) => {
  const { session, step, hold, seen } = witness.work();
  const second = hold("b");
  const run = await deployment.submit(harness, session, lines(THINK, step("a"), step("b"), "$ cat log"));
  await second.reached;
  await probes(deployment).saved(run, "a\n");
  await strike((await podOf(session)).metadata.name);
  expect((await deployment.ended(run)).content).toBe("[scripted model]\nsaw a\nsaw b\na\nb");
  expect(seen()).toEqual(["a", "b", "b"]);
  expect((await requeues(run))[0]).toMatch(reason);
});

test("a turn loses only its last step when its node goes silent, and no pod is left", async () => {
  const { session, step, hold, seen } = witness.work();
  const second = hold("b");
  const run = await deployment.submit("claude", session, lines(THINK, step("a"), step("b"), "$ cat log"));
  await second.reached;
  await probes(deployment).saved(run, "a\n");
  const signalKubelet = (signal) => inNode(`kill -${signal} $(cat /shared/kubelet.pid)`);
  onTestFinished(() => signalKubelet("CONT"));
  await signalKubelet("STOP");
  await expect.poll(() => requeues(run), { timeout: 240_000, interval: 1000 }).not.toEqual([]);
  await signalKubelet("CONT");
  expect((await deployment.ended(run)).content).toBe("[scripted model]\nsaw a\nsaw b\na\nb");
  expect(seen()).toEqual(["a", "b", "b"]);
  expect((await requeues(run))[0]).toMatch(/node no longer answers/);
  await expect.poll(() => podsOf(session), { interval: 1000 }).toHaveLength(1);
});

test("a run waits for as long as the API server is away", async () => {
  // The node starts again whatever ends, unless the loop that does so is stopped.
  const keeper = (await inNode("cut -d' ' -f4 /proc/$(cat /shared/kube-apiserver.pid)/stat")).trim();
  onTestFinished(() => inNode(`kill -CONT ${keeper}`));
  await inNode(`kill -STOP ${keeper}; kill -9 $(cat /shared/kube-apiserver.pid)`);
  const run = await deployment.submit("shell", newId(), "echo ran");
  const workers = async () => JSON.stringify(await (await deployment.request("/workers")).json());
  await expect.poll(workers, { interval: 500 }).toContain("Cannot reach the API server");
  await inNode(`kill -CONT ${keeper}`);
  expect(await deployment.ended(run)).toMatchObject({ status: "COMPLETED", content: "ran\n" });
});

test.concurrent.for([
  ["small", "tail /dev/zero", "out_of_memory", /memory/],
  ["onDisk", "head -c 64M /dev/zero > large; sleep 300", "workspace_full", /evicted.*workspace_mb/],
  ["unpullable", "true", "computer_start_failed", /cannot be pulled/],
  ["bare", "true", "computer_start_failed", /needs bash, mkdir and Node.*not found/],
  ["misnamed", "true", "agent_unavailable", /cannot use the image/],
  ["online", "true", "agent_unavailable", /allowed_hosts/],
])("the agent %s ends with its own clear outcome", async ([agent, script, error_type, content], { expect }) => {
  expect(await deployment.run(agent, newId(), script)).toMatchObject({
    error_type,
    content: expect.stringMatching(content),
  });
});

test("a session moves to Docker and back", async () => {
  await deployment.start("sandbox-docker");
  const session = newId();
  const providers = ["kubernetes", "docker", "kubernetes"];
  for (const [at, provider] of providers.entries()) {
    await deployment.service("scheduler").stop();
    await deployment.start("scheduler", { provider });
    const { metadata, content } = await deployment.complete(
      "claude",
      session,
      `$ git init -q .; echo ${provider} >> log; git add log; cat log`,
    );
    expect([metadata.sandbox.provider, content]).toEqual([
      provider,
      lines("[scripted model]", ...providers.slice(0, at + 1)),
    ]);
  }
  expect((await deployment.complete("claude", session, "recall")).content).toContain("echo docker");
});

test("a dead worker's pod ends by itself, and the next worker removes it", async () => {
  await deployment.service("sandbox-kubernetes").stop();
  const doomed = await deployment.start("sandbox-kubernetes", {}, { apart: true });
  const session = newId();
  await deployment.complete("shell", session, "true");
  await doomed.kill();
  await expect.poll(async () => (await podOf(session)).status.phase, { interval: 500 }).toBe("Succeeded");
  await deployment.start("sandbox-kubernetes");
  await expect.poll(() => podsIn(namespace()), { interval: 500 }).toEqual([]);
});
