import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { openEngine } from "../../services/sandbox-docker/engine.js";
import { computerName } from "../../shared/worker/provider.js";
import { useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";

const docker = openEngine(undefined);
const agents = {
  claude: { harness: "claude" },
  codex: { harness: "codex" },
  shell: { harness: "shell" },
  based: { harness: "shell", setup: "echo built > base" },
  roomy: { harness: "shell", limits: { tmp_mb: 7 } },
};
const deployment = useDeployment({ provider: "docker", settings: { agents, worker: { max_spare_computers: 2 } } });

async function containers() {
  const filters = { label: [`turnkeep.namespace=${deployment.settings.namespace}`] };
  return docker.listContainers({ filters });
}

function nameOf({ Labels }, session_id, generation) {
  const owner = { namespace: Labels["turnkeep.namespace"], deployment_id: Labels["turnkeep.deployment"] };
  return `/${computerName(owner, { session_id, generation })}`;
}

/** The ids of the containers that still have a spare's name. */
async function spares() {
  const isSpare = (each) =>
    each.Names[0] === nameOf(each, `spare of ${each.Labels["turnkeep.worker"]}`, each.Labels["turnkeep.generation"]);
  return (await containers()).filter(isSpare).map(({ Id }) => Id);
}

async function untilSpares(count) {
  await expect.poll(spares).toHaveLength(count);
  return spares();
}

async function containerOf({ session_id, metadata }) {
  const isIt = (each) => each.Names[0] === nameOf(each, session_id, metadata.sandbox.generation);
  return (await containers()).find(isIt).Id;
}

test("a cold turn takes a spare, finds its files and conversation there, and leaves another spare", async () => {
  const session = newId();
  await deployment.complete("claude", session, "$ echo kept > note");
  await deployment.dropComputer(session);
  const [spare] = await untilSpares(1);
  const cold = await deployment.complete("claude", session, "$ cat note");
  expect(cold).toMatchObject({ metadata: { sandbox: { resumed: false, generation: 2 } } });
  expect(cold.content).toMatch(/\nkept$/);
  expect(deployment.model.requests.at(-1).text).toContain("echo kept > note");
  expect(await containerOf(cold)).toBe(spare);

  const [next] = await untilSpares(1);
  const other = await deployment.complete("shell", newId(), "find /workspace /runtime/conversations -type f | wc -l");
  expect(other.content).toBe("0\n");
  expect(await containerOf(other)).toBe(next);
  await deployment.dropComputer(session);
  expect((await containers()).map(({ Id }) => Id)).not.toContain(spare);
});

test("a spare that has died gives a new computer, not a failure", async () => {
  const [spare] = await untilSpares(1);
  await docker.getContainer(spare).kill();
  expect(await containerOf(await deployment.complete("shell", newId(), "true"))).not.toBe(spare);
});

test("readying a cold session takes a spare, and makes its next turn warm", async () => {
  const session = newId();
  await deployment.complete("shell", session, "echo kept > note");
  await deployment.dropComputer(session);
  const [spare] = await untilSpares(1);
  const readied = await deployment.request(`/sessions/${session}/computer`, { method: "POST" });
  expect(await readied.json()).toMatchObject({ ready: true });
  const warm = await deployment.complete("shell", session, "cat note");
  expect(warm).toMatchObject({ content: "kept\n", metadata: { sandbox: { resumed: true } } });
  expect(await containerOf(warm)).toBe(spare);
});

test.for([
  ["claude", ".claude/settings.json"],
  ["codex", ".codex/hooks.json"],
])("readying starts %s for its conversation, unless that could run the hooks in %s", async ([harness, settings]) => {
  const session = newId();
  const harnessesAfterReadying = async () => {
    await deployment.dropComputer(session);
    await deployment.request(`/sessions/${session}/computer`, { method: "POST" });
    return (await deployment.complete("shell", session, `pgrep -x ${harness}; true`)).content;
  };
  await deployment.complete(harness, session, "$ echo the first turn");
  const pid = await harnessesAfterReadying();
  expect(pid).toMatch(/^\d+\n$/);
  const hooks = { hooks: { SessionStart: [{ hooks: [{ type: "command", command: "touch hooked" }] }] } };
  const addHooks = `mkdir .${harness}; echo '${JSON.stringify(hooks)}' > ${settings}`;
  const next = await deployment.complete(harness, session, `$ ${addHooks}; pgrep -x ${harness}`);
  expect(next.content.trim().split("\n").at(-1)).toBe(pid.trim());
  expect(deployment.model.requests.at(-1).text).toContain("echo the first turn");
  expect(await harnessesAfterReadying()).toBe("");
});

test("Claude Code can write a plan, and be readied, after the cleanup that it does some seconds into a turn", async () => {
  const session = newId();
  const awaitCleanup = "until [ -e /runtime/claude/.last-cleanup ]; do sleep 0.2; done";
  const slow = await deployment.complete("claude", session, `$ ${awaitCleanup}; ls -d /runtime/claude/plans/`);
  expect(slow.tools).toMatchObject([{ tool_call_error: false }]);
  await deployment.dropComputer(session);
  await deployment.request(`/sessions/${session}/computer`, { method: "POST" });
  expect((await deployment.complete("claude", session, "hello")).metadata.sandbox.resumed).toBe(true);
});

test("a spare holds an agent's base for a new session, and is not given to one that has gone on from it", async () => {
  const first = newId();
  await deployment.complete("based", first, "rm base; echo mine > own");
  await deployment.dropComputer(first);
  const holdsBase = async (id) => {
    const { State } = await docker.getContainer(id).inspect();
    return existsSync(`/proc/${State.Pid}/root/workspace/base`);
  };
  const withBase = async () => {
    for (const id of await spares()) if (await holdsBase(id)) return id;
  };
  await expect.poll(withBase).toBeDefined();
  const spare = await withBase();
  expect((await deployment.complete("based", first, "ls")).content).toBe("own\n");
  const second = await deployment.complete("based", newId(), "cat *; echo more >> base");
  expect(second.content).toBe("built\n");
  expect(await containerOf(second)).toBe(spare);
  expect((await deployment.complete("based", newId(), "cat *")).content).toBe("built\n");
});

test("a further kind takes the place of the one that was used longest ago, and a stopped worker leaves none", async () => {
  const before = await untilSpares(2);
  const roomy = await deployment.complete("roomy", newId(), "df -m --output=size /tmp | tail -1");
  expect(roomy.content.trim()).toBe("7");
  expect(before).not.toContain(await containerOf(roomy));
  await expect.poll(async () => (await spares()).map((id) => before.includes(id)).sort()).toEqual([false, true]);
  await deployment.service("sandbox-docker").stop();
  expect(await containers()).toEqual([]);
});
