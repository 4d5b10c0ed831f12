/** Judges each captured checkpoint and save point, and tells the committer. */
import type { Changes } from "../../schemas/checkpoint.js";
import type { CheckpointCaptured, CommitterWork, SavePointCaptured, SavePointReply } from "../../schemas/internal.js";
import { subjects } from "../../schemas/subjects.js";
import type { Loop } from "../../shared/base/async.js";
import { summariseChanges } from "../../shared/checkpoint/diff/changes.js";
import { originOf } from "../../shared/checkpoint/manifest.js";
import { CheckpointReader } from "../../shared/checkpoint/reader.js";
import type { Verified } from "../../shared/checkpoint/verify.js";
import { holdsLease } from "../../shared/session/state.js";
import { traced } from "../../shared/telemetry/steps.js";
import { isLarge, Lanes } from "./lanes.js";
import type { PackIndex } from "./pack-index.js";
import { type Claim, prove, rejectionFor, type VerifierParts } from "./proof.js";

const CONCURRENCY = 16;
/** Further large ones are left to the sweep, or they would take every place. */
const MAX_LARGE = CONCURRENCY / 2;

export function attachVerifier(parts: VerifierParts): Loop {
  const lanes = new Lanes();
  // What takes long is asked for again, and a large checkpoint should not be verified twice at once.
  const endings = new Set<string>();
  const savePoints = new Map<string, Promise<SavePointReply>>();
  const loops = [
    parts.bus.consume(subjects.verify, CONCURRENCY, async (captured) => {
      const key = `${captured.epoch}:${captured.run_id}`;
      if (endings.has(key)) return;
      endings.add(key);
      await judgeEnding(parts, lanes, captured).finally(() => endings.delete(key));
    }),
    parts.bus.serve(subjects.verifySavePoint, {}, (captured) => {
      const key = `${captured.epoch}:${captured.serial}:${captured.run_id}`;
      const judging =
        savePoints.get(key) ?? judgeSavePoint(parts, lanes, captured).finally(() => savePoints.delete(key));
      savePoints.set(key, judging);
      return judging;
    }),
  ];
  return { stop: async () => void (await Promise.all(loops.map((loop) => loop.stop()))) };
}

/** The capture that still waits for its verdict, if any. */
async function awaitingVerdict(index: PackIndex, attempt: CheckpointCaptured): Promise<Claim | undefined> {
  const { session_id, run_id, epoch } = attempt;
  const { turn, recovery_point: point = null, now } = (await index.readTurn(run_id)) ?? {};
  const capture = turn?.status === "committing" && turn.attempt?.epoch === epoch ? turn.report?.capture : null;
  if (!turn || !capture) return undefined;
  const isWanted = async (): Promise<boolean> => (await awaitingVerdict(index, attempt)) !== undefined;
  const waitedMs = now && now - turn.since;
  return { attempt, capture, origin: originOf(session_id, epoch), turn, point, waitedMs, isWanted };
}

async function judgeEnding(parts: VerifierParts, lanes: Lanes, captured: CheckpointCaptured): Promise<void> {
  const { session_id, run_id, epoch } = captured;
  const claim = await awaitingVerdict(parts.index, captured);
  if (!claim || (isLarge(claim.capture) && lanes.largeCount >= MAX_LARGE)) return;

  const startedAt = performance.now();
  const about = { v: 1, session_id, run_id, epoch } as const;
  const proving = prove(parts, lanes, claim, (verified) => changesOfTurn(parts, claim, verified));
  const verdict = await traced("checkpointer", "verify", captured, proving).then(
    (changes): CommitterWork => ({
      type: "checkpoint.verified",
      ...about,
      checkpoint: claim.capture.checkpoint,
      changes,
      verify_ms: performance.now() - startedAt,
    }),
    (error): CommitterWork => ({
      type: "checkpoint.rejected",
      ...about,
      failure: rejectionFor(parts.log, captured, error),
    }),
  );
  if (claim.turn.cause === "import") parts.onImportJudged?.(session_id, run_id);
  await parts.bus.store(subjects.commit, { session: session_id }, verdict);
}

/** Against the files that the turn began with, whose packs a save point's list may have left behind. */
async function changesOfTurn(
  { index, source }: VerifierParts,
  { turn: { saved } }: Claim,
  { reader, base, manifest }: Verified,
): Promise<Changes> {
  const after = { reader, root: manifest.workspace };
  if (!saved?.start) return summariseChanges({ reader, root: saved ? undefined : base?.workspace }, after);
  const location = await index.locate(saved.start);
  if (!location) return { total: 0, files: [], incomplete: true };
  const earlier = await CheckpointReader.open(source, location.packs);
  return summariseChanges({ reader: earlier, root: (await earlier.manifest(saved.start)).workspace }, after);
}

async function judgeSavePoint(
  parts: VerifierParts,
  lanes: Lanes,
  captured: SavePointCaptured,
): Promise<SavePointReply> {
  const { session_id, run_id, epoch, serial, capture, notes } = captured;
  const { turn, recovery_point: point = null } = (await parts.index.readTurn(run_id)) ?? {};
  const newest = turn?.saved ?? null;
  if (!holdsLease(turn, epoch) || newest?.checkpoint === capture.checkpoint) return { newest };

  const isWanted = async (): Promise<boolean> => holdsLease((await parts.index.readTurn(run_id))?.turn, epoch);
  const claim = { attempt: captured, capture, origin: originOf(session_id, epoch, serial), turn, point, isWanted };
  try {
    await prove(parts, lanes, claim, async () => {});
  } catch (error) {
    return { newest, failure: rejectionFor(parts.log, captured, error) };
  }
  const verified = { type: "save_point.verified", v: 1, session_id, run_id, epoch, capture, notes } as const;
  return parts.bus.call(subjects.recordSavePoint, {}, verified);
}
