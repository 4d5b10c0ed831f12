/** Chooses the worker that readies a session's computer ahead of a turn, and makes it the first to be offered that turn. */
import { randomInt } from "node:crypto";
import type { ComputerWanted, WantedReply } from "../../schemas/ready-ahead.js";
import { RefusedError } from "../../shared/base/errors.js";
import type { Queryable } from "../../shared/db/database.js";
import { readLiveWorkers } from "../../shared/db/reads.js";
import { noWorker } from "../../shared/session/decide-attempt.js";
import { sessionNotFound } from "../../shared/session/decide-request.js";
import { providerOf } from "./agents/resolver.js";
import type { SchedulerParts } from "./parts.js";
import { builtBase } from "./setup.js";

const notReady = (reason: string): WantedReply => ({ ready: false, reason });

export async function orderComputer(
  parts: SchedulerParts,
  db: Queryable,
  wanted: ComputerWanted,
): Promise<WantedReply> {
  const { settings, catalogue, tables, handOver } = parts;
  const { session_id, agent_id, afresh } = wanted;
  const agent = await catalogue.agentWithoutRun(wanted);
  if (!agent) return notReady("A factory makes this agent, and needs a run for that.");
  const provider = providerOf(settings, agent);
  const workers = (await readLiveWorkers(db)).flatMap((worker) => (worker.provider === provider ? [worker.id] : []));
  if (workers.length === 0) return notReady(noWorker(provider).message);
  const base = await builtBase(parts, agent);

  const { locked, result } = await tables.transact({ session_id }, async (locked, rows): Promise<WantedReply> => {
    const { live, turns, recovery_point, warm_worker } = locked.session;
    if (!live) throw new RefusedError("session_not_found", sessionNotFound(session_id).message);
    if (turns.length > 0) return notReady("A run is using the session.");
    const start = recovery_point?.checkpoint ?? base;
    if (start === undefined) return notReady("The agent's setup has not been built. Its first run does that.");
    const checkpoint = start === null ? null : await rows.locateCheckpoint(start);
    if (checkpoint === undefined) return notReady("The session's checkpoint is gone. Rewind to another run.");

    const run_id = recovery_point?.run ?? null;
    const order = {
      type: "computer.ordered",
      v: 1,
      session_id,
      agent_id,
      agent,
      run_id,
      checkpoint,
      conversation: recovery_point?.conversations.find((each) => each.agent_id === agent_id),
      questions: wanted.questions ?? agent.questions,
    } as const;
    const known = workers.find((id) => id === warm_worker);
    if (known && !afresh) return { worker_id: known, order };
    const worker_id = workers[randomInt(workers.length)] as string;
    locked.apply({ type: "expect_computer", worker_id });
    return { worker_id, order: { ...order, generation: locked.session.generation } };
  });
  handOver.afterCommit(locked);
  return result;
}
