// One real Postgres and one real NATS for the whole run. Each deployment in the tests has a namespace of its own.
import { existsSync, mkdtempSync, rmSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startPrivateNats } from "../../cli/private/nats.js";
import { startPrivatePostgres } from "../../cli/private/postgres.js";

const MEMORY = "/dev/shm";
const WANTED_BYTES = 6 * 2 ** 30;

function hasRoomInMemory() {
  if (!existsSync(MEMORY)) return false;
  const { bavail, bsize } = statfsSync(MEMORY);
  return bavail * bsize > WANTED_BYTES;
}

/** Each deployment makes and syncs a few hundred of Postgres's files. Only benchmarks need a disk under them. */
export default async function setup({ config }) {
  const isInMemory = config.provide.mayUseMemory && hasRoomInMemory();
  const folder = mkdtempSync(join(tmpdir(), "turnkeep-servers-"));
  const database = isInMemory ? mkdtempSync(join(MEMORY, "turnkeep-postgres-")) : join(folder, "postgres");
  const [nats, postgres] = await Promise.all([startPrivateNats(join(folder, "nats")), startPrivatePostgres(database)]);
  const pooler = process.env.TURNKEEP_TEST_POOLED
    ? await (await import("./pooler.js")).startPooler(postgres.url, "pooled")
    : undefined;
  process.env.TURNKEEP_TEST_SERVERS = JSON.stringify({
    postgres: { url: pooler?.urlOf("sessions") ?? postgres.url },
    nats: { url: nats.url, token: nats.token },
  });
  return async () => {
    await pooler?.stop();
    await Promise.all([postgres.stop(), nats.stop()]);
    for (const path of [database, folder]) rmSync(path, { recursive: true, force: true });
  };
}
