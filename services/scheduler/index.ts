import type { Settings } from "../../schemas/settings/index.js";
import { subjects } from "../../schemas/subjects.js";
import { repeat } from "../../shared/base/async.js";
import { HandOver } from "../../shared/bus/hand-over.js";
import { connectService } from "../../shared/service/connections.js";
import { passFor } from "../../shared/service/lease-pass.js";
import { type Running, startService } from "../../shared/service/service.js";
import { openCatalogue } from "./agents/open-catalogue.js";
import { keepBooks } from "./books.js";
import { placeEvents } from "./event-positions.js";
import { attachScheduler } from "./handlers.js";
import { removeCopies } from "./interactive.js";
import { offer } from "./offers.js";
import type { SchedulerParts } from "./parts.js";
import { ensureDeployment, postgresTables } from "./postgres-tables.js";
import { orderComputer } from "./ready-ahead.js";
import { runSchedules } from "./schedules/index.js";
import { sweepOnce } from "./sweep.js";

const SWEEP_MS = 250;
const KEEP_BOOKS_MS = 500;
const PLACE_EVENTS_MS = 200;
const REMOVE_COPIES_MS = 5000;
const MEND_STREAMS_MS = 3000;

export function startScheduler(settings: Settings): Promise<Running> {
  return startService(async (onStop) => {
    const connections = await connectService(settings, "scheduler", onStop, ensureDeployment);
    const { db, bus, log, deployment, checkReady, report } = connections;
    const handOver = new HandOver(bus, log, (head) => offer(bus, head));
    onStop(() => handOver.idle());
    const parts: SchedulerParts = {
      settings,
      bus,
      log,
      handOver,
      passFor: (settings.credentials ?? settings.company) && ((...lease) => passFor(deployment.secret, ...lease)),
      tables: postgresTables(db, settings),
      catalogue: await openCatalogue(settings, connections, onStop),
    };
    const loops = [
      ...attachScheduler(parts, deployment.id),
      bus.serve(subjects.computerWanted, {}, (wanted) => orderComputer(parts, db, wanted)),
      runSchedules(connections),
      repeat(SWEEP_MS, () => sweepOnce(parts), report),
      repeat(PLACE_EVENTS_MS, () => placeEvents(db), report),
      repeat(KEEP_BOOKS_MS, () => keepBooks(parts, db), report),
      repeat(REMOVE_COPIES_MS, () => removeCopies(db, bus), report),
      repeat(MEND_STREAMS_MS, () => bus.mendStreams(), report),
    ];
    onStop(() => Promise.all(loops.map((loop) => loop.stop())));
    await bus.flush();
    return { checkReady };
  });
}
