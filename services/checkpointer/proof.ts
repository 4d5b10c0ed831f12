/** Proves a capture and lists it, whether it ends its turn or is a save point. It may be repeated, with the same result. */
import type { Capture, CheckpointLocation, RecoveryPoint } from "../../schemas/checkpoint.js";
import type { Failure } from "../../schemas/errors.js";
import { TurnFailure, toFailure } from "../../shared/base/errors.js";
import type { Bus } from "../../shared/bus/bus.js";
import { DamagedError } from "../../shared/checkpoint/bytes.js";
import type { PackSource } from "../../shared/checkpoint/pack-source.js";
import { type Verified, verifyCapture } from "../../shared/checkpoint/verify.js";
import { type Guard, SUSPECT_AFTER_MS } from "../../shared/db/crash-guard.js";
import type { Log } from "../../shared/service/service.js";
import type { Turn } from "../../shared/session/state.js";
import { isLarge, type Lanes } from "./lanes.js";
import { BaseMovedError, type PackIndex } from "./pack-index.js";

/** Against a base that moves each time. After these, the hand-over is repeated later. */
const MAX_TRIES = 4;

const SET_ASIDE =
  "The checkpointer ended twice while it verified this turn's checkpoint, so that was set aside. Give the " +
  "checkpointer more memory, or exclude some files, and send the request again.";

export interface VerifierParts {
  readonly index: PackIndex;
  readonly source: PackSource;
  readonly bus: Bus;
  readonly log: Log;
  readonly guard?: Guard;
  readonly onImportJudged?: (sessionId: string, runId: string) => void;
  readonly onRecorded?: (sessionId: string, location: CheckpointLocation) => void;
}

export interface Claim {
  readonly attempt: { readonly session_id: string; readonly run_id: string; readonly epoch: number };
  readonly capture: Capture;
  readonly origin: string;
  readonly turn: Turn;
  /** Where the turn began. */
  readonly point: RecoveryPoint | null;
  /** Since the turn's status last changed. */
  readonly waitedMs?: number;
  isWanted(): Promise<boolean>;
}

/** `inspect` may read more of the checkpoint, once it is proved. */
export async function prove<Found>(
  { index, source, guard, onRecorded }: VerifierParts,
  lanes: Lanes,
  { attempt, capture, origin, turn, point, waitedMs = 0, isWanted }: Claim,
  inspect: (verified: Verified) => Promise<Found>,
): Promise<Found> {
  const locateBase = async () => (capture.base === null ? null : index.locate(capture.base));
  const stillWanted = async (): Promise<void> => {
    if (!(await isWanted())) throw new Error("The turn has ended.");
  };
  const atStart = point?.conversations ?? [];
  if (turn.saved && capture.base !== turn.saved.checkpoint)
    throw new DamagedError("It does not build on the turn's newest save point.");
  for (let tries = 1; ; tries++) {
    const location = await locateBase();
    if (location === undefined) throw new DamagedError("The checkpoint that it builds on is gone.");
    const from = location && { location, conversations: turn.saved?.conversations ?? atStart, atStart };
    try {
      const read = async (isSetAside: boolean): Promise<{ proved: CheckpointLocation; found: Found }> => {
        if (isSetAside) throw new TurnFailure("checkpoint_rejected", SET_ASIDE);
        const verified = await verifyCapture(source, capture, origin, from, stillWanted);
        return { proved: verified.location, found: await inspect(verified) };
      };
      const isSuspect = isLarge(capture) || waitedMs > SUSPECT_AFTER_MS;
      const { proved, found } = await lanes.run(capture, () =>
        guard && isSuspect ? guard.run(capture.checkpoint, read) : read(false),
      );
      await index.record(attempt.session_id, capture, proved, attempt.epoch);
      onRecorded?.(attempt.session_id, proved);
      return found;
    } catch (error) {
      // The base's old packs may even have been deleted, which looks like damage.
      const hasMoved =
        error instanceof BaseMovedError ||
        (error instanceof DamagedError && JSON.stringify(await locateBase()) !== JSON.stringify(location));
      if (!hasMoved) throw error;
      if (tries === MAX_TRIES) throw new BaseMovedError("The base checkpoint's packs keep changing.");
    }
  }
}

/** Throws the error again if it says nothing about the checkpoint, as when the store does not answer. */
export function rejectionFor(log: Log, { session_id, run_id }: Claim["attempt"], error: unknown): Failure {
  if (!(error instanceof TurnFailure) || error.code === "store_failed") throw error;
  log.warn({ session_id, run_id, reason: error.message }, "rejected a checkpoint");
  const reason = error instanceof DamagedError ? `The checkpoint failed verification. ${error.message}` : error;
  return toFailure(reason, "checkpoint_rejected");
}
