// The manual's own commands: a backup of a deployment at work, restored to a new Postgres server and an empty NATS.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, it, onTestFinished } from "vitest";
import { postgresFolders } from "../../cli/private/install.js";
import { startPrivateNats } from "../../cli/private/nats.js";
import { startPrivatePostgres } from "../../cli/private/postgres.js";
import { schemaOf } from "../../shared/db/migrate.js";
import { startDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { documentedCommands } from "./documented.js";

it("restores files, conversations and unfinished runs from Postgres and the store alone", async () => {
  const cwd = mkdtempSync(join(tmpdir(), "turnkeep-backup-"));
  onTestFinished(() => rmSync(cwd, { recursive: true, force: true }));
  const follow = (heading, env) =>
    promisify(execFile)("sh", ["-ec", documentedCommands("operations.md", heading)], {
      cwd,
      env: { PATH: `${postgresFolders()[0]}:${process.env.PATH}`, ...env },
    });

  const session = newId();
  const old = await startDeployment({ settings: { queue: { lease_seconds: 5 } } });
  const { namespace, postgres: source, store } = old.settings;
  const runs = {};
  try {
    runs.ended = await old.complete("claude", session, "Remember the heron.\n$ echo kept > a");
    runs.running = await old.submit("shell", session, "echo half > a; echo begun; sleep 600");
    runs.queued = await old.submit("shell", session, "cat a");
    await expect.poll(async () => (await old.poll(runs.running)).content).toContain("begun");
    await follow("Back up", { DATABASE: source.url, SCHEMA: schemaOf(namespace), STORE: store.path });
  } finally {
    await old.stop();
  }

  const servers = await Promise.all([startPrivatePostgres(join(cwd, "postgres")), startPrivateNats(join(cwd, "nats"))]);
  for (const server of servers) onTestFinished(server.stop);
  const [{ url }, nats] = servers;
  const path = join(cwd, "restored");
  await follow("Restore", { DATABASE: url, STORE: path });
  const app = await startDeployment({
    settings: { namespace, postgres: { url }, nats: { url: nats.url, token: nats.token }, store: { path } },
  });
  onTestFinished(app.stop);

  expect(await app.poll(runs.ended)).toEqual(runs.ended);
  expect(await app.ended(runs.running)).toMatchObject({ status: "ERROR", error_type: "worker_lost" });
  expect(await app.ended(runs.queued)).toMatchObject({ status: "COMPLETED", content: "kept\n" });
  expect((await app.complete("claude", session, "recall")).content).toContain("heron");
});
