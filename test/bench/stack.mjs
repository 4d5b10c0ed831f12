// What the rows measure: real Postgres, syncing its commits, real NATS, and the services in processes of their own.
import { fork } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { startPrivateNats } from "../../dist/cli/private/nats.js";
import { startPrivatePostgres } from "../../dist/cli/private/postgres.js";
import { Settings } from "../../dist/schemas/settings/index.js";
import { connect } from "../../dist/shared/client/index.js";
import { connectionConfig } from "../../dist/shared/db/migrate.js";

export const CORE = ["scheduler", "committer", "checkpointer", "gateway"];
export const WARM_UP_TURNS = 1000;

export function residentMiB(pid) {
  return Number(/^VmRSS:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;
}

/** Throws unless the run completed: a benchmark of failures would flatter us. */
export async function completed(run) {
  const result = await run;
  if (result.status !== "COMPLETED") throw new Error(`A run failed: ${result.error_type}: ${result.content}`);
  return result;
}

export async function openBench() {
  const folder = mkdtempSync(join(tmpdir(), "turnkeep-bench-"));
  chmodSync(folder, 0o755);
  const [postgres, nats] = await Promise.all([
    startPrivatePostgres(join(folder, "postgres")),
    startPrivateNats(join(folder, "nats")),
  ]);
  const undo = [];
  let deployments = 0;

  /** Runs a module of this folder in a new process, and waits for its answer to `message`. `ask` sends another. */
  const spawnWith = async (module, message) => {
    const profile = process.env.TURNKEEP_BENCH_PROFILE;
    const child = fork(join(import.meta.dirname, module), {
      execArgv: profile ? ["--cpu-prof", `--cpu-prof-dir=${profile}`] : [],
    });
    const exit = once(child, "exit");
    undo.push(() => child.kill("SIGTERM") && exit);
    const ask = async (question) => {
      child.send(question);
      const [answer] = await Promise.race([
        once(child, "message"),
        exit.then(() => Promise.reject(new Error(`${module} ended.`))),
      ]);
      return answer;
    };
    return { ...(await ask(message)), pid: child.pid, ask };
  };

  /** By default every service shares one process, as under `turnkeep up`. */
  const deploy = async (changes = {}, first = [...CORE, `sandbox-${changes.provider ?? "docker"}`]) => {
    const namespace = `bench${++deployments}`;
    const store = join(folder, namespace);
    const settings = Settings.parse({
      namespace,
      provider: "docker",
      log_level: "error",
      gateway: { port: 0 },
      models: { scripted: true },
      postgres: { url: postgres.url },
      nats: { url: nats.url, token: nats.token },
      store: { type: "folder", path: store, shared: true },
      ...changes,
    });
    const start = (names, drain_seconds) => spawnWith("host.mjs", { settings, names, drain_seconds });
    const { url, pid } = await start(first);
    const client = await connect({ http: url, nats: nats.url, natsToken: nats.token, namespace });
    const pool = new pg.Pool({ ...connectionConfig(settings), max: 1 });
    undo.push(() => Promise.all([client.close(), pool.end()]));
    const dropComputer = (session) => client.http.request(`/sessions/${session}/computer`, { method: "DELETE" });
    /** A service runs for days, and V8 compiles a turn's path only after some hundreds of them. */
    const warmUp = () =>
      Promise.all(
        Array.from({ length: 8 }, async (_, at) => {
          const session_id = `warm-up-${at}`;
          for (let turn = 0; turn < WARM_UP_TURNS / 8; turn++)
            await completed(client.run({ agent_id: "shell", session_id, message: "echo a | tee -a notes" }));
          await client.http.request(`/sessions/${session_id}`, { method: "DELETE" });
        }),
      );
    return {
      warmUp,
      client,
      url,
      pid,
      settings,
      start,
      dropComputer,
      sql: async (text, values) => (await pool.query(text, values)).rows,
    };
  };

  const tidy = async () => {
    for (const step of undo.splice(0).reverse()) await step();
  };
  const close = async () => {
    await tidy();
    await Promise.all([postgres.stop(), nats.stop()]);
    rmSync(folder, { recursive: true, force: true });
  };
  return { folder, postgres, nats, deploy, spawnWith, after: (step) => undo.push(step), tidy, close };
}
