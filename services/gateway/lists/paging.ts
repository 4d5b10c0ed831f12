/** Lists are read along an index, and counted only so far, so that a page costs the same however many rows there are. */
import type { Page, Paging } from "../../../schemas/http/common.js";
import type { Queryable } from "../../../shared/db/database.js";

const COUNT_AHEAD = 10_000;

/** A statement's parameters. Its text is put together from constants alone, and names only the filters in use. */
export class Parameters {
  readonly values: unknown[] = [];

  add(value: unknown): string {
    return `$${this.values.push(value)}`;
  }

  /** Each key is a condition that ends where its value goes. One whose value is undefined is left out. */
  where(conditions: Record<string, unknown>): string {
    const used = Object.entries(conditions).filter(([, value]) => value !== undefined);
    return used.map(([condition, value]) => `${condition} ${this.add(value)}`).join(" and ") || "true";
  }
}

export interface Listing {
  readonly parameters: Parameters;
  /** Selects with the same columns. Each should have an index in the order of `orderBy`. */
  readonly sources: readonly string[];
  /** The last column is unique. */
  readonly orderBy: readonly string[];
}

export async function readPage<Row>(db: Queryable, listing: Listing, paging: Paging): Promise<Page<Row>> {
  const { parameters, sources, orderBy } = listing;
  const { page, limit } = paging;
  const startedAt = performance.now();
  const order = orderBy.map((column) => `${column} ${paging.sort_order === "asc" ? "asc" : "desc"}`).join(", ");
  const { values } = parameters;
  const [end, offset] = [`$${values.length + 1}`, `$${values.length + 2}`];
  const firstOfEach = sources.map((source) => `(${source} order by ${order} limit ${end})`).join(" union all ");
  const skipped = (page - 1) * limit;
  const data = await db.query<Row>(
    `select * from (select * from (${firstOfEach}) listed order by ${order} limit ${end}) first
     order by ${order} offset ${offset}`,
    [...values, page * limit, skipped],
  );
  const countLimit = page * limit + COUNT_AHEAD;
  const isLastPage = data.length < limit && (data.length > 0 || page === 1);
  const [counted] = isLastPage
    ? [{ count: skipped + data.length }]
    : await db.query<{ count: number }>(
        `select count(*)::integer from (select from (${firstOfEach}) listed limit ${end}) counted`,
        [...values, countLimit],
      );
  const total_count = counted?.count ?? 0;
  const totals = { total_pages: Math.ceil(total_count / limit), total_count, total_is_exact: total_count < countLimit };
  return { data, meta: { page, limit, ...totals, search_time_ms: Math.round(performance.now() - startedAt) } };
}
