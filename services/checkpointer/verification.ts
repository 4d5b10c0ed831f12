/** Judges each captured checkpoint, and tells the committer. It may be repeated at any point, with the same verdict. */
import type { Capture, RecoveryPoint } from "../../schemas/checkpoint.js";
import type { CheckpointCaptured, CommitterWork } from "../../schemas/internal.js";
import { subjects } from "../../schemas/subjects.js";
import type { Loop } from "../../shared/async.js";
import type { Bus } from "../../shared/bus/bus.js";
import { DamagedError } from "../../shared/checkpoint/bytes.js";
import { summariseChanges } from "../../shared/checkpoint/changes.js";
import { originOf } from "../../shared/checkpoint/manifest.js";
import type { PackSource } from "../../shared/checkpoint/pack-source.js";
import { verifyCapture } from "../../shared/checkpoint/verify.js";
import { TurnFailure, toFailure } from "../../shared/errors.js";
import type { Log } from "../../shared/service.js";
import { traced } from "../../shared/telemetry/steps.js";
import type { PackIndex } from "./pack-index.js";

const CONCURRENCY = 4;

export interface VerifierParts {
  readonly index: PackIndex;
  readonly source: PackSource;
  readonly bus: Bus;
  readonly log: Log;
}

export function attachVerifier(parts: VerifierParts): Loop {
  // The sweep repeats a hand-over that takes long, and a large checkpoint should not be verified twice at once.
  const underWay = new Set<string>();
  return parts.bus.consume(subjects.verify, CONCURRENCY, async (captured) => {
    const key = `${captured.epoch}:${captured.run_id}`;
    if (underWay.has(key)) return;
    underWay.add(key);
    await judge(parts, captured).finally(() => underWay.delete(key));
  });
}

async function judge(parts: VerifierParts, captured: CheckpointCaptured): Promise<void> {
  const { session_id, run_id, epoch } = captured;
  const { turn, recovery_point = null } = (await parts.index.readTurn(run_id)) ?? {};
  const capture = turn?.status === "committing" && turn.attempt?.epoch === epoch ? turn.report?.capture : null;
  if (!capture) return;

  const verifying = traced("checkpointer", "verify", captured, verify(parts, captured, capture, recovery_point));
  const verdict = await verifying.catch((error: unknown): CommitterWork => {
    // A store that does not answer says nothing about the checkpoint, which is tried again until its deadline.
    if (!(error instanceof TurnFailure) || error.code === "store_failed") throw error;
    parts.log.warn({ session_id, run_id, reason: error.message }, "rejected a checkpoint");
    const failure = toFailure(
      error instanceof DamagedError ? `The checkpoint failed verification. ${error.message}` : error,
      "checkpoint_rejected",
    );
    return { type: "checkpoint.rejected", v: 1, session_id, run_id, epoch, failure };
  });
  await parts.bus.store(subjects.commit, { session: session_id }, verdict);
}

async function verify(
  { index, source }: VerifierParts,
  { session_id, run_id, epoch }: CheckpointCaptured,
  capture: Capture,
  point: RecoveryPoint | null,
): Promise<CommitterWork> {
  const startedAt = performance.now();
  const location = capture.base === null ? null : await index.locate(capture.base);
  if (location === undefined) throw new DamagedError("The checkpoint that it builds on is gone.");
  const from = location && { location, conversations: point?.conversations ?? [] };
  const verified = await verifyCapture(source, capture, originOf(session_id, epoch), from);
  const changes = await summariseChanges(verified.reader, verified.base?.workspace, verified.manifest.workspace);
  await index.record(session_id, capture, verified.location);
  return {
    type: "checkpoint.verified",
    v: 1,
    session_id,
    run_id,
    epoch,
    checkpoint: capture.checkpoint,
    changes,
    verify_ms: performance.now() - startedAt,
  };
}
