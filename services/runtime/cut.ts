import { setImmediate as nextLoop, setTimeout as sleep } from "node:timers/promises";
import type { TranscriptWatch } from "./harness/transcript-watch.js";
import { type Frozen, freeze } from "./processes.js";

const WAIT_LIMIT_MS = 2000;
const STOP_WAIT_LIMIT_MS = 1000;
const WAIT_MS = 5;

/** Claude Code writes its transcript up to a tenth of a second late. Killed sooner, it would forget its last step. */
export async function letWrite(watch: TranscriptWatch): Promise<void> {
  const giveUpAt = performance.now() + STOP_WAIT_LIMIT_MS;
  while (!watch.isWritten() && performance.now() < giveUpAt) await sleep(WAIT_MS);
}

/** Freezes the computer at a moment when its transcripts hold all that the harness has reported, if one comes soon. */
export async function freezeAtCut(watch: TranscriptWatch): Promise<Frozen | undefined> {
  for (const giveUpAt = performance.now() + WAIT_LIMIT_MS; performance.now() < giveUpAt; await sleep(WAIT_MS)) {
    if (!watch.isWritten()) continue;
    const frozen = await freeze();
    if (!frozen) return undefined;
    let isWritten = false;
    try {
      // What the harness wrote before it stopped is still in its pipe.
      await nextLoop();
      await nextLoop();
      isWritten = watch.isWritten();
    } finally {
      if (!isWritten) frozen.thaw();
    }
    if (isWritten) return frozen;
  }
  return undefined;
}
