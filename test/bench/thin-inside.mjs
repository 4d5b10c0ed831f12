// The computer's half of the thinnest durable turn (thin.mjs).
import { execFileSync } from "node:child_process";
import { appendFileSync, mkdirSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { decodeMultiStream, encode } from "@msgpack/msgpack";
import { conversationFolder, Trees } from "../../dist/services/runtime/files/trees.js";
import { PROJECT_FOLDER } from "../../dist/services/runtime/harness/claude/options.js";
import { emptyScratchFolders, Leftovers } from "../../dist/services/runtime/leftovers.js";
import { quiesce, thaw } from "../../dist/services/runtime/processes.js";
import { MODEL_PORT, openClaude } from "./bare-claude.mjs";

const AGENT = "claude";
const say = (message) => process.stdout.write(encode(message));

mkdirSync(conversationFolder(AGENT), { recursive: true });
symlinkSync(conversationFolder(AGENT), "/runtime/claude/projects");
const [trees, leftovers] = [new Trees(), new Leftovers()];

let waitingCall;
createServer(async (request, response) => {
  if (request.method !== "POST") return response.writeHead(404).end();
  waitingCall = response;
  say({ modelCall: { path: request.url, body: await buffer(request) } });
}).listen(MODEL_PORT, "127.0.0.1");

async function prepareComputer() {
  leftovers.remove("claude");
  say({ isUntouched: await trees.isConversationUntouched(AGENT) });
}

let [claude, spoken] = [];
async function takeTurn(prompt) {
  trees.noteThaw();
  thaw();
  claude ??= await openClaude();
  let lastMark;
  const native_id = await claude.turn(prompt, ({ type, uuid, message }) => {
    if (type === "assistant") lastMark = uuid;
    if (type === "assistant" || type === "user") say({ output: message });
  });
  spoken = { native_id, path: `${PROJECT_FOLDER}/${native_id}.jsonl`, marks: [lastMark] };
  say({ isIdle: true });
}

function rehearseTurn() {
  trees.noteThaw();
  appendFileSync("/workspace/rehearsals", ".");
  say({ isIdle: true });
}

async function captureFiles(order) {
  const { mapped } = await quiesce((all) => new Set(all.map(({ pid }) => pid)));
  emptyScratchFolders();
  const { checkpoint } = await trees.capture({ ...order, mapped, agentId: AGENT }, async (block) => say({ block }));
  say({ checkpoint, conversation: spoken && { agent_id: AGENT, ...spoken, ...trees.transcript(AGENT, spoken.path) } });
}

for await (const { unpack, prepare, prompt, answer, capture } of decodeMultiStream(process.stdin)) {
  if (unpack) execFileSync("tar", ["-xf", `/exchange/${unpack}`, "-C", "/workspace"]);
  if (prepare) void prepareComputer();
  if (prompt !== undefined) void (prompt ? takeTurn(prompt) : rehearseTurn());
  if (answer) waitingCall.writeHead(answer.status, answer.headers).end(answer.body);
  if (capture) void captureFiles(capture);
}
process.exit();
