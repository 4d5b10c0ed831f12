import { describe, expect, it } from "vitest";
import { CORE_SERVICES, useDeployment } from "../support/deployment.js";
import { httpUser, newId } from "../support/http.js";
import { scrape } from "./scrape.js";

const local = (name, more = "") => `turnkeep_${name}{provider="local"${more}}`;

describe("the gateway's /metrics, with the services in one process", () => {
  const app = useDeployment({ start: CORE_SERVICES, settings: { queue: { lease_seconds: 4 } } });

  it("follows runs from the queue to their end", async () => {
    expect(await scrape(app.url)).toMatchObject({ [local("queue_depth")]: 0, [local("workers")]: 0 });
    const session = newId();
    const runs = [];
    for (const message of ["head -c 50000 /dev/urandom > a", "exit 1"])
      runs.push(await app.submit("shell", session, message));
    const waiting = await scrape(app.url);
    expect(waiting).toMatchObject({ [local("queue_depth")]: 2, [local("queue_ready")]: 1 });
    expect(waiting[local("queue_oldest_age_seconds")]).toBeGreaterThan(0);

    const worker = await app.start("sandbox-local");
    const [first] = await Promise.all(runs.map(app.ended));
    await expect
      .poll(() => scrape(app.url))
      .toMatchObject({
        [local("queue_depth")]: 0,
        [local("queue_oldest_age_seconds")]: 0,
        [local("workers")]: 1,
        [local("worker_slots")]: 8,
        [local("runs_accepted_total")]: 2,
        [local("runs_ended_total", ',status="COMPLETED",error_type=""')]: 1,
        [local("runs_ended_total", ',status="ERROR",error_type="command_failed"')]: 1,
        [local("turn_starts_total", ',start="cold"')]: 1,
        [local("turn_starts_total", ',start="warm"')]: 1,
        [local("turn_phase_seconds_count", ',phase="queue"')]: 2,
        [local("turn_phase_seconds_count", ',phase="harness"')]: 2,
        [local("turn_phase_seconds_count", ',phase="total"')]: 2,
        [local("turn_phase_seconds_sum", ',phase="create"')]: first.metadata.sandbox.timings_ms.create / 1000,
        [local("leases_lost_total")]: 0,
      });
    const series = await scrape(app.url);
    expect(series[local("checkpoint_bytes_total")]).toBeGreaterThan(50_000);
    expect(Object.keys(series).filter((name) => !name.startsWith("turnkeep_"))).toEqual([]);
    await worker.stop();
  });

  it("counts the lease of a worker that dies", async () => {
    const worker = await app.start("sandbox-local", {}, { apart: true });
    const run = await app.submit("shell", newId(), "echo begun; sleep 600");
    await expect.poll(async () => (await app.poll(run)).content).toContain("begun");
    expect(await scrape(app.url)).toMatchObject({ [local("turns_active")]: 1 });
    await worker.kill();
    await expect.poll(() => scrape(app.url)).toMatchObject({ [local("leases_lost_total")]: 1 });
  });

  it("needs the gateway's key, which readiness does not", async () => {
    const key = "a-made-up-key-that-is-long-enough";
    const { url } = await app.start("gateway", { gateway: { security_key: key } });
    expect((await httpUser(url).request("/metrics")).status).toBe(401);
    expect(await scrape(url, { authorization: `Bearer ${key}` })).toMatchObject({ turnkeep_queue_readable: 1 });
    await expect.poll(async () => (await httpUser(url).request("/ready")).json()).toEqual({ ready: true });
  });
});
