import { z } from "zod";

const seconds = z.number().positive();

export const QueueSettings = z.strictObject({
  max_attempts: z.number().int().min(1).max(10).default(1),
  /** Before the second attempt. It doubles for each later one, up to ten times. */
  retry_delay_seconds: z.number().nonnegative().default(5),
  /** Runs that may wait at once, in the deployment and for one user. */
  max_queue_depth: z.number().int().positive().default(20_000),
  max_user_queue_depth: z.number().int().positive().optional(),
  /** Turns that one user may have on workers at once. Further ones wait. */
  max_user_running_turns: z.number().int().positive().optional(),
  /** Once a user's sessions take this much of the store, they take no new run. */
  max_user_stored_bytes: z.number().int().positive().optional(),
  lease_seconds: z.number().min(1).default(20),
  wait_timeout_seconds: seconds.default(21_600),
  start_timeout_seconds: seconds.default(600),
  timeout_seconds: seconds.default(3600),
  capture_timeout_seconds: seconds.default(600),
  commit_timeout_seconds: seconds.default(3600),
  approval_timeout_seconds: seconds.default(604_800),
  /** How long a hand-over between services may go unanswered before the sweep repeats it. */
  redrive_seconds: seconds.default(5),
});
export type QueueSettings = z.infer<typeof QueueSettings>;

export const WorkerSettings = z.strictObject({
  max_concurrency: z.number().int().positive().default(8),
  /** Turns that wait for an approval hold no slot, but each keeps a computer. Past this, the oldest gives its up. */
  max_paused_turns: z.number().int().positive().default(32),
  /** How long such a turn keeps its computer. A later answer is taken up by any worker, from the save point. */
  paused_computer_seconds: z.number().nonnegative().default(180),
  warm_computer_seconds: z.number().nonnegative().default(300),
  max_warm_computers: z.number().int().nonnegative().default(32),
  /** Computers that are started ahead of any session, one for each kind that is in use. */
  max_spare_computers: z.number().int().nonnegative().default(4),
  /** A computer is frozen after this long without a turn, so that quick exchanges do not pay for it. */
  pause_after_seconds: z.number().nonnegative().default(2),
  drain_seconds: z.number().nonnegative().default(30),
});
export type WorkerSettings = z.infer<typeof WorkerSettings>;
