import type { Answer, ComponentType, TurnRequestedInput } from "../../schemas/requests.js";
import type { RunEvent, RunQueued } from "../../schemas/run-events.js";

/** All that it takes to find a run again, from any process. */
export interface RunRef {
  readonly run_id: string;
  readonly session_id: string;
  readonly agent_id: string;
  /** Defaults to `agent`. */
  readonly component_type?: ComponentType;
}

export type Accepted = Pick<RunQueued, "session_seq" | "waiting_on" | "status" | "warning">;

/** NATS or HTTP. Each method rides out lost connections until its signal fires, and throws `RefusedError` when told no. */
export interface Transport {
  submit(request: TurnRequestedInput, signal: AbortSignal): Promise<Accepted>;
  /** In order, each once, up to the run's final event. */
  events(run: RunRef, fromIndex: number, signal: AbortSignal): AsyncIterable<RunEvent>;
  cancel(run: RunRef, signal: AbortSignal): Promise<void>;
  continue(run: RunRef, answers: readonly Answer[], signal: AbortSignal): Promise<void>;
  close(): Promise<void>;
}
