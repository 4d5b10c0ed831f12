import { LRUCache } from "lru-cache";
import type { QueueSettings } from "../../schemas/settings/queue.js";
import type { Queryable } from "../../shared/db/database.js";
import type { QueuePlace } from "./tables.js";

/** Below this limit, a queue is counted in every transaction that admits. */
const CHEAP_TO_COUNT = 500;
const RECOUNT_MS = 250;
const WAITING = "select count(*) from turns where status = 'queued'";

interface Count {
  waiting: number;
}

/** Takes a place for a run whose rank, by the committed rows, would be `rank`. */
type TakePlace = (rank: number) => QueuePlace;

/** Counting a long queue for every admission would make filling it quadratic, so a long one is counted now and then. */
export class QueueDepth {
  private readonly estimates = new LRUCache<string, Count>({ max: 10_000, ttl: RECOUNT_MS });

  constructor(private readonly queue: QueueSettings) {}

  /** The runs of one transaction cannot see each other's rows, so their places and ranks are counted here. */
  placesIn(tx: Queryable): (user: string) => Promise<TakePlace> {
    const counts = new Map<string, Promise<Count>>();
    const ranks = new Map<string, number>();
    const countOf = (limit: number | undefined, sql: string, user: string[]): Count | Promise<Count> => {
      if (limit === undefined) return { waiting: 0 };
      const key = JSON.stringify(user);
      const estimate = limit < CHEAP_TO_COUNT ? undefined : this.estimates.get(key);
      if (estimate) return estimate;
      const counting =
        counts.get(key) ??
        tx.query<{ count: number }>(sql, user).then(([row]) => {
          const counted = { waiting: row?.count ?? 0 };
          this.estimates.set(key, counted);
          return counted;
        });
      counts.set(key, counting);
      return counting;
    };

    const { max_queue_depth, max_user_queue_depth } = this.queue;
    return async (user) => {
      const [own, all] = await Promise.all([
        countOf(max_user_queue_depth, `${WAITING} and coalesce(user_id, '') = $1`, [user]),
        countOf(max_queue_depth, WAITING, []),
      ]);
      return (rank) => {
        if (own.waiting >= (max_user_queue_depth ?? Number.POSITIVE_INFINITY)) return { full: "max_user_queue_depth" };
        if (all.waiting >= max_queue_depth) return { full: "max_queue_depth" };
        own.waiting++;
        all.waiting++;
        const fair_rank = Math.max(rank, (ranks.get(user) ?? -1) + 1);
        ranks.set(user, fair_rank);
        return { fair_rank };
      };
    };
  }
}
