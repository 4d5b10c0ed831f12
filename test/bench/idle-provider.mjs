// A provider whose computers do nothing, and hold nothing. All around them is real, the checkpoint included.
import { Duplex } from "node:stream";
import { RUNTIME_PROTOCOL, RuntimeRequest } from "../../dist/schemas/frames.js";
import { finish, receive, send } from "../../dist/shared/channel/messages.js";
import { Multiplexer } from "../../dist/shared/channel/multiplexer.js";
import { chunkOf } from "../../dist/shared/checkpoint/chunks.js";
import { encodeManifest } from "../../dist/shared/checkpoint/manifest.js";
import { encodeBlock } from "../../dist/shared/checkpoint/pack.js";

const EMPTY = { kind: "directory", name: "", mode: 0o755, mtimeNs: 0n, link: null, entries: 0, bytes: 0, chunks: [] };

async function answer(stream) {
  const request = await receive(stream, RuntimeRequest);
  if (request.op === "hello") return send(stream, { protocol: RUNTIME_PROTOCOL });
  if (request.op === "prepare") return send(stream, { prepared: true });
  if (request.op === "turn") return send(stream, { kind: "result", failure: null });
  const manifest = encodeManifest({ origin: request.origin, workspace: EMPTY, home: EMPTY, conversations: new Map() });
  const chunk = chunkOf(manifest);
  await send(stream, { kind: "block", ...(await encodeBlock(manifest, [chunk])) });
  await send(stream, {
    kind: "summary",
    checkpoint: chunk.hash,
    conversation: null,
    skipped: { total: 0, entries: [] },
    killed: [],
  });
}

export const idleProvider = {
  list: async () => [],
  create: async () => {
    const ends = [1, 0].map(
      (other) => new Duplex({ read() {}, write: (bytes, _, done) => done(null, ends[other].push(bytes)) }),
    );
    new Multiplexer(ends[1], "runtime", (stream) =>
      answer(stream).then(
        () => finish(stream),
        (error) => stream.destroy(error),
      ),
    );
    return { channel: ends[0], destroy: async () => void ends[1].destroy() };
  },
};
