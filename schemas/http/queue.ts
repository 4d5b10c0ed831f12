import { z } from "zod";
import { Count } from "../ids.js";
import { WorkerLoad } from "../internal.js";
import { ComponentType } from "../requests.js";
import { Fields, OptionalId, Paging, repeated } from "./common.js";

export const JobStatus = z.enum(["queued", "running", "paused", "completed", "cancelled", "failed"]);
export type JobStatus = z.infer<typeof JobStatus>;

export const JobsQuery = Paging.extend({
  limit: z.coerce.number().int().min(1).max(100).default(20),
  status: repeated(z.string(), (text) => text.toLowerCase()).describe(JobStatus.options.join(", ")),
  session_id: OptionalId,
  user_id: OptionalId,
  sort_by: z.literal("created_at").default("created_at"),
});
export type JobsQuery = z.infer<typeof JobsQuery>;

export const Job = z.object({
  id: z.string(),
  component_type: ComponentType,
  component_id: z.string(),
  session_id: z.string(),
  session_seq: Count,
  job_type: z.literal("run"),
  user_id: z.string().nullable(),
  payload: z.object({ input: z.string(), kwargs: Fields }),
  status: JobStatus,
  attempt: Count,
  max_attempts: Count,
  idempotency_key: z.string().nullable(),
  available_at: Count,
  locked_by: z.string().nullable(),
  locked_at: Count.nullable(),
  error: z.string().nullable(),
  error_type: z.string().nullable(),
  created_at: Count,
  updated_at: Count,
  completed_at: Count.nullable(),
});
export type Job = z.infer<typeof Job>;

export const QueueStats = z.object({
  counts: z.record(JobStatus, Count).describe("All unfinished runs, and ended ones that were made in the last day."),
  oldest_queued_age_seconds: z.number().nullable(),
});
export type QueueStats = z.infer<typeof QueueStats>;

export const LiveWorker = z.object({ id: z.string(), provider: z.string(), ...WorkerLoad.shape });
export type LiveWorker = z.infer<typeof LiveWorker>;
