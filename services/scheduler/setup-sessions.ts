/** The sessions that work for an agent's `setup`. No user can see them, and each holds one run at a time. */

import type { AgentSettings } from "../../schemas/agent.js";
import { TurnRequested } from "../../schemas/requests.js";
import { fingerprint } from "../../shared/base/hash.js";
import { SETUP_OWNER } from "../../shared/session/reserved.js";
import type { RunRecord } from "../../shared/session/run-record.js";
import { providerOf } from "./agents/resolver.js";
import type { SchedulerParts } from "./parts.js";
import type { Candidate } from "./tables.js";

export interface Job {
  readonly script: string;
  readonly agent: AgentSettings;
}

/** One such session, as it stood at a moment. */
export interface SetupSession {
  readonly id: string;
  readonly now: number;
  readonly updated_at: number;
  readonly runs: number;
  /** The id of the run that has not ended. */
  readonly running: string | undefined;
  /** The newest run that completed. */
  readonly good: { readonly run_id: string; readonly checkpoint: string; readonly isStored: boolean } | undefined;
}

function runIdOf(session: Pick<SetupSession, "id">, number: number): string {
  return `${session.id}:${number}`;
}

export async function readSetupSession({ tables }: SchedulerParts, id: string): Promise<SetupSession> {
  const { result } = await tables.transact({ session_id: id }, async ({ session, now }, rows) => {
    const { run: run_id, checkpoint } = session.recovery_point ?? {};
    const isStored = !!checkpoint && (await rows.locateCheckpoint(checkpoint)) !== undefined;
    return {
      id,
      now,
      updated_at: session.updated_at,
      runs: session.last_session_seq,
      running: session.turns[0]?.run_id,
      good: run_id && checkpoint ? { run_id, checkpoint, isStored } : undefined,
    };
  });
  return result;
}

export async function lastEndedRun({ tables }: SchedulerParts, session: SetupSession): Promise<RunRecord | undefined> {
  const number = session.runs - (session.running ? 1 : 0);
  return number > 0 ? tables.readRun(runIdOf(session, number)) : undefined;
}

/** Returns the id of the run to wait for. That is another's, if one was started since `session` was read. */
export async function startJob(
  { tables, handOver, settings }: SchedulerParts,
  session: SetupSession,
  { turn: { fair_rank, policy } }: Candidate,
  { script, agent }: Job,
): Promise<string> {
  if (session.running) return session.running;
  const run_id = runIdOf(session, session.runs + 1);
  const request = TurnRequested.parse({
    type: "turn.requested",
    v: 1,
    run_id,
    session_id: session.id,
    user_id: SETUP_OWNER,
    agent_id: SETUP_OWNER,
    message: script,
    task: { kind: "command" },
  });
  const turn = {
    run_id,
    component: { type: "agent", id: SETUP_OWNER, name: "Setup" },
    cause: "command",
    encoding: "msgpack",
    adopt: null,
    step: null,
    provider: providerOf(settings, agent),
    fair_rank,
    policy,
  } as const;
  const { locked } = await tables.transact({ session_id: session.id }, async (held, rows) => {
    if (held.session.last_session_seq !== session.runs) return;
    held.apply({ type: "admit", user_id: SETUP_OWNER, details: {}, turn }, run_id);
    rows.addTurn(held, { request, fingerprint: fingerprint(request), origin: JSON.parse(JSON.stringify({ agent })) });
  });
  handOver.afterCommit(locked);
  return run_id;
}
