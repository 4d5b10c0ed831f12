import type { FailureCode } from "../../schemas/errors.js";
import { limits } from "../../schemas/limits.js";
import { isDialogue } from "../../schemas/questions.js";
import type { AttemptReport, FactOf, SessionEvent, SessionFact } from "../../schemas/session-events.js";
import { token } from "../base/hash.js";
import { activeLease, emptySession, type Session, type Turn } from "./state.js";

/** How long a worker has to report after a cancel, before the turn is ended without it. */
export const CANCEL_GRACE_MS = 15_000;

/** Workers keep their own deadlines, and can say more about a timeout. The scheduler gives them this long to do so. */
export const REPORT_GRACE_MS = 2000;

export const NOT_THE_TURNS_FAULT: ReadonlySet<FailureCode> = new Set(["worker_lost", "worker_stopped", "store_failed"]);

export function evolve(session: Session, event: SessionEvent): Session {
  return { ...evolveSession(session, event), seq: event.seq, updated_at: event.at };
}

export function fold(id: string, events: Iterable<SessionEvent>): Session {
  let session = emptySession(id);
  for (const event of events) session = evolve(session, event);
  return session;
}

/** Numbers a fact as the session's next event. */
export function stamp(session: Session, fact: SessionFact, at: number, causationId: string | null): SessionEvent {
  const seq = session.seq + 1;
  return {
    ...fact,
    v: 1,
    id: `${token(session.id)}.${seq}`,
    session_id: session.id,
    seq,
    causation_id: causationId,
    at,
  };
}

type TurnEvent = Exclude<Extract<SessionEvent, { run_id: string }>, { type: "turn.admitted" | "run.ended" }>;

function evolveSession(session: Session, event: SessionEvent): Session {
  switch (event.type) {
    case "session.created": {
      const { user_id, component, details } = event;
      return { ...session, live: true, user_id, component, details, created_at: event.at };
    }
    case "session.updated":
      return { ...session, details: { ...session.details, ...event.details } };
    case "session.deleted": {
      const { epoch, generation, last_session_seq } = event;
      return { ...emptySession(session.id), epoch, generation, last_session_seq };
    }
    case "computer.expected":
      return { ...session, warm_worker: event.worker_id, generation: event.generation };
    case "turn.admitted":
      return {
        ...session,
        component: session.component ?? event.component,
        last_session_seq: event.session_seq,
        turns: [...session.turns, admitted(event)],
      };
    case "budget.warned":
      return session;
    case "recovery_point.appended":
      return { ...session, recovery_point: event.point, warm_worker: event.warm_worker };
    case "run.ended":
      return { ...session, turns: session.turns.filter((turn) => turn.run_id !== event.run_id) };
    default:
      return {
        ...session,
        ...effectOnSession(session, event),
        turns: session.turns.map((turn) =>
          turn.run_id === event.run_id ? timed(turn, evolveTurn(turn, event), event.at) : turn,
        ),
      };
  }
}

function effectOnSession(session: Session, event: TurnEvent): Partial<Session> {
  if (event.type === "turn.continued" && event.allows)
    return { allowed: [...new Set([...(session.allowed ?? []), ...event.allows])].slice(-limits.sessionApprovals) };
  if (event.type === "turn.leased") return { epoch: event.epoch, generation: event.generation, warm_worker: null };
  // A warm start gives back the generation that its lease had reserved.
  if (event.type === "turn.started" && event.resumed) return { generation: session.generation - 1 };
  return {};
}

function timed(before: Turn, after: Turn, at: number): Turn {
  return after.deadline_at === before.deadline_at ? after : { ...after, timed_at: at };
}

function admitted(event: Extract<SessionEvent, { type: "turn.admitted" }>): Turn {
  const { run_id, session_seq, component, cause, provider, encoding, fair_rank, policy, adopt, step, at } = event;
  return {
    run_id,
    ...(event.user_id && { user_id: event.user_id }),
    ...(event.interactive && { interactive: event.interactive }),
    session_seq,
    component,
    cause,
    provider,
    encoding,
    fair_rank,
    policy,
    adopt,
    step,
    ...waiting(policy.wait_ms, at),
    created_at: at,
    attempts: 0,
    false_starts: 0,
    continuation: null,
    cancel: null,
  };
}

type Waiting = Pick<Turn, "status" | "since" | "ready_at" | "deadline_at" | "attempt" | "pause" | "report">;

function waiting(waitMs: number, at: number): Waiting {
  return {
    status: "queued",
    since: at,
    ready_at: null,
    deadline_at: at + waitMs,
    attempt: null,
    pause: null,
    report: null,
  };
}

function evolveTurn(turn: Turn, event: TurnEvent): Turn {
  const { policy, attempt } = turn;
  const { at } = event;
  const enter = (status: Turn["status"], forMs: number | null): Turn => ({
    ...turn,
    status,
    since: at,
    ready_at: null,
    pause: null,
    deadline_at: forMs === null ? null : at + forMs,
  });
  switch (event.type) {
    case "turn.readied":
      return { ...turn, ready_at: event.ready_at, provider: event.provider, step: event.step ?? turn.step };
    case "turn.retimed":
      return {
        ...turn,
        since: turn.since - event.back_ms,
        deadline_at: turn.deadline_at === null ? null : turn.deadline_at - event.back_ms,
        attempt: attempt && { ...attempt, leased_at: attempt.leased_at - event.back_ms },
      };
    case "turn.adopting":
      return enter("committing", null);
    case "turn.leased": {
      const { epoch, generation, worker_id, terms } = event;
      return {
        ...enter("starting", policy.start_ms + REPORT_GRACE_MS),
        attempt: { epoch, generation, worker_id, terms, resumed: false, leased_at: at },
        step: terms.route?.step ?? null,
        keeps_stopped_work: terms.keeps_stopped_work,
      };
    }
    case "turn.started":
      return {
        ...enter("running", (turn.run_left_ms ?? attempt?.terms.run_ms ?? 0) + REPORT_GRACE_MS),
        attempts: turn.attempts + (turn.going_on ? 0 : 1),
        continued: (turn.continued ?? 0) + (turn.going_on ? 1 : 0),
        attempt: attempt && { ...attempt, generation: event.generation, resumed: event.resumed },
        false_starts: 0,
        lost_starts: 0,
        damaged_starts: 0,
        run_left_ms: null,
        answered: turn.answered && { ...turn.answered, is_shown: true },
      };
    case "turn.saved":
      return {
        ...turn,
        saved: event.save_point,
        save_points: event.save_point.number,
        interruptions: 0,
        answered: hasHeardAnswer(turn) ? null : turn.answered,
      };
    case "turn.steered":
      return { ...turn, steering: [...(turn.steering ?? []), event.steering] };
    case "turn.paused":
      return {
        ...enter("paused", policy.approval_ms + (attempt ? REPORT_GRACE_MS : 0)),
        pause: { tools: event.tools, remaining_ms: Math.max(0, (turn.deadline_at ?? at) - at) },
        run_left_ms: runLeftMs(turn, at),
        answered: null,
      };
    case "turn.parked":
      return { ...turn, attempt: null, going_on: "paused" };
    case "turn.continued":
      return continued(turn, event, at);
    case "turn.resumed":
      return {
        ...turn,
        deadline_at: at + (runLeftMs(turn, at) ?? 0) + REPORT_GRACE_MS,
        run_left_ms: null,
        answered: turn.answered && isDialogue(turn.answered.call) ? { ...turn.answered, is_shown: true } : null,
      };
    case "turn.capturing":
      return {
        ...enter("capturing", policy.capture_ms + REPORT_GRACE_MS),
        run_left_ms: runLeftMs(turn, at),
        refuses_steering: true,
      };
    case "checkpoint.captured":
      return {
        ...enter("committing", turn.cancel ? CANCEL_GRACE_MS : policy.commit_ms),
        report: event.report,
        run_left_ms: runLeftMs(turn, at),
      };
    case "turn.cancel_requested": {
      const cancel = { stage: event.stage, reason: event.reason };
      return { ...turn, cancel, deadline_at: activeLease(turn) ? at + CANCEL_GRACE_MS : turn.deadline_at };
    }
    case "turn.requeued":
      return { ...turn, ...waiting(policy.wait_ms, at), ...requeued(turn, event) };
    case "turn.stopped": {
      const report: AttemptReport = {
        failure: event.failure,
        capture: null,
        kept_warm: false,
        timings_ms: event.timings_ms,
      };
      return { ...enter("stopping", null), report };
    }
    case "step.ended":
      return {
        ...turn,
        ...waiting(policy.wait_ms, at),
        ...FROM_THE_START,
        step: event.next,
        attempts: 0,
        false_starts: 0,
      };
  }
}

const FROM_THE_START = { saved: null, going_on: null, run_left_ms: null, answered: null, interruptions: 0 } as const;

/** The answer to a question or a plan is kept until a save point holds it, so that nobody is asked twice. */
export function hasHeardAnswer({ answered }: Turn): boolean {
  return Boolean(answered?.is_shown && isDialogue(answered.call));
}

/** Null before the turn has begun. */
export function runLeftMs({ run_left_ms, status, deadline_at }: Turn, at: number): number | null {
  if (typeof run_left_ms === "number") return run_left_ms;
  return status === "running" && deadline_at !== null ? Math.max(0, deadline_at - REPORT_GRACE_MS - at) : null;
}

function continued(turn: Turn, { continuation }: FactOf<"turn.continued">, at: number): Turn {
  const { attempt, pause, policy, step } = turn;
  const queued = { ...turn, ...waiting(policy.wait_ms, at), continuation };
  if (step?.confirm) return { ...queued, step: { ...step, confirm: false } };

  const [tool, answer] = [pause?.tools[0], continuation.answers[0]];
  const answered = tool && answer && { call: { ...tool, ...answer }, is_shown: false };
  if (!attempt) return { ...queued, answered };
  const running = { ...turn, status: "running", since: at, pause: null, continuation } as const;
  // A worker of the first release does not say when it has a slot again. Any other's clock waits for that.
  if (!attempt.terms.on_interruption)
    return { ...running, deadline_at: at + (pause?.remaining_ms ?? 0), run_left_ms: null };
  return { ...running, deadline_at: at + policy.wait_ms, answered };
}

function requeued(turn: Turn, { failure, going_on }: FactOf<"turn.requeued">): Partial<Turn> {
  if (going_on) {
    return {
      going_on: failure.code,
      run_left_ms: going_on.run_left_ms,
      attempts: turn.attempts + (going_on.run_left_ms === null ? 1 : 0),
      interruptions: (turn.interruptions ?? 0) + 1,
      saved: going_on.drops_save_point ? null : turn.saved,
      damaged_starts: 0,
    };
  }
  if (turn.status !== "starting") return FROM_THE_START;
  if (failure.code === "checkpoint_damaged") return { damaged_starts: (turn.damaged_starts ?? 0) + 1 };
  return NOT_THE_TURNS_FAULT.has(failure.code)
    ? { lost_starts: (turn.lost_starts ?? 0) + 1 }
    : { false_starts: turn.false_starts + 1 };
}
