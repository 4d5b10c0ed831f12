// The thinnest durable turn: the real harness, and only what no promise lets a turn leave out. The checks of the
// conversation and of model calls, the capture and its verification are Turnkeep's own. Each decision locks, reads and
// commits, but has no rules. There is no lease, no report of the capture and no last batch of output, since these could
// share other commits.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { decode, decodeMultiStream, encode } from "@msgpack/msgpack";
import { AckPolicy, connect, RetentionPolicy } from "nats";
import pg from "pg";
import { AgentSettings } from "../../dist/schemas/agent.js";
import { originOf } from "../../dist/shared/checkpoint/manifest.js";
import { PackSource, readFromStore } from "../../dist/shared/checkpoint/pack-source.js";
import { PackWriter } from "../../dist/shared/checkpoint/pack-writer.js";
import { verifyCapture } from "../../dist/shared/checkpoint/verify.js";
import { parseBody, parseTarget } from "../../dist/shared/proxy/model-call.js";
import { UsageMeter } from "../../dist/shared/proxy/usage-meter.js";
import { answerFromScript } from "../../dist/shared/scripted-model/scripted-model.js";
import { FolderStore } from "../../dist/shared/store/folder-store.js";
import { checkpointLimits } from "../../dist/shared/worker/capture.js";
import { createBare } from "./bare.mjs";

const FIRST_BATCH_MS = 50;
/** Nothing repacks here, so a checkpoint with this many is followed by one that builds on none. */
const MAX_PACKS = 16;
const limits = checkpointLimits(AgentSettings.parse({ harness: "claude" }));

const [{ postgres, nats: server, folder, archive }] = await once(process, "message");
const store = new FolderStore(folder);
const source = new PackSource(readFromStore(store));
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

async function answerModelCall({ path, body: written }) {
  const { body } = parseBody(parseTarget("anthropic", "POST", path), Buffer.from(written));
  const answer = answerFromScript({ path, body });
  const bytes = await buffer(answer.body);
  const meter = new UsageMeter("anthropic", answer.headers["content-type"], body.length);
  meter.push(bytes);
  tell({ answer: { ...answer, body: bytes } });
  return meter.finish();
}

/** An empty prompt calls no harness, and only warms these processes up. */
async function runHarness(prompt) {
  const said = [];
  const batch = setTimeout(() => void call("output", said.splice(0)), FIRST_BATCH_MS);
  tell({ prompt });
  for (let heard = await hear(); !heard.isIdle; heard = await hear())
    said.push(heard.output ?? (await answerModelCall(heard.modelCall)));
  clearTimeout(batch);
  return said;
}

async function captureComputer(origin, afresh) {
  tell({ capture: { origin, afresh, limits, exclude: [], stopped: false } });
  const packs = new PackWriter(store);
  let heard = await hear();
  for (; heard.block; heard = await hear()) await packs.add(heard.block);
  const { checkpoint, conversation: spoke } = heard;
  return { checkpoint, limits, spoke, conversations: spoke ? [spoke] : [], new_packs: await packs.finish() };
}

const handOn = (to, turn) => nats.publish(`thin.${to}`, encode(turn));
let [base, newest] = [null];
const steps = {
  record: (record, request) => commit(record, 1).then(() => request.respond()),
  output: (said, request) => commit(said, 0).then(() => request.respond()),
  offer: async ({ id, prompt }) => {
    // Only a computer that has found its conversation may have its start recorded.
    tell({ prepare: true });
    if (!(await hear()).isUntouched) throw new Error("The conversation has changed.");
    await call("record", { starts: id });
    const said = await runHarness(prompt);
    await call("record", { closes: "steering" });
    handOn("verify", { id, said, capture: await captureComputer(originOf(id, 1), base === null) });
  },
  verify: async ({ id, said, capture }) => {
    newest = await verifyCapture(source, capture, originOf(id, 1), base);
    const { location } = newest;
    base = location.packs.length < MAX_PACKS ? { location, conversations: capture.conversations } : null;
    await commit(location, 0);
    handOn("end", { id, said });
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

process.on("message", async () => {
  const { reader, manifest } = newest;
  const notes = await reader.whole((await reader.lookup(manifest.workspace, "notes.txt")).chunks);
  process.send({ lines: notes.toString().match(/^line \d+$/gm)?.length });
});
process.send({});
await once(process, "SIGTERM");
await container.remove({ force: true });
process.exit();
