/** Attachments and archives that are too large for a message. They are kept by session, until no run needs them. */
import { createHash, randomUUID } from "node:crypto";
import { MiB } from "../../schemas/limits.js";
import type { Attachment, StoredBytes } from "../../schemas/requests.js";
import { TurnFailure } from "../base/errors.js";
import { token } from "../base/hash.js";
import type { Store } from "./store.js";

const PART_BYTES = 4 * MiB;

export function uploadsOf(sessionId: string): string {
  return `uploads/${token(sessionId)}/`;
}

/** Stores bytes in parts as they arrive, and last a list of those parts, named by the hash of the whole. */
export async function putUpload(
  store: Store,
  sessionId: string,
  content: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
): Promise<StoredBytes> {
  const hash = createHash("sha256");
  const parts: string[] = [];
  let pending: Uint8Array[] = [];
  let pendingBytes = 0;
  let size = 0;
  const putPart = async (): Promise<void> => {
    const name = `part-${randomUUID()}`;
    await store.put(uploadsOf(sessionId) + name, Buffer.concat(pending));
    parts.push(name);
    pending = [];
    pendingBytes = 0;
  };
  try {
    for await (const bytes of content) {
      hash.update(bytes);
      size += bytes.length;
      for (let offset = 0; offset < bytes.length; offset += PART_BYTES) {
        const piece = bytes.subarray(offset, offset + PART_BYTES);
        pending.push(piece);
        pendingBytes += piece.length;
        if (pendingBytes >= PART_BYTES) await putPart();
      }
    }
    if (pendingBytes > 0) await putPart();
  } catch (error) {
    // The session may never come to exist, and then nothing else would remove them.
    for (const name of parts) await store.delete(uploadsOf(sessionId) + name).catch(() => {});
    throw error;
  }
  const stored = { sha256: hash.digest("hex"), size };
  await store.put(uploadsOf(sessionId) + stored.sha256, Buffer.from(JSON.stringify({ v: 1, parts })));
  return stored;
}

/** Throws after the last part where the whole does not match its hash. */
export async function* readUpload(
  store: Pick<Store, "get">,
  sessionId: string,
  stored: StoredBytes,
): AsyncGenerator<Buffer> {
  const parts = await readParts(store, sessionId, stored);
  const hash = createHash("sha256");
  let size = 0;
  for (const name of parts) {
    const part = await store.get(uploadsOf(sessionId) + name);
    hash.update(part);
    size += part.length;
    yield part;
  }
  if (size !== stored.size || hash.digest("hex") !== stored.sha256) {
    throw new TurnFailure("store_failed", "An upload in the store does not match its hash. Send it again.");
  }
}

export function inlineBytes({ content = "" }: Attachment): Uint8Array {
  return typeof content === "string" ? Buffer.from(content, "base64") : content;
}

/** Each upload has parts of its own. Of two with the same bytes, these are the later one's. */
export async function readParts(store: Pick<Store, "get">, sessionId: string, stored: StoredBytes): Promise<string[]> {
  return JSON.parse((await store.get(uploadsOf(sessionId) + stored.sha256)).toString()).parts;
}
