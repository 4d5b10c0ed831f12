// A real SeaweedFS on loopback, started as deploy/compose.yaml starts it, with made-up keys.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CreateBucketCommand, PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { parse } from "yaml";
import { isRunning } from "../../cli/private/processes.js";
import { sleep } from "../../shared/base/async.js";
import { packageRoot } from "../../shared/base/programs.js";
import { Tail } from "../../shared/base/tail.js";

const BUCKET = "turnkeep";
const credentials = { accessKeyId: "testkey", secretAccessKey: "testsecret" };
const PARTS = ["s3", "master", "volume", "filer"];

export const composeS3 = parse(readFileSync(join(packageRoot, "deploy/compose.yaml"), "utf8")).services.s3;

async function freePorts(count) {
  const probes = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(probes.map((probe) => once(probe, "listening")));
  const ports = probes.map((probe) => probe.address().port);
  await Promise.all(probes.map((probe) => once(probe.close(), "close")));
  return ports;
}

/** Guard the suite with `hasProgram("weed")`. `store()` gives the `store` setting for an empty store of its own. */
export async function startS3() {
  const folder = mkdtempSync(join(tmpdir(), "turnkeep-s3-"));
  const ports = await freePorts(PARTS.length * 2);
  const [port] = ports;
  const endpoint = `http://127.0.0.1:${port}`;
  const [program, ...shipped] = composeS3.entrypoint.slice(composeS3.entrypoint.indexOf("weed"));
  const own = [
    `-dir=${folder}`,
    `-s3.localSocket=${folder}/s3.sock`,
    `-filer.localSocket=${folder}/filer.sock`,
    ...PARTS.flatMap((part, at) => [`-${part}.port=${ports[2 * at]}`, `-${part}.port.grpc=${ports[2 * at + 1]}`]),
  ];
  const env = {
    ...composeS3.environment,
    PATH: process.env.PATH,
    HOME: folder,
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
  };
  const server = spawn(program, [...shipped, ...own], { cwd: folder, env, stdio: ["ignore", "ignore", "pipe"] });
  const log = new Tail(server.stderr);
  const ended = once(server, "exit");
  const stop = async () => {
    // A clean stop takes it half a minute.
    server.kill("SIGKILL");
    await ended;
    const sockets = PARTS.map((part, at) => `/tmp/seaweedfs-${part}-grpc-${ports[2 * at + 1]}.sock`);
    for (const path of [folder, ...sockets]) rmSync(path, { recursive: true, force: true });
  };

  const client = new S3Client({ endpoint, region: "us-east-1", forcePathStyle: true, credentials, maxAttempts: 1 });
  for (const command of [
    new CreateBucketCommand({ Bucket: BUCKET }),
    new PutObjectCommand({ Bucket: BUCKET, Key: "ready", Body: "ready" }),
  ]) {
    while (!(await client.send(command).catch(() => false))) {
      if (!isRunning(server)) await stop().then(() => Promise.reject(new Error(`SeaweedFS ended: ${log.text}`)));
      await sleep(100);
    }
  }
  client.destroy();
  return {
    endpoint,
    port,
    store: (changes = {}) => ({
      type: "s3",
      bucket: BUCKET,
      prefix: randomBytes(6).toString("hex"),
      endpoint,
      access_key_id: credentials.accessKeyId,
      secret_access_key: credentials.secretAccessKey,
      ...changes,
    }),
    stop,
  };
}
