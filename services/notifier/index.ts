import type { Settings } from "../../schemas/settings/index.js";
import { watchClock } from "../../shared/db/clock-watch.js";
import { openDatabase } from "../../shared/db/database.js";
import { Outbound } from "../../shared/outbound/outbound.js";
import { createLog, type Running, reportTo, startService } from "../../shared/service/service.js";
import { registerWebhooks, retimeDeliveries } from "./deliveries.js";
import { Sender } from "./sender.js";

/** Sends webhooks. It needs only Postgres, so nothing that NATS loses can lose a delivery. */
export function startNotifier(settings: Settings): Promise<Running> {
  return startService(async (onStop) => {
    const log = createLog(settings, "notifier");
    const db = await openDatabase(settings, "notifier", log);
    onStop(() => db.close());
    const dropped = await registerWebhooks(db, settings.webhooks);
    if (dropped > 0) log.warn({ dropped }, "dropped the deliveries of webhooks that are no longer configured");
    if (Object.keys(settings.webhooks).length > 0)
      onStop(watchClock(db, (stepMs) => retimeDeliveries(db, stepMs), reportTo(log)).stop);
    const outbound = new Outbound(settings.egress);
    onStop(() => outbound.close());
    const senders = Object.entries(settings.webhooks).map(
      ([name, webhook]) => new Sender(db, outbound, log.child({ webhook: name }), settings.namespace, name, webhook),
    );
    onStop(() => Promise.all(senders.map((sender) => sender.stop())));
    return { checkReady: async () => void (await db.query("select 1")) };
  });
}
