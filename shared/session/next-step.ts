import { activeLease, isOfferable, type Turn } from "./state.js";

/** Who must act next for a turn to go on. It follows from the row alone, so a lost message can always be sent again. */
export type NextStep =
  | { readonly to: "workers"; readonly notBefore: number }
  | { readonly to: "worker"; readonly worker_id: string }
  | { readonly to: "checkpointer"; readonly epoch: number }
  | { readonly to: "committer" };

export function nextStep(turn: Turn): NextStep | null {
  const lease = activeLease(turn);
  if (lease) return turn.cancel ? { to: "worker", worker_id: lease.worker_id } : null;
  switch (turn.status) {
    case "queued":
      if (isOfferable(turn)) return { to: "workers", notBefore: turn.ready_at };
      return turn.ready_at === null ? null : { to: "committer" };
    case "committing": {
      const isMoot = turn.cancel !== null && !turn.report?.failure;
      return turn.attempt && !isMoot ? { to: "checkpointer", epoch: turn.attempt.epoch } : { to: "committer" };
    }
    case "stopping":
      return { to: "committer" };
    default:
      return null;
  }
}
