// NATS goes on running when a stream's files are gone. It then refuses each message, or takes it and never delivers it.
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { startPrivateNats } from "../../cli/private/nats.js";
import { clientOf } from "../support/client.js";
import { startDeployment } from "../support/deployment.js";

async function onItsOwnNats() {
  const folder = mkdtempSync(join(tmpdir(), "turnkeep-nats-"));
  const { url, token, stop } = await startPrivateNats(folder);
  const deployment = await startDeployment({
    settings: { nats: { url, token }, agents: { shell: { harness: "shell" } }, queue: { redrive_seconds: 0.5 } },
  });
  onTestFinished(async () => {
    await deployment.stop();
    await stop();
    rmSync(folder, { recursive: true, force: true });
  });
  const streams = join(folder, "data/jetstream/$G/streams");
  const removeFiles = (kind) => {
    const name = readdirSync(streams).find((stream) => stream.endsWith(kind));
    rmSync(join(streams, name), { recursive: true });
  };
  const client = await clientOf(deployment);
  const run = async (message) => (await client.run({ agent_id: "shell", session_id: "s", message })).content;
  return { deployment, removeFiles, run };
}

test("turns go on when a new stream has lost its files, as when it is made while it is being deleted", async () => {
  const { removeFiles, run } = await onItsOwnNats();
  removeFiles("WORK");
  expect(await run("echo 1 | tee log")).toBe("1\n");
  expect(await run("echo 2 >> log; cat log")).toBe("1\n2\n");
});

test("turns go on when a stream in use has lost its files", async () => {
  const { removeFiles, run } = await onItsOwnNats();
  await run("echo 1 > log");
  removeFiles("WORK");
  expect(await run("echo 2 >> log; cat log")).toBe("1\n2\n");
});

test("events that NATS cannot read are left alone, since their files may only be out of its reach", async () => {
  const { deployment, run } = await onItsOwnNats();
  await run("true");
  const { streams, manager } = deployment.bus;
  const firstEvent = () => manager.streams.getMessage(streams.name("EVENTS"), { seq: 1 });
  const { data } = await firstEvent();
  vi.spyOn(streams, "hasLostItsFiles").mockResolvedValue(true);
  await deployment.bus.mendStreams();
  expect((await firstEvent()).data).toEqual(data);
});
