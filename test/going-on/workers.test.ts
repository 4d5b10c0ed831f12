// Deploys, sick workers and a store that fails for a while.
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { Settings } from "../../schemas/settings/index.js";
import { connectLocal } from "../../services/sandbox-local/provider.js";
import { FolderStore } from "../../shared/store/folder-store.js";
import { startWorker } from "../../shared/worker/worker.js";
import { clientOf, factsOf } from "../support/client.js";
import { CORE_SERVICES, useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { withoutLastWords } from "../support/silence.js";
import { lines, probes, startWitness, THINK } from "./support.js";

const witness = await startWitness();
afterAll(witness.stop);

const deployment = useDeployment({ start: CORE_SERVICES, settings: { agents: witness.agents } });
const { saved } = probes(deployment);

/** `change` may wrap each making of a computer. */
async function worker(own = {}, change = (create) => create()) {
  const settings = Settings.parse({ ...deployment.written, worker: { drain_seconds: 0, ...own }, log_level: "silent" });
  const started = await startWorker(settings, "local", async () => {
    const provider = await connectLocal(settings.local);
    return { ...provider, create: (...given) => change(() => provider.create(...given)) };
  });
  onTestFinished(() => started.stop());
  return started;
}

/** Has the real store's method misbehave. The services of this deployment are all in this process. */
function spoilStore(method, spoil) {
  const real = FolderStore.prototype[method];
  const mend = () => void Object.assign(FolderStore.prototype, { [method]: real });
  FolderStore.prototype[method] = function (key, ...rest) {
    const call = (...others) => real.call(this, key, ...(others.length > 0 ? others : rest));
    return key.startsWith("packs/") ? spoil(call, key, ...rest) : call();
  };
  onTestFinished(mend);
  return mend;
}

const flipped = (bytes) => Buffer.from(bytes).map((byte) => byte ^ 1);
const begin = async (agent_id, session_id, message) => ({
  run: (await clientOf(deployment)).run({ agent_id, session_id, message }),
});

describe.each(["claude", "codex"])("%s", (harness) => {
  test("a stopping worker hands the turn over at its next cut, and nothing is repeated", async () => {
    const { session, step, hold, seen } = witness.work();
    const first = await worker({ drain_seconds: 120 });
    const second = hold("b");
    const { run } = await begin(harness, session, lines("@say One.", step("a"), step("b"), "@say Two.", step("c")));
    await second.reached;
    await worker();
    const stopping = first.stop();
    second.open();
    await stopping;
    expect(await run).toMatchObject({
      content: "One.\n\nTwo.\n\n[scripted model]\nsaw a\nsaw b\nsaw c",
      metadata: { sandbox: { continued: 1 } },
    });
    expect(seen()).toEqual(["a", "b", "c"]);
    expect(deployment.model.requestsWith(session)).toHaveLength(4);
  });

  test("a turn that is handed over after its last step completes, even if the model then says nothing", async () => {
    const { session, step, hold } = witness.work();
    const first = await worker({ drain_seconds: 120 });
    const last = hold("a");
    onTestFinished(deployment.model.intercept(withoutLastWords));
    const { run } = await begin(harness, session, step("a"));
    await last.reached;
    await worker();
    const stopping = first.stop();
    last.open();
    await stopping;
    expect(await deployment.poll({ ...(await run), agent_id: harness })).toMatchObject({
      status: "COMPLETED",
      warning: expect.stringContaining("without an answer"),
      metadata: { sandbox: { continued: 1 } },
    });
    expect((await deployment.complete(harness, session, "@say Done.\n$ cat log")).content).toContain("Done.");
  });
});

test("a command that outlasts the drain is taken again from the last save point", async () => {
  const { session, step, hold, seen } = witness.work();
  const first = await worker({ drain_seconds: 0.2 });
  const second = hold("b");
  const { run } = await begin("claude", session, lines(THINK, step("a"), step("b")));
  await second.reached;
  await saved(run, "a\n");
  await first.stop();
  await worker();
  expect(await run).toMatchObject({ status: "COMPLETED" });
  expect(seen()).toEqual(["a", "b", "b"]);
});

test("a worker whose provider is broken takes no turns and says why, until that works again", async () => {
  let isBroken = true;
  const sick = await worker({}, (create) =>
    isBroken ? Promise.reject(new Error("The engine is on fire.")) : create(),
  );
  const runs = await Promise.all(Array.from({ length: 20 }, () => deployment.submit("shell", newId(), "echo done")));
  await expect.poll(() => sick.checkReady().catch((error) => error.message)).toMatch(/provider.*The engine is on fire/);
  await expect.poll(() => deployment.sql("select distinct status from turns")).toEqual([{ status: "queued" }]);
  await expect.poll(async () => (await deployment.request("/workers")).text()).toContain("on fire");
  isBroken = false;
  for (const run of runs) expect(await deployment.ended(run)).toMatchObject({ status: "COMPLETED" });
  await sick.checkReady();
});

test("a capture is tried again while the store cannot be written", async () => {
  await worker();
  let refusals = 0;
  spoilStore("put", (put) => (++refusals <= 7 ? Promise.reject(new Error("The store is away.")) : put()));
  const run = await deployment.complete("shell", newId(), "touch a");
  expect(refusals).toBe(8);
  expect(await factsOf(deployment, run)).not.toContain("turn.requeued");
});

test("wrong bytes that the store returns once, to a verification or a restore, are read again", async () => {
  await worker();
  const session = newId();
  let spoilt = new Set();
  spoilStore("get", async (get, key, range) => {
    const place = `${key} ${range.offset}`;
    return spoilt.size < spoilt.add(place).size ? flipped(await get()) : get();
  });
  await deployment.complete("shell", session, "head -c 2000000 /dev/urandom > a; sha256sum a > sum");
  await deployment.dropComputer(session);
  spoilt = new Set();
  expect((await deployment.complete("shell", session, "sha256sum -c sum")).content).toBe("a: OK\n");
  expect(spoilt.size).toBeGreaterThan(1);
});

test("a save point or a last checkpoint that the store has really damaged costs only the steps since the one before", async () => {
  await worker();
  const { session, step, seen } = witness.work();
  const damages = new Set(["a", "a b c"]);
  spoilStore("put", (put, _key, bytes) => (damages.delete(seen().join(" ")) ? put(flipped(bytes)) : put()));
  const run = await deployment.complete(
    "claude",
    session,
    lines(THINK, step("a"), THINK, step("b"), "@wait 0.5", step("c")),
  );
  expect(damages.size).toBe(0);
  expect(run.metadata.sandbox.save_points).toBeGreaterThan(0);
  expect(seen().filter((name) => name === "a")).toHaveLength(1);
  await deployment.dropComputer(session);
  expect((await deployment.complete("shell", session, "cat log")).content).toBe("a\nb\nc\n");
});
