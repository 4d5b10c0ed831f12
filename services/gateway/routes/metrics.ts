import { METRICS_TYPE, metricSources, readMetrics, readReadiness } from "../../../shared/telemetry/process.js";
import { queueMetrics } from "../../../shared/telemetry/queue-metrics.js";
import type { App, Gateway } from "../context.js";
// Counting starts when this is loaded, which must be before the first scrape.
import "../../../shared/telemetry/metrics.js";

export function metricsRoutes(app: App, { db, settings }: Gateway): void {
  const readQueue = queueMetrics(db, settings.provider);
  metricSources.add(readQueue);
  app.addHook("onClose", async () => void metricSources.delete(readQueue));
  const tags = ["Operations"];

  app.get(
    "/metrics",
    { config: { access: "metrics:read" }, schema: { tags, summary: "Prometheus metrics" } },
    async (_request, reply) => reply.type(METRICS_TYPE).send(await readMetrics()),
  );

  // Anyone may ask, so the reasons, which can name hosts, are given only on the monitoring port.
  app.get(
    "/ready",
    { config: { access: "open" }, schema: { tags, summary: "Whether this process can do its work" } },
    async (_request, reply) => {
      const { ready } = await readReadiness();
      return reply.code(ready ? 200 : 503).send({ ready });
    },
  );
}
