// One seed: clients send turns while faults strike, then the faults stop, and all must come to rest.
import { subjects } from "../../../schemas/subjects.js";
import { packKey } from "../../../shared/checkpoint/pack.js";
import { check } from "../checker.js";
import { emptyHistory } from "../history.js";
import { tollOf } from "../toll.js";
import { isMove, runsIn, viewsOf } from "../view.js";
import { Clients } from "./clients.js";
import { MemoryStore, restore } from "./computers.js";
import { steeringIn, stepsIn } from "./harness.js";
import { LATEST_MS, MemoryBus } from "./memory-bus.js";
import { MemoryDatabase } from "./memory-database.js";
import { FAULTS } from "./rates.js";
import { services, settings } from "./services.js";
import { enterWorld, Process, world } from "./world.js";

const STORM_MS = 12_000;
/** After the storm. No deadline that would end a forgotten turn is as short. */
const CALM_MS = 90_000;

/** With `crashAt`, the only fault is a crash of whichever service is about to take that step. */
export async function simulate(seed, { crashAt = undefined, pressure = {}, print = undefined } = {}) {
  enterWorld(seed, print);
  const [bus, db, store] = [new MemoryBus(), new MemoryDatabase(settings.queue), new MemoryStore()];
  const history = emptyHistory();
  const running = startServices({ bus, db, store, history, computers: new Set() }, crashAt);
  if (crashAt === undefined) {
    for (const [fault, most] of Object.entries(FAULTS))
      world.rates.set(fault, pressure[fault] ?? world.pick([0, world.random() * most]));
    world.after(STORM_MS, () => world.rates.clear());
  }
  const arrivals = new Set();
  bus.onRequest = ({ run_id }) => arrivals.add(run_id);
  bus.onCall = (subject, { session_id, run_id, epoch }) => {
    if (![subjects.start, subjects.progress, subjects.output].includes(subject)) return undefined;
    const session_epoch = db.session(session_id).state.epoch;
    return (answer) => (answer.held || answer.accepted) && history.writes.push({ run_id, epoch, session_epoch });
  };

  const clients = new Clients(bus, db);
  const { told } = clients;
  const isAtRest = () =>
    clients.areDone && db.outbox.size === 0 && [...running.values()].every((each) => each.isTidy?.() ?? true);
  await world.runUntil(() => isAtRest() || world.now > STORM_MS + CALM_MS);

  for (const [id, runs] of told) {
    // While the stream has lost nothing, its order is binding too.
    const inStream = world.fired["streams wiped"] ? [] : [...arrivals].filter((runId) => runId.startsWith(id));
    for (const run of runs) run.after = inStream[inStream.indexOf(run.run_id) - 1] ?? run.after;
    history.sessions.push(await readSession(db, store, id, runs));
  }
  const views = viewsOf(history);
  const problems = check(history, views).map(({ promise, detail }) => `${promise}: ${detail}`);
  if (!isAtRest()) problems.push("at rest: a client, a slot, a computer or an unpublished event is left");
  const events = history.sessions.flatMap((session) => session.events);
  if (events.some(({ id }) => !bus.published.has(id))) problems.push("at rest: an event was never published");
  const endings = [...db.runs.values()].map((run) => run.error_type ?? "completed");
  if (endings.includes("internal_error")) problems.push("clear reasons: a run ended with internal_error");
  const seen = { collections: db.collected };
  for (const what of events.map(nameOf)) if (what) seen[what] = (seen[what] ?? 0) + 1;
  return {
    problems,
    endings,
    seen,
    toll: tollOf(history, views),
    fired: world.fired,
    digest: world.digest.bind(world),
  };
}

/** The events that show what a run of seeds has reached. */
function nameOf(event) {
  if (event.type === "turn.saved") return "save points";
  if (event.type === "turn.parked") return "parked approvals";
  if (event.type === "turn.requeued" && event.going_on) return isMove(event) ? "planned moves" : "interruptions";
  return { fork: "forks", rewind: "rewinds" }[event.point?.cause];
}

function startServices(ports, crashAt) {
  const running = new Map();
  let started = 0;
  const start = (kind, afterMs) => {
    const process = Object.assign(new Process(`${kind}-${++started}`), { kind });
    world.after(afterMs, () => running.set(process, services[kind](ports)), process);
  };
  const end = (process) => {
    process.isDead = true;
    running.delete(process);
    start(process.kind, world.pick([10, 500, 3000]));
  };
  const stop = (process) => {
    process.isStopping = true;
    const stopped = () => running.get(process).stop();
    world.after(0, () => stopped().then(() => end(process)), process);
  };
  const restartOneByOne = async () => {
    for (const process of [...running.keys()]) {
      if (!process.isStopping) stop(process);
      do await world.sleep(300);
      while (!process.isDead);
    }
  };
  if (crashAt === undefined)
    world.after(world.between(0, STORM_MS / 2), () => world.strikes("rolling restart") && restartOneByOne());
  for (const kind of Object.keys(services)) for (let count = world.pick([1, 2]); count > 0; count--) start(kind, 0);

  // Chance alone too seldom brings a verified save point to the committer after its lease has ended.
  ports.bus.holdUp = (subject) => {
    if (subject !== subjects.recordSavePoint || !world.strikes("save point outlasts its worker")) return 0;
    for (const process of [...running.keys()]) if (process.kind === "worker" && !process.isStopping) end(process);
    return world.between(2000, LATEST_MS);
  };

  let steps = 0;
  world.onStep = () => {
    const process = world.current;
    if (steps++ === crashAt) world.fire("service crashes");
    if (steps - 1 === crashAt || world.strikes("service crashes")) return end(process);
    if (world.strikes("service freezes")) process.frozenUntil = world.now + world.pick([500, 3000, 3000, 12_000]);
    if (world.strikes("streams wiped")) ports.bus.wipe();
    if (world.strikes("clock steps back")) world.stepped += world.pick([2000, 600_000]);
    if (process.kind === "worker" && !process.isStopping && world.strikes("worker stops")) stop(process);
  };
  return running;
}

async function readSession(db, store, id, told) {
  const { state, events, points } = db.session(id);
  const read = async (pack, range) => store.read(packKey(pack.id), range);
  const open = async (checkpoint) => {
    if (checkpoint && !db.locate(checkpoint)) return { error: "It has been collected." };
    return (checkpoint ? restore(db.locate(checkpoint), read) : Promise.resolve({ file: "", transcript: "" })).then(
      ({ file, transcript }) => ({ file, conversation: runsIn(stepsIn(transcript)), steering: steeringIn(transcript) }),
      (error) => ({ error: error.message }),
    );
  };
  const save_points = [];
  for (const { run_id, save_point } of events.filter(({ type }) => type === "turn.saved"))
    save_points.push({ run_id, number: save_point.number, restored: await open(save_point.checkpoint) });
  return {
    id,
    told,
    events,
    save_points,
    row: state,
    recovery_points: points,
    run_events: db.runEvents,
    restored: await open(points.at(-1)?.checkpoint),
    ended: [...db.runs.values()].filter((run) => run.session_id === id),
    unfinished: db.turnsOf(id).map((row) => row.run_id),
  };
}
