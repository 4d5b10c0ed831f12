import { LRUCache } from "lru-cache";
import type { TurnRequested } from "../../schemas/requests.js";
import type { QueueSettings } from "../../schemas/settings/queue.js";
import type { Queryable } from "../../shared/db/database.js";
import type { QueueStanding } from "./tables.js";

/** Below this limit, a queue is counted for every admission. */
const CHEAP_TO_COUNT = 500;
const RECOUNT_MS = 250;
const WAITING = "select count(*) from turns where status = 'queued'";

/** Counting a long queue for every admission would make filling it quadratic, so a long one is counted now and then. */
export class QueueDepth {
  private readonly estimates = new LRUCache<string, { waiting: number }>({ max: 10_000, ttl: RECOUNT_MS });

  constructor(private readonly queue: QueueSettings) {}

  async limitReached(db: Queryable, { user_id }: TurnRequested): Promise<QueueStanding["full"]> {
    const { max_queue_depth, max_user_queue_depth } = this.queue;
    const ofUser = `${WAITING} and coalesce(user_id, '') = $1`;
    if (await this.isFull(db, max_user_queue_depth, ofUser, [user_id ?? ""])) return "max_user_queue_depth";
    return (await this.isFull(db, max_queue_depth, WAITING, [])) ? "max_queue_depth" : null;
  }

  private async isFull(db: Queryable, limit: number | undefined, sql: string, user: string[]): Promise<boolean> {
    if (limit === undefined) return false;
    const key = JSON.stringify(user);
    let estimate = limit < CHEAP_TO_COUNT ? undefined : this.estimates.get(key);
    if (!estimate) {
      estimate = { waiting: (await db.query<{ count: number }>(sql, user))[0]?.count ?? 0 };
      this.estimates.set(key, estimate);
    }
    return estimate.waiting++ >= limit;
  }
}
