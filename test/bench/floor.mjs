// The least that a turn could cost: as many synced commits and JetStream hops as a real one, and nothing else.
import { once } from "node:events";
import { AckPolicy, connect, RetentionPolicy } from "nats";
import pg from "pg";

/** What follows each hop of a warm turn. A request and its reply count as one hop. */
const STEPS = [
  ["request", "commit"],
  ["offer"],
  ["lease", "commit"],
  ["start", "commit", "started"],
  ["finish", "commit"],
  ["verify", "commit"],
  ["end", "commit", "completed"],
];

const [{ postgres, nats: server }] = await once(process, "message");
const pool = new pg.Pool({ connectionString: postgres, max: 30 });
await pool.query("create table if not exists floor (id bigserial primary key, body bytea)");
const nats = await connect({ servers: server.url, token: server.token, noAsyncTraces: true });
const [manager, stream] = [await nats.jetstreamManager(), nats.jetstream()];
await manager.streams.add({ name: "FLOOR", subjects: ["floor.hop.*"], retention: RetentionPolicy.Workqueue });
await manager.consumers.add("FLOOR", { durable_name: "floor", ack_policy: AckPolicy.Explicit });

async function step(delivery) {
  const at = Number(delivery.subject.split(".")[2]);
  const [, commits, notice] = STEPS[at];
  if (commits)
    await pool.query({ name: "commit", text: "insert into floor (body) values ($1)", values: [Buffer.alloc(512)] });
  if (notice) nats.publish(`floor.run.${delivery.string()}`, notice);
  if (at + 1 < STEPS.length) await stream.publish(`floor.hop.${at + 1}`, delivery.data);
  delivery.ack();
}

await (await stream.consumers.get("FLOOR", "floor")).consume({
  max_messages: 256,
  callback: (delivery) => void step(delivery),
});
process.send({});
await once(process, "SIGTERM");
process.exit();
