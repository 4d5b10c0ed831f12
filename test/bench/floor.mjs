// The least that a turn could cost: as many synced commits and JetStream hops as a real one, and nothing else.
// On the subjects `floor.whole.*` it also does the rest of a turn's writing, still with no read, check or decision.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { AckPolicy, connect, RetentionPolicy } from "nats";
import pg from "pg";
import { FolderStore } from "../../dist/shared/store/folder-store.js";

/** What follows each hop of a warm turn. A request and its reply count as one hop. */
const STEPS = [
  { hop: "request", commits: true, events: 2 },
  { hop: "offer" },
  { hop: "lease", commits: true, events: 1 },
  { hop: "start", commits: true, events: 1, notice: "started" },
  { hop: "finish", commits: true, events: 1, pack: "put" },
  { hop: "verify", commits: true, pack: "get" },
  { hop: "end", commits: true, events: 2, notice: "completed" },
];

const [{ postgres, nats: server, folder }] = await once(process, "message");
const pool = new pg.Pool({ connectionString: postgres, max: 30 });
await pool.query("create table if not exists floor (id bigserial primary key, body bytea)");
const nats = await connect({ servers: server.url, token: server.token, noAsyncTraces: true });
const [manager, stream] = [await nats.jetstreamManager(), nats.jetstream()];
await manager.streams.add({
  name: "FLOOR",
  subjects: ["floor.least.*", "floor.whole.*"],
  retention: RetentionPolicy.Workqueue,
});
await manager.streams.add({ name: "FLOOR_EVENTS", subjects: ["floor.event"] });
await manager.consumers.add("FLOOR", { durable_name: "floor", ack_policy: AckPolicy.Explicit });

const store = new FolderStore(folder);
const body = Buffer.alloc(512);

async function step(delivery) {
  const [, kind, at] = delivery.subject.split(".");
  const { commits, notice, events = 0, pack } = STEPS[at];
  if (kind === "whole" && pack) await store[pack](`packs/${delivery.string()}`, pack === "put" ? body : undefined);
  if (commits) await pool.query({ name: "commit", text: "insert into floor (body) values ($1)", values: [body] });
  if (notice) nats.publish(`floor.run.${delivery.string()}`, notice);
  const next = STEPS[Number(at) + 1] && stream.publish(`floor.${kind}.${Number(at) + 1}`, delivery.data);
  const publish = () => stream.publish("floor.event", body, { msgID: randomUUID() });
  await Promise.all([next, ...Array.from({ length: kind === "whole" ? events : 0 }, publish)]);
  delivery.ack();
}

await (await stream.consumers.get("FLOOR", "floor")).consume({
  max_messages: 256,
  callback: (delivery) => void step(delivery),
});
process.send({});
await once(process, "SIGTERM");
process.exit();
