// The service image, run as separate containers: first by testcontainers, then by the Compose file that we ship.

import { randomBytes } from "node:crypto";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { GenericContainer, Network, Wait } from "testcontainers";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { choosePort } from "../../cli/private/processes.js";
import { packageRoot } from "../../shared/base/programs.js";
import { BROWSER } from "../console/browser.js";
import { httpUser, newId } from "../support/http.js";
import { hasProgram } from "../support/needs.js";
import { composeS3 } from "../support/s3.js";
import { followTeamPage } from "../team/walkthrough.js";
import { buildImages, docker, engineSocket, exec } from "./images.js";
import { scrape } from "./scrape.js";

const secret = () => randomBytes(16).toString("hex");
const key = secret();
const authorization = { authorization: `Bearer ${key}` };

describe.runIf(["weed", "docker-compose", "gitea", BROWSER].every(hasProgram))("the service image", () => {
  const images = {};
  beforeAll(async () => void Object.assign(images, await buildImages()), 600_000);
  afterAll(() => images.service && docker.getImage(images.service).remove({ force: true }));

  it("gives turns to a worker that joins under load, and holds no harness", { timeout: 600_000 }, async () => {
    const network = await new Network().start();
    onTestFinished(() => network.stop());
    const start = async (container, ready) => {
      const started = await container
        .withNetwork(network)
        .withWaitStrategy(Wait.forLogMessage(ready))
        .withStartupTimeout(180_000)
        .start();
      onTestFinished(() => started.stop({ timeout: 0 }));
      return started;
    };
    const password = secret();
    const [postgres, , s3] = await Promise.all([
      start(
        new GenericContainer(images.postgres)
          .withNetworkAliases("postgres")
          .withEnvironment({ POSTGRES_USER: "turnkeep", POSTGRES_PASSWORD: password }),
        "ready to accept connections",
      ),
      start(new GenericContainer(images.nats).withNetworkAliases("nats").withCommand(["-js"]), "Server is ready"),
      start(
        new GenericContainer(images.s3)
          .withNetworkAliases("s3")
          .withEnvironment({ ...composeS3.environment, AWS_SECRET_ACCESS_KEY: password })
          .withEntrypoint(composeS3.entrypoint.map((word) => word.replaceAll("$$", "$")))
          .withCommand(composeS3.command),
        "Start Seaweed S3 API Server",
      ),
    ]);
    const check = composeS3.healthcheck.test[1].replaceAll("$$", "$");
    await expect.poll(async () => (await s3.exec(["sh", "-c", check])).exitCode).toBe(0);
    const content = JSON.stringify({
      provider: "docker",
      postgres: { url: `postgres://turnkeep:${password}@postgres/turnkeep` },
      nats: { url: "nats://nats" },
      store: {
        type: "s3",
        endpoint: "http://s3:9000",
        bucket: "turnkeep",
        access_key_id: "turnkeep",
        secret_access_key: password,
      },
      gateway: { host: "0.0.0.0", security_key: key },
      worker: { max_concurrency: 1, warm_computer_seconds: 0, drain_seconds: 0 },
    });
    const service = (name) =>
      new GenericContainer(images.service)
        .withCopyContentToContainer([{ content, target: "/etc/turnkeep.json" }])
        .withCommand(["serve", name, "--config", "/etc/turnkeep.json"]);
    const startWorker = async () => {
      const socket = { source: engineSocket, target: "/var/run/docker.sock" };
      const worker = await start(service("sandbox-docker").withUser("0").withBindMounts([socket]), "is ready");
      // Given time to stop, a worker removes its computers.
      onTestFinished(() => worker.stop({ timeout: 60_000 }));
      return worker;
    };
    const [gateway, first] = await Promise.all([
      start(service("gateway").withExposedPorts(7777), "is ready"),
      startWorker(),
      ...["scheduler", "committer", "checkpointer"].map((name) => start(service(name), "is ready")),
    ]);
    const user = httpUser(`http://${gateway.getHost()}:${gateway.getMappedPort(7777)}`, authorization);
    const tookIt = (worker, run) => run.metadata.sandbox.worker_id.includes(worker.getHostname());

    const session = newId();
    expect(tookIt(first, await user.complete("shell", session, "echo kept > a"))).toBe(true);
    const long = await user.submit("shell", newId(), "echo begun; sleep 600");
    await expect.poll(async () => (await user.poll(long)).content).toContain("begun");
    const backlog = await Promise.all([session, newId(), newId()].map((id) => user.submit("shell", id, "cat *; true")));
    expect(await Promise.all(backlog.map(user.poll))).toMatchObject(backlog.map(() => ({ status: "PENDING" })));

    const second = await startWorker();
    const ended = await Promise.all(backlog.map(user.ended));
    expect(ended.map((run) => [run.status, tookIt(second, run)])).toEqual(backlog.map(() => ["COMPLETED", true]));
    expect(ended[0].content).toBe("kept\n");
    expect((await user.poll(long)).status).toBe("RUNNING");

    const search =
      "id -u; find /opt /usr/local -path '*/@anthropic-ai/*' -o -path '*/@openai/*' -o -type f -name claude";
    expect((await gateway.exec(["sh", "-c", search])).output).toBe("1000\n");

    await Promise.all([first, second].map((worker) => worker.stop({ timeout: 60_000 })));
    expect((await user.ended(long)).error_type).toBe("worker_stopped");
    await postgres.stop({ timeout: 0 });
    await expect.poll(async () => (await user.request("/ready")).status).toBe(503);
    expect((await user.request("/health")).status).toBe(200);
    expect(await (await user.request("/metrics")).text()).toContain("turnkeep_queue_readable 0");
  });

  it("comes up from compose.yaml, where --scale adds workers and a colleague signs in", {
    timeout: 600_000,
  }, async () => {
    const folder = mkdtempSync(join(tmpdir(), "turnkeep-compose-"));
    onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
    cpSync(join(packageRoot, "deploy"), folder, { recursive: true, filter: (path) => !path.endsWith(".env") });
    const env = {
      PATH: process.env.PATH,
      DOCKER_HOST: process.env.DOCKER_HOST,
      COMPOSE_PROJECT_NAME: newId("turnkeep"),
      TURNKEEP_IMAGE: images.service,
      POSTGRES_IMAGE: images.postgres,
      NATS_IMAGE: images.nats,
      S3_IMAGE: images.s3,
      TURNKEEP_DOCKER_SOCKET: engineSocket,
      TURNKEEP_LISTEN: `127.0.0.1:${await choosePort(folder)}`,
      POSTGRES_PASSWORD: secret(),
      NATS_TOKEN: secret(),
      S3_SECRET_KEY: secret(),
      OS_SECURITY_KEY: key,
      TURNKEEP_SCRIPTED: "true",
      TURNKEEP_HEALTH_INTERVAL: "2s",
    };
    const compose = async (...args) => (await exec("docker-compose", args, { cwd: folder, env })).stdout;
    onTestFinished(() => compose("down", "--volumes"));
    await compose("up", "--wait").catch(async (error) => {
      throw new Error(`${error.message}\n${await compose("logs")}`);
    });
    const url = `http://${(await compose("port", "gateway", "7777")).trim()}`;
    const user = httpUser(url, authorization);
    const workers = async () => (await scrape(url, authorization))['turnkeep_workers{provider="docker"}'];
    expect(await workers()).toBe(1);
    const session = newId();
    await user.complete("claude", session, "$ echo kept > a");

    await compose("up", "--detach", "--scale", "worker=2");
    await expect.poll(workers).toBe(2);
    await user.dropComputer(session);
    expect(await user.complete("shell", session, "cat a")).toMatchObject({
      content: "kept\n",
      metadata: { sandbox: { resumed: false } },
    });

    expect(await followTeamPage(folder, env, url)).toMatch(/as ann \(developer\).*scripted model.*\nann +1 /s);
    expect((await user.request(`/sessions/${session}`)).status).toBe(200);
  });
});
