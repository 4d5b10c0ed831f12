import type { Settings } from "../../schemas/settings/index.js";
import { PackSource, readFromStore } from "../../shared/checkpoint/pack-source.js";
import { connectService } from "../../shared/connections.js";
import { type Running, startService } from "../../shared/service.js";
import { postgresPackIndex } from "./pack-index.js";
import { attachVerifier } from "./verification.js";

export function startCheckpointer(settings: Settings): Promise<Running> {
  return startService(async (onStop) => {
    const { db, bus, store, log, checkReady } = await connectService(settings, "checkpointer", onStop);
    const verifier = attachVerifier({
      index: postgresPackIndex(db),
      source: new PackSource(readFromStore(store)),
      bus,
      log,
    });
    onStop(() => verifier.stop());
    return { checkReady };
  });
}
