import { KiB, limits } from "../../schemas/limits.js";
import { TurnRequested, type TurnRequestedInput } from "../../schemas/requests.js";
import { finalStatus, isPause, type RunQueued } from "../../schemas/run-events.js";
import { RefusedError } from "../../shared/base/errors.js";
import { type RunAddress, RunFeed } from "../../shared/bus/run-feed.js";
import { checked } from "../../shared/bus/versions.js";
import { readReplayPage, readRunStanding } from "../../shared/db/reads.js";
import { refuseIfDiskIsFull } from "../../shared/service/disk.js";
import { signTrusted } from "../../shared/service/trusted.js";
import { traced } from "../../shared/telemetry/steps.js";
import { encodedSize } from "./command.js";
import type { Gateway } from "./context.js";
import { HttpError } from "./http-errors.js";
import { checkStartByAgent, signAsker } from "./mcp/askers.js";
import { type Caller, hasClaims } from "./people/caller.js";

/** A reader that has stalled keeps its page in memory. */
const STREAM_PAGE_BYTES = 128 * KiB;
const ACCEPT_MS = 30_000;

export function openFeed({ bus, db }: Gateway, run: RunAddress): RunFeed {
  return new RunFeed(bus, run, (fromIndex) => readReplayPage(db, run, fromIndex, STREAM_PAGE_BYTES));
}

/** Resolves once the run is accepted. A token's claims go with it, signed. Whoever calls closes the feed. */
export async function submit(
  gateway: Gateway,
  input: Omit<TurnRequestedInput, "type" | "v">,
  caller?: Caller,
): Promise<{ feed: RunFeed; queued: RunQueued }> {
  const request = checked(TurnRequested, { type: "turn.requested", v: 1, ...input });
  if (caller && hasClaims(caller))
    request.trusted = signTrusted(gateway.deployment.secret, request, { ...caller, scopes: [...caller.scopes] });
  if (caller) await checkStartByAgent(gateway, request, caller);
  if (caller && gateway.settings.company && !request.task) request.asker = signAsker(gateway, request, caller);
  const bytes = encodedSize(request);
  if (bytes > limits.requestBytes) {
    const message = `The request has ${bytes} bytes; the limit is ${limits.requestBytes}. Send long text as a file.`;
    throw new RefusedError("request_too_large", message);
  }
  refuseIfDiskIsFull();
  const feed = openFeed(gateway, { session_id: request.session_id, run_id: request.run_id });
  try {
    const accepted = feed.submit(request, AbortSignal.timeout(ACCEPT_MS));
    return { feed, queued: await traced("gateway", "submit", request, accepted) };
  } catch (error) {
    feed.close();
    if (error instanceof RefusedError) throw error;
    throw new HttpError(
      503,
      `No scheduler answered. Run ${request.run_id} may still be accepted: poll it, or retry with an Idempotency-Key.`,
    );
  }
}

/** Waits until the run has ended or paused, and closes the feed. */
export async function settled({ db }: Gateway, feed: RunFeed): Promise<void> {
  try {
    for await (const event of feed.events()) {
      const run = finalStatus(event) || isPause(event) ? await readRunStanding(db, event.run_id) : undefined;
      if (run && run.status !== "RUNNING") return;
    }
    throw new RefusedError("run_not_found", `Run ${feed.run.run_id} was deleted with its session.`);
  } finally {
    feed.close();
  }
}
