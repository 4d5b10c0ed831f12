// Runs in the bare container: the scripted model on loopback, and the ways of taking a turn that keep nothing.
import { execFileSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createReadStream, lstatSync, readdirSync } from "node:fs";
import { open } from "node:fs/promises";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { answerFromScript } from "../../dist/shared/scripted-model/scripted-model.js";
import { CLAUDE, env, MODEL_PORT, openClaude, SDK } from "./bare-claude.mjs";

const model = createServer(async (request, response) => {
  if (request.method !== "POST") return response.writeHead(404).end();
  const { status, headers, body } = answerFromScript({ path: request.url, body: await buffer(request) });
  response.writeHead(status, headers);
  for await (const part of body) response.write(part);
  response.end();
}).listen(MODEL_PORT, "127.0.0.1");
await once(model, "listening");

async function openPeer() {
  const peerEnv = {
    ...env,
    PATH: `/peers/node_modules/.bin:${env.PATH}`,
    SANDBOX_AGENT_REQUIRE_PREINSTALL: "1",
    CLAUDE_CODE_EXECUTABLE: CLAUDE,
  };
  peerEnv.PATH += `:${SDK}-linux-${process.arch}`;
  spawn("sandbox-agent", ["server", "--no-telemetry", "--no-token", "--host", "127.0.0.1", "--port", "2468"], {
    env: peerEnv,
    stdio: ["ignore", "ignore", "inherit"],
  }).on("exit", () => process.exit(1));
  const { SandboxAgent } = await import("/peers/node_modules/sandbox-agent/dist/index.js");
  const agent = await SandboxAgent.connect({ baseUrl: "http://127.0.0.1:2468" });
  const session = await agent.createSession({ agent: "claude", cwd: "/workspace", mode: "bypassPermissions" });
  return (text) => session.prompt([{ type: "text", text }]);
}

function walk(folder) {
  let entries = 0;
  for (const name of readdirSync(folder))
    entries += 1 + (lstatSync(`${folder}/${name}`).isDirectory() ? walk(`${folder}/${name}`) : 0);
  return entries;
}

async function hashOf(stream, each = () => {}) {
  const hash = createHash("sha256");
  for await (const bytes of stream) await each(bytes, hash.update(bytes));
  return hash.digest("hex");
}

let [alive, peer, conversation] = [];
const calls = {
  unpack: (name) => void execFileSync("tar", ["-xf", `/exchange/${name}`, "-C", "/workspace"]),
  walk: () => walk("/workspace"),
  shell: (script) => execFileSync("bash", ["-c", script], { cwd: "/workspace", encoding: "utf8" }),
  keptAlive: async (prompt) => {
    alive ??= await openClaude();
    await alive.turn(prompt);
  },
  peer: async (prompt) => {
    peer ??= await openPeer();
    await peer(prompt);
  },
  /** A fresh process takes the turn. Then all is archived, synced, read back and compared. */
  wholeArchive: async (prompt) => {
    const fresh = await openClaude(conversation);
    conversation = await fresh.turn(prompt);
    fresh.close();
    const file = await open("/exchange/whole.tar", "w");
    const tar = spawn("tar", ["-b", "2048", "-cf", "-", "-C", "/", "workspace", "runtime/claude/projects"], {
      stdio: ["ignore", "pipe", "ignore"],
    });
    const written = await hashOf(tar.stdout, (bytes) => file.write(bytes));
    await file.sync();
    await file.close();
    if (written !== (await hashOf(createReadStream("/exchange/whole.tar", { highWaterMark: 1 << 20 }))))
      throw new Error("It differs.");
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line);
  console.log(JSON.stringify((await calls[name](...args)) ?? null));
}
process.exit();
