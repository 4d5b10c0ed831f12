// Each service is a process of its own here, so whatever ties their logs and spans together has crossed NATS.
import { createHash } from "node:crypto";
import { afterAll, describe, expect, it } from "vitest";
import { connect } from "../../shared/client/index.js";
import { CORE_SERVICES, useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { startReceiver } from "./receiver.js";
import { scrape } from "./scrape.js";

const SERVICES = [...CORE_SERVICES, "notifier", "sandbox-local"];
const collector = await startReceiver();
afterAll(() => collector.stop());

const attribute = ({ attributes }, name) => Object.values(attributes.find(({ key }) => key === name)?.value ?? {})[0];

function spansOf(runId) {
  return collector.requests
    .flatMap(({ json }) => json.resourceSpans)
    .flatMap(({ resource, scopeSpans }) =>
      scopeSpans.flatMap(({ spans }) => spans.map((span) => ({ ...span, by: attribute(resource, "service.name") }))),
    )
    .filter((span) => attribute(span, "turnkeep.run_id") === runId);
}

/** Each span as `service: parent > name`. */
function shapeOf(runId) {
  const spans = spansOf(runId);
  const parentOf = (span) => spans.find(({ spanId }) => spanId === span.parentSpanId)?.name ?? span.parentSpanId ?? "";
  return spans.map((span) => `${span.by}: ${parentOf(span)} > ${span.name}`).sort();
}

describe("services that run apart", () => {
  const app = useDeployment({
    apart: true,
    start: SERVICES,
    settings: {
      log_level: "info",
      monitoring: { port: 0 },
      tracing: { endpoint: collector.url, headers: { authorization: "made-up" } },
      worker: { drain_seconds: 120 },
    },
  });
  const logOf = (name) =>
    app
      .service(name)
      .output()
      .split("\n")
      .slice(0, -1)
      .filter((line) => !line.startsWith(`${name} is ready`))
      .map((line) => JSON.parse(line));
  const monitorOf = (name) => `http://127.0.0.1:${logOf(name).find((line) => line.port).port}`;
  const probe = async (name, path) => (await fetch(monitorOf(name) + path)).status;

  it.each(SERVICES)("%s is alive, ready and measured", async (name) => {
    expect(await probe(name, "/health")).toBe(200);
    await expect
      .poll(async () => (await fetch(`${monitorOf(name)}/ready`)).json())
      .toEqual({ ready: true, services: { [name]: "ready" } });
    expect((await scrape(monitorOf(name))).turnkeep_process_resident_memory_bytes).toBeGreaterThan(0);
  });

  it("makes one trace of a turn, across five services, linked to the caller's", async () => {
    const caller = { traceId: "1".repeat(32), spanId: "2".repeat(16) };
    const client = await connect({ http: app.url });
    const traceparent = `00-${caller.traceId}-${caller.spanId}-01`;
    const { run_id } = await client.run({ agent_id: "shell", message: "echo a > a", traceparent }).result();
    await client.close();
    await expect
      .poll(() => shapeOf(run_id))
      .toEqual([
        "turnkeep-checkpointer: turn > verify",
        "turnkeep-committer:  > turn",
        "turnkeep-committer: turn > commit",
        "turnkeep-gateway: turn > submit",
        "turnkeep-scheduler: turn > queue",
        "turnkeep-worker: attempt > capture",
        "turnkeep-worker: attempt > create",
        "turnkeep-worker: attempt > harness",
        "turnkeep-worker: attempt > restore",
        "turnkeep-worker: turn > attempt",
      ]);
    const documented = createHash("sha256").update(`${app.settings.namespace}/${run_id}`).digest("hex").slice(0, 32);
    expect(new Set(spansOf(run_id).map((span) => span.traceId))).toEqual(new Set([documented]));
    expect(spansOf(run_id).find((span) => span.name === "attempt").links).toMatchObject([caller]);
    expect(collector.requests[0]).toMatchObject({ path: "/v1/traces", headers: { authorization: "made-up" } });
  });

  it("tells a failed run's story by its ids, and keeps what it said out of logs and traces", async () => {
    const session = newId();
    const { run_id } = await app.run("shell", session, "echo confidential | tee /dev/stderr; exit 1");
    const story = () => SERVICES.flatMap(logOf).filter((line) => line.run_id === run_id && line.session_id === session);
    await expect.poll(story).toMatchObject([
      { service: "scheduler", level: "info", msg: "a run was accepted" },
      { service: "scheduler", msg: "a worker took a turn", epoch: 1, worker_id: expect.stringMatching(/^local-/) },
      { service: "committer", msg: "a run has ended", status: "ERROR", error_type: "command_failed" },
    ]);
    const root = () => spansOf(run_id).find((span) => span.name === "turn");
    await expect.poll(root).toMatchObject({ status: { code: 2 } });
    expect(attribute(root(), "error.type")).toBe("command_failed");
    expect(JSON.stringify([SERVICES.map(logOf), collector.requests])).not.toContain("confidential");
  });

  it("goes on with turns while the collector refuses spans, and says so", async () => {
    collector.answer = () => 400;
    await app.complete("shell", newId(), "true");
    await expect.poll(() => app.service("committer").output()).toContain("check tracing.endpoint");
    await app.complete("shell", newId(), "true");
  });

  it("names the flag to use when the monitoring port is taken", async () => {
    const port = Number(new URL(monitorOf("gateway")).port);
    await expect(app.start("committer", { monitoring: { port } })).rejects.toThrow("--monitoring-port");
  });

  it("keeps a worker that drains alive, but not ready", async () => {
    const run = await app.submit("shell", newId(), "echo begun; sleep 600");
    await expect.poll(async () => (await app.poll(run)).content).toContain("begun");
    app.service("sandbox-local").child.kill("SIGTERM");
    await expect.poll(() => probe("sandbox-local", "/ready")).toBe(503);
    expect(await probe("sandbox-local", "/health")).toBe(200);
    await app.service("sandbox-local").kill();
  });
});
