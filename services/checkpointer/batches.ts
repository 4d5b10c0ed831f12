import type { UpkeepParts } from "./parts.js";

const BATCH = 200;

/** Pages through a query that takes the last id seen as `$1` and a limit as `$2`, and orders by id. */
export async function* pages<Row extends { id: string }>(
  { db, signal }: UpkeepParts,
  sql: string,
  values: readonly unknown[] = [],
): AsyncGenerator<Row[]> {
  for (let after: string | undefined = ""; after !== undefined; ) {
    signal.throwIfAborted();
    const rows: Row[] = await db.query<Row>(sql, [after, BATCH, ...values]);
    if (rows.length > 0) yield rows;
    after = rows[BATCH - 1]?.id;
  }
}

export async function* inBatches<Item>({ signal }: UpkeepParts, items: AsyncIterable<Item>): AsyncGenerator<Item[]> {
  let batch: Item[] = [];
  for await (const item of items) {
    if (batch.push(item) < BATCH) continue;
    signal.throwIfAborted();
    yield batch;
    batch = [];
  }
  if (batch.length > 0) yield batch;
}
