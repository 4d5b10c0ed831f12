// A store and computers in memory. A computer has one file and one transcript, and speaks the real protocol and format.
import { Duplex } from "node:stream";
import { RUNTIME_PROTOCOL, RuntimeRequest } from "../../../schemas/frames.js";
import { finish, receive, receiveBytes, send } from "../../../shared/channel/messages.js";
import { Multiplexer } from "../../../shared/channel/multiplexer.js";
import { chunkOf, digestOf } from "../../../shared/checkpoint/chunks.js";
import { encodeManifest } from "../../../shared/checkpoint/manifest.js";
import { encodeBlock } from "../../../shared/checkpoint/pack.js";
import { PackSource } from "../../../shared/checkpoint/pack-source.js";
import { CheckpointReader } from "../../../shared/checkpoint/reader.js";
import { encodeListing, totalsOf } from "../../../shared/checkpoint/tree.js";
import { MissingObjectError } from "../../../shared/store/store.js";
import { fileOf } from "../checker.js";
import { linesOf, ModelHarness } from "./harness.js";
import { never, world } from "./world.js";

const NAME = "marks";
/** Start the stored file and the transcript, so that neither is empty and they share no chunk. */
const HEADINGS = { file: "file\n", transcript: "transcript\n" };

export class MemoryStore {
  readonly objects = new Map();

  async put(key, bytes) {
    await this.reach("put");
    const kept = Buffer.from(bytes);
    if (world.strikes("store corrupt")) kept[world.pick([0, Math.floor(world.random() * kept.length)])] ^= 1;
    this.objects.set(key, kept);
  }

  async get(key, range) {
    await this.reach("get");
    return this.read(key, range);
  }

  read(key, { offset, length }) {
    if (!this.objects.has(key)) throw new MissingObjectError(key);
    return this.objects.get(key).subarray(offset, offset + length);
  }

  private async reach(what) {
    if (!world.step(what)) return never();
    await world.sleep(world.between(1, world.strikes("store slow") ? 4000 : 20));
    if (world.strikes("store failing")) throw new Error("The store does not answer.");
  }
}

export async function restore(location, read) {
  const reader = await CheckpointReader.open(new PackSource(read), location.packs);
  const { workspace, conversations } = await reader.manifest(location.id);
  const textIn = async (root) => (await reader.whole((await reader.lookup(root, NAME)).chunks)).toString();
  return {
    file: (await textIn(workspace)).slice(HEADINGS.file.length),
    transcript: (await textIn([...conversations.values()][0])).slice(HEADINGS.transcript.length),
  };
}

/** `history` is told of each step and each lie. `living` holds the computers that have not been destroyed. */
export function memoryProvider(history, living, keepsSpares) {
  return {
    keepsSpares,
    list: async () => [],
    create: async () => {
      if (!world.step("create a computer")) return never();
      await world.sleep(world.between(5, 100));
      if (world.strikes("computer does not start")) throw new Error("The computer did not start.");
      const computer = new ModelComputer(history);
      living.add(computer);
      const destroy = async () => {
        living.delete(computer);
        computer.vanish();
      };
      return { channel: computer.channel, destroy };
    },
  };
}

class ModelComputer {
  readonly owner = world.current;
  readonly channel = this.pipeTo(() => this.inner);
  private readonly inner = this.pipeTo(() => this.channel);
  private readonly multiplexer = new Multiplexer(this.inner, "runtime", (stream) => {
    this.serve(stream).then(
      () => finish(stream),
      (error) => stream.destroy(error),
    );
  });
  private state = { file: "", transcript: "" };
  private harness: ModelHarness | undefined;

  constructor(private readonly history) {}

  vanish() {
    this.harness?.stop();
    this.channel.destroy();
    this.inner.destroy();
  }

  private pipeTo(other) {
    return new Duplex({
      read: () => {},
      write: (bytes, _encoding, done) => {
        other().push(bytes);
        done();
      },
    });
  }

  private async serve(stream) {
    const request = await receive(stream, RuntimeRequest);
    if (!world.step(`computer ${request.op}`)) return never();
    if (world.strikes("computer lost")) world.after(world.between(0, 50), () => this.vanish());
    if (request.op === "hello") return send(stream, { protocol: RUNTIME_PROTOCOL });
    if (request.op === "turn") {
      this.harness = new ModelHarness(request, stream, this.state, this.history, () => this.multiplexer.open());
      return this.harness.takeTurn();
    }
    if (request.op === "capture") return this.capture(stream, request);
    if (request.restore) this.state = await restore(request.restore, (pack, range) => this.readPack(pack, range));
    return send(stream, { prepared: true });
  }

  private async readPack(pack, { offset, length }) {
    const stream = this.multiplexer.open();
    await send(stream, { op: "read", pack: pack.id, offset, length });
    return receiveBytes(stream, length).finally(() => finish(stream));
  }

  private async capture(stream, { origin, stopped, mid_turn }) {
    const { run_id, agent_id, agent } = this.harness.request;
    if (stopped) this.harness.stop();
    const own = linesOf(this.state.transcript).filter((mark) => mark.startsWith(`${run_id}.`));
    if (this.state.transcript !== fileOf(own) && world.strikes("transcript cut short")) {
      this.state.transcript = fileOf(own);
      this.history.forgetful.add(run_id);
    }
    const [file, transcript] = ["file", "transcript"].map((name) => Buffer.from(HEADINGS[name] + this.state[name]));
    if (mid_turn) await this.harness.markCut();
    const parts = [transcript];
    const common = { mode: 0o755, mtimeNs: 0n, link: null };
    const treeOf = (content) => {
      const listing = content ? [{ ...common, kind: "file", name: NAME, chunks: [chunkOf(content)] }] : [];
      const chunks = content ? [chunkOf(parts[parts.push(encodeListing(listing)) - 1])] : [];
      return { ...common, kind: "directory", name: "", ...totalsOf(listing), chunks };
    };
    const lies = world.strikes("computer lies");
    const workspace = treeOf(lies ? Buffer.from("never sent") : file);
    const conversations = new Map([[agent_id, treeOf(transcript)]]);
    const manifest = encodeManifest({ origin, workspace, home: treeOf(), conversations });
    const checkpoint = chunkOf(manifest).hash;
    if (lies) this.history.forged.add(checkpoint);

    await world.sleep(world.pick([2, 2, 20, 400]));
    for (const block of [[file], [...parts, manifest]])
      await send(stream, { kind: "block", ...(await encodeBlock(Buffer.concat(block), block.map(chunkOf))) });
    const record = { harness: agent.harness, version: "1", native_id: "only", path: NAME, bytes: transcript.length };
    await send(stream, {
      kind: "summary",
      checkpoint,
      skipped: { total: 0, entries: [] },
      killed: [],
      conversation: {
        record: { ...record, digest: digestOf([chunkOf(transcript)]) },
        marks: stopped || mid_turn ? [] : own.slice(-1),
      },
    });
  }
}
