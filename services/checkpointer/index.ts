import type { Settings } from "../../schemas/settings/index.js";
import { LAST_GOOD_MS } from "../../schemas/storage.js";
import { subjects } from "../../schemas/subjects.js";
import { InFlight, KeyedQueue, type Loop, repeat } from "../../shared/base/async.js";
import { describeError } from "../../shared/base/errors.js";
import { PackSource, readFromStore } from "../../shared/checkpoint/pack-source.js";
import { CrashGuard } from "../../shared/db/crash-guard.js";
import { connectService } from "../../shared/service/connections.js";
import { keepHeapSmall } from "../../shared/service/heap.js";
import { type Running, startService } from "../../shared/service/service.js";
import { collect } from "./collection.js";
import { startCompactor } from "./compaction.js";
import { removeImportUpload } from "./import-uploads.js";
import { Inspector } from "./inspector.js";
import { postgresPackIndex } from "./pack-index.js";
import { setPin } from "./pins.js";
import { attachVerifier } from "./verification.js";

export function startCheckpointer(settings: Settings): Promise<Running> {
  keepHeapSmall();
  return startService(async (onStop) => {
    const { db, bus, store, log, checkReady, report } = await connectService(settings, "checkpointer", onStop);
    const stopping = new AbortController();
    const parts = { db, store, log, source: new PackSource(readFromStore(store)), signal: stopping.signal };
    const compactor = startCompactor(parts);
    // One search at a time, since each holds a whole pack.
    const searches = new KeyedQueue();
    const guard = new CrashGuard(db, "checkpointer");
    onStop(() => guard.stop());
    const removals = new InFlight();
    onStop(() => removals.idle());
    const onImportJudged = (session_id: string, run_id: string): void => {
      const leave = (error: unknown): void =>
        log.debug({ session_id, run_id, reason: describeError(error) }, "left an upload to collection");
      removals.add(removeImportUpload(parts, session_id, run_id).catch(leave));
    };
    const loops: Loop[] = [
      compactor,
      attachVerifier({
        index: postgresPackIndex(db),
        source: parts.source,
        bus,
        log,
        guard,
        onImportJudged,
        onRecorded: compactor.consider,
      }),
      bus.serve(subjects.pin, {}, async (command) => {
        await setPin(db, command);
        return { done: true as const };
      }),
      bus.serve(subjects.lastGood, {}, async ({ session_id, damaged }) => {
        const giveUp = new AbortController();
        const timer = setTimeout(() => giveUp.abort(), LAST_GOOD_MS);
        const search = () => new Inspector({ ...parts, signal: giveUp.signal }).lastGood(session_id, damaged);
        return { last_good: await searches.run("", search).finally(() => clearTimeout(timer)) };
      }),
    ];

    const { retention } = settings;
    if (retention.collect_every_seconds > 0) {
      const collectOnce = async (): Promise<void> => log.info(await collect(parts, retention), "collected garbage");
      loops.push(
        repeat(
          retention.collect_every_seconds * 1000,
          collectOnce,
          (error) => stopping.signal.aborted || report(error),
        ),
      );
    }
    onStop(() => {
      stopping.abort();
      return Promise.all(loops.map((loop) => loop.stop()));
    });
    return { checkReady };
  });
}
