/** How a service marks a step of a turn for its trace. While nothing listens, that costs one check. */
import { channel } from "node:diagnostics_channel";

export interface StepOf {
  readonly session_id: string;
  readonly run_id: string;
  /** Set for the steps of one attempt. */
  readonly epoch?: number;
  /** The caller's own trace, which the turn's trace links to. */
  readonly traceparent?: string;
}

export interface TimedStep {
  readonly service: string;
  readonly name: string;
  readonly of: StepOf;
  /** Milliseconds since 1970. */
  readonly from: number;
  readonly to: number;
  readonly failed: boolean;
}

export const steps = channel("turnkeep:step");

/** Times `work`, which has just begun, and returns it as it is. */
export function traced<Result>(service: string, name: string, of: StepOf, work: Promise<Result>): Promise<Result> {
  if (!steps.hasSubscribers) return work;
  const from = Date.now();
  const startedAt = performance.now();
  const end = (failed: boolean) => (): void =>
    steps.publish({ service, name, of, from, to: from + (performance.now() - startedAt), failed } satisfies TimedStep);
  work.then(end(false), end(true));
  return work;
}
