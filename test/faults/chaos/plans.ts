// Which faults a run deals. There are two stages, because not every fault fits one deployment.
import * as servers from "./server-faults.js";
import {
  freezeWorker,
  KILLED,
  kill,
  killPublisher,
  PHASES,
  removeContainer,
  replaceWorker,
  restartEngine,
  rollingRestart,
} from "./service-faults.js";

const killsIn = (phases) => KILLED.flatMap((kind) => phases.map((phase) => kill(kind, phase)));
const SERVICES = ["scheduler", "committer", "checkpointer", "gateway", "sandbox-docker", "sandbox-local"];

const onOneMachine = { name: "folder store, one NATS server", store: "small folder", natsNodes: 1, publishes: true };
const spreadOut = { name: "S3, three NATS servers", store: "s3", natsNodes: 3, publishes: false };
const s3Faults = [servers.slowS3, servers.failingS3, servers.garbledS3, servers.rottenPack];
const cuts = [servers.cutCommit(true), servers.cutCommit(false)];
const freezes = [freezeWorker, servers.freezePostgres, servers.freezeNats];
const outages = [servers.restartPostgres, servers.restartNats(false), servers.restartNats(true), servers.fillStore];

/**
 * A stage deals each of its faults once, and with `seconds` deals them round after round until that time has passed.
 * Only a slow store makes a capture long enough to aim at, so those kills are on the second stage.
 */
export function stagesOf({ minutes = undefined, mayRestartEngine = false }) {
  const engine = mayRestartEngine ? [restartEngine] : [];
  const common = [
    ...freezes,
    replaceWorker,
    rollingRestart,
    killPublisher,
    removeContainer,
    ...cuts,
    ...outages,
    ...engine,
  ];
  if (minutes === undefined) {
    const kills = [
      kill("gateway", "queued"),
      kill("scheduler", "starting"),
      kill("worker", "running"),
      kill("checkpointer", "committing"),
      kill("committer", "committing"),
    ];
    const second = [kill("worker", "capturing"), servers.loseLeader, ...s3Faults];
    const short = { services: SERVICES, turnsPerFault: 1.5, seconds: 0, worker: { max_spare_computers: 0 } };
    return [
      { ...onOneMachine, ...short, faults: [...kills, ...common] },
      { ...spreadOut, ...short, faults: second },
    ];
  }
  const first = [...killsIn(PHASES.filter((phase) => phase !== "capturing")), ...common, ...cuts];
  const second = [
    ...killsIn(["capturing"]),
    ...[freezeWorker, replaceWorker, rollingRestart, servers.restartPostgres, servers.loseLeader],
    ...s3Faults,
    ...cuts,
  ];
  // Spares live twelve times as long as warm computers, and must be gone before the search for leftovers gives up.
  const worker = { warm_computer_seconds: 2.5 };
  const long = { services: [...SERVICES, "scheduler", "committer", "sandbox-docker"], turnsPerFault: 3, worker };
  return [
    { ...onOneMachine, ...long, seconds: minutes * 40, faults: first },
    { ...spreadOut, ...long, seconds: minutes * 20, faults: second },
  ];
}
