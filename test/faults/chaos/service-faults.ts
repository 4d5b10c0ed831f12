// Faults of Turnkeep's own processes and of Docker. Each `strike` returns true only with proof that it hit.
import { once } from "node:events";
import { connect } from "node:net";
import { sleep } from "../../../shared/base/async.js";
import { computerName } from "../../../shared/worker/provider.js";
import { pick, until } from "../cluster/waiting.js";

export const AIM_MS = 15_000;
export const KILLED = ["gateway", "scheduler", "committer", "checkpointer", "worker"];
export const PHASES = ["queued", "starting", "running", "capturing", "committing"];
/** Longer than a worker waits before it records that it is capturing. */
const SLOW_UPLOAD_MS = 600;

/** For a whole session of publishing, while other faults strike. */
const PUBLISHING_MS = 240_000;

const isWorker = (service) => service.name.startsWith("sandbox-");

/** A worker is in a phase only through a turn of its own. */
async function turnIn({ sql }, phase, service) {
  const slots = isWorker(service) && phase !== "queued" ? service.settings.worker.max_concurrency : null;
  const [turn] = await sql(
    `select run_id, lease_epoch from turns where status = $1 and ($2::integer is null or state->'attempt'->>'worker_id' in (
       select id from workers where (load->>'max_concurrency')::integer = $2 and alive_until > now_ms()))`,
    [phase, slots],
  );
  return turn;
}

/** Leaves one of the services stopped, with a turn seen in the phase while it was so. */
function stopInPhase(cluster, kind, phase) {
  const candidates = cluster.services.filter((each) => (kind === "worker" ? isWorker(each) : each.name === kind));
  return until(async () => {
    const service = pick(candidates);
    if (!service.isReady || !(await turnIn(cluster, phase, service))) return undefined;
    service.signal("SIGSTOP");
    const turn = await turnIn(cluster, phase, service).catch(() => undefined);
    if (!turn) service.signal("SIGCONT");
    return turn && { service, turn };
  }, AIM_MS);
}

export function kill(kind, phase) {
  return {
    name: `kill -9 ${kind}, ${phase}`,
    target: kind,
    strike: async (cluster) => {
      const slowUploads = (method) => (method === "PUT" ? sleep(SLOW_UPLOAD_MS) : undefined);
      const speedUp = phase === "capturing" ? cluster.s3Proxy.add(slowUploads) : undefined;
      const stopped = await stopInPhase(cluster, kind, phase).finally(speedUp);
      if (!stopped) return false;
      const hasDied = await stopped.service.kill();
      await stopped.service.ready();
      return hasDied;
    },
  };
}

export const freezeWorker = {
  name: "worker frozen past its lease",
  target: "worker",
  strike: async (cluster) => {
    const stopped = await stopInPhase(cluster, "worker", "running");
    if (!stopped) return false;
    const { run_id, lease_epoch } = stopped.turn;
    const since = Date.now();
    const stillHeld = "select from turns where run_id = $1 and lease_epoch = $2";
    await until(async () => (await cluster.sql(stillHeld, [run_id, lease_epoch])).length === 0, undefined, 100);
    // Sometimes long enough for the next attempt to be under way when it wakes.
    await sleep(pick([0, 1000]));
    stopped.service.signal("SIGCONT");
    return until(() => hasFailedWith(cluster, "worker_lost", since, run_id), 5000, 250);
  },
};

export const replaceWorker = {
  name: "worker replaced, as in a deploy",
  target: "worker",
  strike: async (cluster) => {
    const stopped = await stopInPhase(cluster, "worker", "running");
    if (!stopped) return false;
    const since = Date.now();
    const replacing = stopped.service.replace();
    stopped.service.signal("SIGCONT");
    await replacing;
    await stopped.service.ready();
    return until(() => hasFailedWith(cluster, "worker_stopped", since), 2000, 250);
  },
};

export const rollingRestart = {
  name: "every service replaced, one after another",
  target: KILLED,
  strike: async ({ services }) => {
    const before = services.map(({ pid }) => pid);
    for (const service of services) {
      await service.ready();
      await service.replace();
      await service.ready();
    }
    return services.every(({ pid }, at) => pid !== before[at]);
  },
};

export const killPublisher = {
  name: "kill -9 worker, as the forge opens its pull request",
  target: "worker",
  strike: async ({ services, forge, publisher }) => {
    const worker = services.find(({ name }) => name === "sandbox-local");
    let hasDied = false;
    void forge.after(/^POST .*\/pulls$/, async () => {
      hasDied = await worker.kill();
    });
    publisher.isWanted = true;
    await until(() => hasDied, PUBLISHING_MS, 100);
    publisher.isWanted = false;
    await worker.ready();
    return hasDied;
  },
};

export async function hasFailedWith({ sql }, code, since, runId = null) {
  const found = await sql(
    `select from session_events where type in ('turn.requeued', 'turn.stopped') and event->'failure'->>'code' = $1
       and (event->>'at')::float8 >= $2 and ($3::text is null or event->>'run_id' = $3) limit 1`,
    [code, since, runId],
  );
  return found.length > 0;
}

export const removeContainer = {
  name: "container removed",
  target: "docker",
  strike: (cluster) =>
    until(async () => {
      const turn = pick(
        await cluster.sql("select session_id from turns where status = 'running' and provider = 'docker'"),
      );
      // By its name, since one that began as a spare has no label of its session.
      const isIts = ({ State, Labels, Names }) => {
        const owner = { namespace: cluster.settings.namespace, deployment_id: Labels["turnkeep.deployment"] };
        return State === "running" && Names[0].startsWith(`/${computerName(owner, { ...turn, generation: "" })}`);
      };
      await cluster.docker.getContainer((await cluster.containers()).find(isIts).Id).remove({ force: true });
      return true;
    }, AIM_MS),
};

export const restartEngine = {
  name: "Docker engine restarted",
  target: "docker",
  strike: async (cluster) => {
    const running = async () => (await cluster.containers()).filter(({ State }) => State === "running");
    const before = await until(async () => (await running())[0], AIM_MS, 250);
    if (!before) return false;
    await once(connect(process.env.TURNKEEP_TEST_ENGINE_RESTARTER).resume(), "close");
    return (await running()).every(({ Id }) => Id !== before.Id);
  },
};
