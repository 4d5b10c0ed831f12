// What a deployment holds at rest. After the faults it must hold no more than when it was new.
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { streamsOn } from "./server-faults.js";

/** Node opens a few descriptors only when they are first needed. */
const LAZY_DESCRIPTORS = 4;

/** Connections to Postgres and S3 are pooled, and HTTP clients keep theirs, so those are not counted here. */
function descriptorsOf({ pid }, pooledPorts) {
  const pooled = new Set();
  for (const line of readFileSync(`/proc/${pid}/net/tcp`, "utf8").split("\n").slice(1, -1)) {
    const fields = line.trim().split(/\s+/);
    const ports = [fields[1], fields[2]].map((address) => Number.parseInt(address.split(":")[1], 16));
    if (ports.some((port) => pooledPorts.includes(port))) pooled.add(`socket:[${fields[9]}]`);
  }
  return readdirSync(`/proc/${pid}/fd`).filter((fd) => !pooled.has(readlinkSync(`/proc/${pid}/fd/${fd}`))).length;
}

const forgePorts = (forge) => (forge ? [forge.gitea.port, Number(new URL(forge.upstream.api_url).port)] : []);

export async function holdings(cluster) {
  const { nats, services, settings, postgresProxy, s3Proxy, sql } = cluster;
  const streams = await streamsOn(nats.nodes[0]);
  const sum = (counts) => counts.reduce((total, count) => total + count, 0);
  const [rows] = await sql(
    `select (select count(*) from turns)::integer as "unfinished turns",
       (select count(*) from run_cursors)::integer as "open run streams",
       (select count(*) from event_outbox)::integer as "unpublished events",
       (select count(*) from pg_stat_activity where state like 'idle in transaction%'
          and xact_start < now() - interval '2 seconds')::integer as "open transactions"`,
  );
  const [{ count: connections }] = await sql(
    "select count(*)::integer from pg_stat_activity where application_name like 'turnkeep%'",
  );
  const withDatabase = services.filter(({ name }) => !name.startsWith("sandbox-")).length;
  const found = {
    ...rows,
    containers: (await cluster.containers()).length,
    "child processes": sum(
      services.map(({ pid }) => readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").length - 1),
    ),
    "NATS consumers": sum(streams.map(({ state }) => state.consumer_count)),
    // Not the streams' own counts: a server that is killed may keep a message that it has seen acknowledged.
    "unhandled NATS messages": sum(
      streams.flatMap((stream) => stream.consumer_detail ?? []).map((each) => each.num_pending + each.num_ack_pending),
    ),
    "NATS connections": sum(await Promise.all(nats.nodes.map(async (node) => (await node.read("connz")).total))),
    "Postgres connections beyond the pools": Math.max(0, connections - withDatabase * settings.postgres.pool_size),
  };
  const pooledPorts = [postgresProxy.port, s3Proxy?.port, settings.gateway.port, ...forgePorts(cluster.forge)];
  for (const [at, service] of services.entries())
    found[`descriptors of ${service.name} (${at})`] = descriptorsOf(service, pooledPorts);
  return found;
}

export function leftovers(before, after) {
  return Object.entries(after)
    .filter(([what, count]) => count > before[what] + (what.startsWith("descriptors") ? LAZY_DESCRIPTORS : 0))
    .map(([what, count]) => `left over: ${what} went from ${before[what]} to ${count}`);
}
