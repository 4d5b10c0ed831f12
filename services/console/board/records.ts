/** Reading and changing Company's records. No session event tells of them, so they are read every few seconds. */
import { keepPreviousData, type UseQueryResult, useQuery } from "@tanstack/react-query";
import type { TaskState } from "../../../schemas/company.js";
import { get, type Query, send } from "../data/api.js";
import { queries } from "../data/queries.js";

const POLL_MS = 3000;
/** As many as the gateway gives at once. */
export const MAX_LISTED = 100;

export const STATES: Record<TaskState, string> = {
  backlog: "Backlog",
  ready: "Ready",
  in_progress: "In progress",
  in_review: "In review",
  done: "Done",
  cancelled: "Cancelled",
};

/** With `keepsLast`, the answer to the last query stays until the next has one. */
export function useRecords<Answer>(
  path: string,
  query: Query = {},
  { keepsLast = false } = {},
): UseQueryResult<Answer> {
  return useQuery({
    queryKey: ["company", path, query],
    queryFn: () => get<Answer>(`company/${path}`, query),
    refetchInterval: POLL_MS,
    staleTime: 0,
    placeholderData: keepsLast ? keepPreviousData : undefined,
  });
}

/** Reads again after a refusal too, since that often means that somebody else was first. */
export function changeRecord<Answer>(method: string, path: string, body: object = {}): Promise<Answer> {
  return send<Answer>(method, `company/${path}`, body).finally(() =>
    queries.invalidateQueries({ queryKey: ["company"] }),
  );
}
