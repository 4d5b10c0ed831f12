// One stage of a chaos run: load, faults, calm, and the verdict.
import { within } from "../../../shared/base/async.js";
import { startForge } from "../../forge/support.js";
import { check } from "../checker.js";
import { startCluster } from "../cluster/cluster.js";
import { until } from "../cluster/waiting.js";
import { tollOf } from "../toll.js";
import { runsIn, viewsOf } from "../view.js";
import { dropComputer } from "./computers.js";
import { dealFaults, STUCK_MS } from "./dealer.js";
import { readSession, restoreSession } from "./evidence.js";
import { holdings, leftovers } from "./leftovers.js";
import { agents, Load } from "./load.js";
import { startOutside } from "./outside.js";
import { Publisher, publisherSettings } from "./publishing.js";
import { standstillsOf } from "./standstills.js";

/** Counts that show that a stage has tested what it claims to. */
const EXERCISED = ["from_save_points", "steering_delivered", "questions_answered"];

const SETTINGS = {
  queue: { lease_seconds: 5, redrive_seconds: 1, retry_delay_seconds: 0.1 },
  retention: { max_count: 2, stopped_work_days: 0, collect_every_seconds: 4, grace_seconds: 2 },
};

/** It has passed where `problems` is empty. */
export async function runStage(stage, { say = () => {}, signal = new AbortController().signal } = {}) {
  const [outside, forge] = await Promise.all([startOutside(), stage.publishes ? startForge() : undefined]);
  try {
    const settings = {
      ...SETTINGS,
      worker: { drain_seconds: 20, paused_computer_seconds: 2, ...stage.worker },
      models: outside.models,
      agents: { ...agents, ...(forge && publisherSettings) },
      upstreams: { witness: outside.upstream, ...(forge && { forge: forge.upstream }) },
    };
    if (forge) outside.history.keys.push(forge.upstream.token);
    const cluster = Object.assign(await startCluster({ ...stage, settings }), { forge });
    const report = await hurt(cluster, outside, stage, say, signal).finally(cluster.stop);
    report.problems.push(...cluster.services.flatMap((service) => service.surprises));
    return report;
  } finally {
    outside.stop();
    await forge?.stop();
  }
}

async function hurt(cluster, outside, stage, say, signal) {
  const { history } = outside;
  const project = await cluster.forge?.project(cluster.folder);
  const consumers = async () => (await holdings(cluster))["NATS consumers"] >= 6;
  await until(consumers, undefined, 200);
  const fresh = await holdings(cluster);
  const startedAt = Date.now();
  const load = new Load(cluster, outside);
  const publisher = project && new Publisher(cluster, project, load);
  const report = { stage: stage.name, fired: {}, problems: [] };
  const seconds = () => Math.round((Date.now() - startedAt) / 1000);
  const count = () => Object.values(report.fired).reduce((sum, each) => sum + each, 0);
  const progress = setInterval(
    () => say(`${seconds()} s: ${load.ended} turns ended, ${load.completed} completed, ${count()} faults`),
    15_000,
  );
  try {
    await dealFaults({ ...cluster, publisher }, load, stage, report, signal);
    const resting = Promise.all([load.stop(), publisher?.running]);
    await within(STUCK_MS, resting, () => new Error()).catch(() => report.problems.push("A client still waits."));
  } finally {
    clearInterval(progress);
    void load.stop();
  }
  Object.assign(report, { seconds: seconds(), turns: load.ended, faults: count() });

  history.sessions = await Promise.all(load.sessions.map((session) => readSession(cluster, session)));
  // A session that takes no more turns is found here too.
  const unrestored = history.sessions.entries();
  const restoreInTurn = async () => {
    for (const [at, session] of unrestored) {
      const restored = within(STUCK_MS, restoreSession(cluster, load.sessions[at], outside), () => new Error());
      session.restored = await restored.catch(() => ({ error: "No turn runs in it." }));
      await dropComputer(cluster, session.id);
    }
  };
  await Promise.all([restoreInTurn(), restoreInTurn(), restoreInTurn()]);
  const views = viewsOf(history);
  report.problems.push(...load.errors, ...check(history, views).map(({ promise, detail }) => `${promise}: ${detail}`));
  report.problems.push(...((await publisher?.check()) ?? []));
  const toll = { ...tollOf(history, views), publishes: publisher?.publishes ?? 0 };
  for (const count of ["failed", "failed_after_three_interruptions"]) toll[count] += publisher?.givenUp ?? 0;
  toll.runs += toll.publishes + (publisher?.givenUp ?? 0);
  for (const count of EXERCISED) if (toll[count] === 0) report.problems.push(`The run has no ${count}.`);
  Object.assign(report, await tally(cluster, history, load, report.problems), {
    toll,
    standstills: standstillsOf(views),
  });

  let left = ["The deployment could not be inspected."];
  const isTidy = async () => {
    const sessions = await cluster.sql("select id from sessions");
    await Promise.all(sessions.map(({ id }) => dropComputer(cluster, id)));
    left = leftovers(fresh, await holdings(cluster));
    return left.length === 0;
  };
  await until(isTidy, 60_000, 500);
  report.problems.push(...left);
  cluster.evidence.keep = report.problems.length > 0 || cluster.services.some(({ surprises }) => surprises.length > 0);
  return { ...report, logs: cluster.evidence.keep ? cluster.folder : undefined };
}

/** Counts the endings, and makes sure that the run has tested what it claims to. */
async function tally({ insist }, history, load, problems) {
  const runs = history.sessions.flatMap((session) => session.ended);
  const endings = {};
  for (const { error_type = "completed", run_id, content } of runs) {
    endings[error_type] = (endings[error_type] ?? 0) + 1;
    if (error_type === "internal_error") problems.push(`${run_id} failed without a clear reason: ${content}`);
  }
  const witnessed = new Set(runsIn(history.executions));
  const unseen = runs.filter((run) => run.status === "COMPLETED" && !witnessed.has(run.run_id));
  if (unseen.length > 0)
    problems.push(`${unseen.length} runs completed unseen from outside, such as ${unseen[0].run_id}.`);
  if (!history.surroundings.some((text) => text.includes("PATH=")))
    problems.push("No computer showed its environment, so none was searched for keys.");
  if (load.completed * 2 < load.ended) problems.push("Fewer than half of the turns completed.");

  const captures = history.sessions.flatMap(({ events }) =>
    events.flatMap((event) => event.report?.capture?.new_packs.map((pack) => [event.run_id, pack.id]) ?? []),
  );
  const completed = new Set(runs.filter((run) => run.status === "COMPLETED").map((run) => run.run_id));
  const packs = captures.filter(([runId]) => completed.has(runId)).map(([, id]) => id);
  const gone = async () => packs.length - (await insist("select from packs where id = any($1)", [packs])).length;
  const packs_collected = await until(gone, 60_000, 500);
  if (!packs_collected) problems.push("Collection removed nothing.");
  return { endings, warm: runs.filter((run) => run.metadata.sandbox.resumed).length, packs_collected };
}
