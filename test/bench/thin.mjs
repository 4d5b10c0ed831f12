// The thinnest durable turn: the real harness, and the steps that the promises need, with no rule or validation between.
// Model calls leave the computer, changed files are stored and read back, and each decision locks, reads and commits.
// It has no lease, no report of the capture and no last batch of output, since these could share other commits.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { decode, decodeMultiStream, encode } from "@msgpack/msgpack";
import { AckPolicy, connect, RetentionPolicy } from "nats";
import pg from "pg";
import { chunkOf } from "../../dist/shared/checkpoint/chunks.js";
import { decodeBlock, decodePackIndex, encodeBlock, packKey } from "../../dist/shared/checkpoint/pack.js";
import { PackWriter } from "../../dist/shared/checkpoint/pack-writer.js";
import { answerFromScript } from "../../dist/shared/scripted-model/scripted-model.js";
import { FolderStore } from "../../dist/shared/store/folder-store.js";
import { createBare } from "./bare.mjs";

const FIRST_BATCH_MS = 50;

const [{ postgres, nats: server, folder, archive }] = await once(process, "message");
const store = new FolderStore(folder);
const pool = new pg.Pool({ connectionString: postgres, pipeline: true });
await pool.query(`create table thin_events (id bigserial primary key, body bytea);
  create table thin_session as select ''::bytea as state`);
const nats = await connect({ servers: server.url, token: server.token, noAsyncTraces: true });
const [manager, stream] = [await nats.jetstreamManager(), nats.jetstream()];
await manager.streams.add({ name: "THIN", subjects: ["thin.request"], retention: RetentionPolicy.Workqueue });
await manager.streams.add({ name: "THIN_EVENTS", subjects: ["thin.event"] });
await manager.consumers.add("THIN", { durable_name: "thin", ack_policy: AckPolicy.Explicit });

const { container, channel } = await createBare("thin-inside.mjs", archive.exchange);
await container.start();
const tell = (message) => channel.write(encode(message));
const heard = decodeMultiStream(channel)[Symbol.asyncIterator]();
const hear = async () => (await heard.next()).value;
tell({ unpack: archive.name });

/** Two round trips. The session events follow, and nothing waits for them. */
async function commit(record, events) {
  const body = Buffer.from(encode(record));
  const client = await pool.connect();
  const together = (...statements) => {
    client.connection.stream.cork();
    const sent = statements.map(([name, text, ...values]) => client.query({ name, text, values }));
    client.connection.stream.uncork();
    return Promise.all(sent);
  };
  await together(["begin", "begin"], ["lock", "select state from thin_session for update"]);
  const write = "with added as (insert into thin_events (body) values ($1)) update thin_session set state = $1";
  await together(["write", write, body], ["commit", "commit"]);
  client.release();
  setImmediate(() => {
    for (let event = 0; event < events; event++) void stream.publish("thin.event", body, { msgID: randomUUID() });
  });
}

const call = (to, message) => nats.request(`thin.${to}`, encode(message), { timeout: 30_000 });

/** Returns the block of what changed. With no prompt, the turn only warms this process up. */
async function runHarness(prompt, said) {
  if (!prompt) return encodeBlock(Buffer.alloc(4096), [chunkOf(Buffer.alloc(4096))]);
  tell({ prompt });
  for (;;) {
    const { modelCall, output, isIdle, block } = await hear();
    if (block) return block;
    if (output) said.push(output);
    if (isIdle) await call("record", { closes: "steering" }).then(() => tell({ capture: true }));
    if (!modelCall) continue;
    const answer = answerFromScript({ path: modelCall.path, body: Buffer.from(modelCall.body) });
    tell({ answer: { ...answer, body: await buffer(answer.body) } });
  }
}

const handOn = (to, turn) => nats.publish(`thin.${to}`, encode(turn));
let newest;
const steps = {
  record: (record, request) => commit(record, 1).then(() => request.respond()),
  output: (said, request) => commit(said, 0).then(() => request.respond()),
  offer: async ({ id, prompt }) => {
    // Only a computer that answers may have its start recorded.
    tell({ ping: true });
    await hear();
    await call("record", { starts: id });
    const said = [];
    const batch = setTimeout(() => void call("output", said.splice(0)), FIRST_BATCH_MS);
    const block = await runHarness(prompt, said);
    clearTimeout(batch);
    const packs = new PackWriter(store);
    await packs.add(block);
    handOn("verify", { id, said, pack: (await packs.finish())[0] });
  },
  verify: async (turn) => {
    const { pack } = turn;
    const bytes = await store.get(packKey(pack.id));
    const [block] = decodePackIndex(pack, bytes.subarray(-pack.index_bytes)).blocks;
    newest = await decodeBlock(block, bytes.subarray(0, block.length));
    await commit(pack, 0);
    handOn("end", turn);
  },
  end: (turn) => commit(turn, 3).then(() => nats.publish(`floor.run.${turn.id}`, "completed")),
};
for (const [name, step] of Object.entries(steps))
  nats.subscribe(`thin.${name}`, { callback: (_, message) => void step(decode(message.data), message) });
await (await stream.consumers.get("THIN", "thin")).consume({
  callback: async (delivery) => {
    const turn = decode(delivery.data);
    await commit(turn, 3);
    handOn("offer", turn);
    delivery.ack();
  },
});

process.on("message", () => process.send({ lines: newest.toString().match(/^line \d+$/gm)?.length }));
process.send({});
await once(process, "SIGTERM");
await container.remove({ force: true });
process.exit();
