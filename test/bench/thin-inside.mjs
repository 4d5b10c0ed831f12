// The computer's half of the thinnest durable turn (thin.mjs).
import { execFileSync } from "node:child_process";
import { lstatSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { decodeMultiStream, encode } from "@msgpack/msgpack";
import { chunkOf, cutIntoChunks } from "../../dist/shared/checkpoint/chunks.js";
import { encodeBlock } from "../../dist/shared/checkpoint/pack.js";
import { MODEL_PORT, openClaude } from "./bare-claude.mjs";

const TREES = ["/workspace", "/home/agent", "/runtime/claude/projects"];
const say = (message) => process.stdout.write(encode(message));

let waitingCall;
createServer(async (request, response) => {
  if (request.method !== "POST") return response.writeHead(404).end();
  waitingCall = response;
  say({ modelCall: { path: request.url, body: await buffer(request) } });
}).listen(MODEL_PORT, "127.0.0.1");

function stopOthers() {
  process.kill(-1, "SIGSTOP");
  const others = readdirSync("/proc").filter((pid) => pid > 1 && Number(pid) !== process.pid);
  for (const pid of others) while (!/\) [TZ] /.test(readFileSync(`/proc/${pid}/stat`, "latin1")));
}

const changedAt = new Map();
const sent = new Set();

function* newChunks(folder) {
  for (const name of readdirSync(folder)) {
    const path = `${folder}/${name}`;
    const stats = lstatSync(path);
    if (stats.isDirectory()) yield* newChunks(path);
    if (!stats.isFile() || changedAt.get(path) === stats.ctimeMs) continue;
    changedAt.set(path, stats.ctimeMs);
    for (const bytes of cutIntoChunks(readFileSync(path))) {
      const chunk = chunkOf(bytes);
      if (!sent.has(chunk.hash)) yield { chunk, bytes };
      sent.add(chunk.hash);
    }
  }
}

let claude;
async function takeTurn(prompt) {
  if (claude) process.kill(-1, "SIGCONT");
  claude ??= await openClaude();
  await claude.turn(prompt, ({ type, message }) => ["assistant", "user"].includes(type) && say({ output: message }));
  say({ isIdle: true });
}

async function captureFiles() {
  stopOthers();
  const found = TREES.flatMap((tree) => [...newChunks(tree)]);
  const content = Buffer.concat(found.map(({ bytes }) => bytes));
  say({
    block: await encodeBlock(
      content,
      found.map(({ chunk }) => chunk),
    ),
  });
}

for await (const { unpack, ping, prompt, answer, capture } of decodeMultiStream(process.stdin)) {
  if (unpack) execFileSync("tar", ["-xf", `/exchange/${unpack}`, "-C", "/workspace"]);
  if (ping) say({});
  if (capture) void captureFiles();
  if (prompt) void takeTurn(prompt);
  if (answer) waitingCall.writeHead(answer.status, answer.headers).end(answer.body);
}
process.exit();
