import { setMaxListeners } from "node:events";
import { subjects } from "../../../schemas/subjects.js";
import { InFlight, type Loop, repeat } from "../../../shared/base/async.js";
import { watchClock } from "../../../shared/db/clock-watch.js";
import type { Connections } from "../../../shared/service/connections.js";
import { changeSchedule } from "./commands.js";
import { fireDue, retimeSchedules } from "./firing.js";
import { claimDue, drive, retimeFirings, settle } from "./runs.js";

const TICK_MS = 500;
const MAX_SENDING = 64;
const ANY_WORK = `select where exists (select from firings where due_at is not null)
  or exists (select from schedules where next_run_at <= (select now_ms()))`;

/** Every scheduler does all of this. */
export function runSchedules({ db, bus, deployment, report }: Connections): Loop {
  const parts = { db, bus, secret: deployment.secret };
  const sending = new InFlight();
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const tick = async (): Promise<void> => {
    if ((await db.query(ANY_WORK)).length === 0) return;
    await settle(parts);
    await fireDue(db, parts.secret);
    for (const firing of await claimDue(parts, MAX_SENDING - sending.size))
      sending.add(drive(parts, firing, stopping.signal).catch(report));
  };
  const loops = [
    bus.serve(subjects.schedule, {}, (command) => changeSchedule(parts, command)),
    repeat(TICK_MS, tick, report),
    watchClock(db, () => Promise.all([retimeFirings(parts), retimeSchedules(db)]), report),
  ];
  return {
    stop: async () => {
      await Promise.all(loops.map((loop) => loop.stop()));
      stopping.abort();
      await sending.idle();
    },
  };
}
