/** Records as the routes answer with them. */

import type { FastifyReply } from "fastify";
import { Attention, type RecordsQuery, TaskState } from "../../../schemas/company.js";
import type { Queryable } from "../../../shared/db/database.js";
import { fits, type ReadItems, sendLists, sendPage } from "../answers/json.js";
import { Parameters, readPage } from "../lists/paging.js";
import { movesOf, PROJECT_MOVES } from "./decide.js";
import { ROWS, type Row } from "./records.js";
import { hasFailed, type Kind, type Records } from "./state.js";

const MAX_ATTENTION = 100;

export function shown({ kind, record, deleted_at, counts }: Row): object {
  const base = { ...record, deleted_at: deleted_at && Math.floor(deleted_at / 1000) };
  const tasks = Object.fromEntries(TaskState.options.map((state) => [state, counts?.[state] ?? 0]));
  switch (kind) {
    case "product":
      return { ...base, counts: { projects: counts?.projects ?? 0, tasks } };
    case "project":
      return { ...base, counts: { tasks }, allowed_transitions: PROJECT_MOVES[(record as Records["project"]).state] };
    case "task": {
      const task = record as Records["task"];
      return { ...base, private: undefined, failed: hasFailed(task), allowed_transitions: movesOf(task) };
    }
    case "source":
      return base;
  }
}

/** A Task with its evidence and history can have a megabyte. */
function recordItems(db: Queryable): ReadItems {
  return async (ids, maxBytes) => {
    const rows = await db.query<Row>(`${ROWS} where id = any ($1) and ${fits("record", "$2")}`, [ids, maxBytes]);
    return new Map(rows.map((row) => [row.record.id, [shown(row)]]));
  };
}

export async function sendRecords(
  db: Queryable,
  reply: FastifyReply,
  kind: Kind,
  query: RecordsQuery,
): Promise<FastifyReply> {
  const { product_id, project_id, state, include_deleted } = query;
  const parameters = new Parameters();
  const wanted = parameters.where({ "product_id =": product_id, "project_id =": project_id, "state =": state });
  const source = `select id, created_at from company_records
    where kind = '${kind}' and ${wanted} and ${include_deleted ? "true" : "deleted_at is null"}`;
  const listing = { parameters, sources: [source], orderBy: ["created_at", "id"] };
  const { data, meta } = await readPage<{ id: string }>(db, listing, query);
  const ids = data.map(({ id }) => id);
  return sendPage(reply, ids, recordItems(db), meta);
}

/** The oldest of each kind. */
export async function sendAttention(
  db: Queryable,
  reply: FastifyReply,
  productId: string | undefined,
): Promise<FastifyReply> {
  const lists: Record<string, string[]> = {};
  for (const needs of Object.keys(Attention.shape)) {
    const parameters = new Parameters();
    const wanted = parameters.where({ "needs =": needs, "product_id =": productId });
    const rows = await db.query<{ id: string }>(
      `select id from company_records where ${wanted} and deleted_at is null order by created_at limit ${MAX_ATTENTION}`,
      parameters.values,
    );
    lists[needs] = rows.map(({ id }) => id);
  }
  return sendLists(reply, lists, recordItems(db));
}
