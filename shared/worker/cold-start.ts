/** Gets a computer for a session that has none, and restores its checkpoint there. */
import type { Prepare } from "../../schemas/frames.js";
import { abortable, within } from "../base/async.js";
import { describeError } from "../base/errors.js";
import type { ReadPack } from "../checkpoint/pack-source.js";
import type { Log } from "../service/service.js";
import type { Computer } from "./computer.js";
import type { ComputerPool } from "./computer-pool.js";
import type { ComputerSpec } from "./provider.js";
import type { Spare } from "./spares.js";

/** How long a computer that was idle has to answer before a new one is made. */
export const HEALTH_CHECK_MS = 5000;

export interface ColdStart {
  readonly pool: ComputerPool;
  readonly log: Log;
  readonly spec: ComputerSpec;
  readonly request: Omit<Prepare, "op">;
  readonly read: ReadPack;
  readonly signal: AbortSignal;
  /** Told of the computer as soon as there is one. If the start fails, the caller destroys it. */
  hold(computer: Computer | undefined): void;
  timed?<Result>(phase: "create" | "restore", work: Promise<Result>): Promise<Result>;
}

export async function startCold(start: ColdStart): Promise<Computer> {
  const { pool, log, spec, request, signal } = start;
  const spare = pool.spares.take(spec.agent, request.restore?.id ?? null);
  if (!spare) return startNew(start);
  try {
    return await startOnSpare(start, spare);
  } catch (error) {
    start.hold(undefined);
    await spare.discard();
    signal.throwIfAborted();
    // If the fault is the checkpoint's, the new computer meets it too, and reports it.
    log.info({ session_id: spec.session_id, reason: describeError(error) }, "the spare computer is unusable");
    return startNew(start);
  }
}

async function startOnSpare(start: ColdStart, { ready, holds }: Spare): Promise<Computer> {
  const { pool, spec, request, read, signal, timed = (_, work) => work } = start;
  const computer = await timed("create", abortable(ready, signal));
  start.hold(computer);
  const taking = Promise.all([pool.assign(computer, spec), computer.checkProtocol()]);
  const taken = within(HEALTH_CHECK_MS, taking, () => new Error("It does not answer."));
  const restored = computer.prepare(holds ? { ...request, restore: null } : request, read);
  await timed("restore", abortable(Promise.all([taken, restored]), signal));
  return computer;
}

async function startNew(start: ColdStart): Promise<Computer> {
  const { pool, spec, request, read, signal, timed = (_, work) => work } = start;
  const make = async (): Promise<Computer> => {
    const made = await pool.create(spec, signal);
    start.hold(made);
    await abortable(made.checkProtocol(), signal);
    return made;
  };
  const computer = await timed("create", make());
  await timed("restore", abortable(computer.prepare(request, read), signal));
  return computer;
}
