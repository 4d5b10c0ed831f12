/**
 * JSON answers made of stored values, which may each have megabytes. Small values are read in batches. A large one is
 * read alone, once there is room for it, and is kept only as the bytes that have yet to be sent.
 */
import { Readable } from "node:stream";
import type { FastifyReply } from "fastify";
import { KiB, MiB } from "../../../schemas/limits.js";
import { release } from "../../../shared/checkpoint/bytes.js";
import { collectGarbage } from "../../../shared/service/heap.js";
import { batched } from "../streams.js";

const SMALL_BYTES = 16 * KiB;
export const ANY_SIZE = 2 ** 31 - 1;
const IDS_AT_ONCE = 32;
/** Reserved until a value's size is known. A run's record is the largest, and its answer says most of it twice. */
const LARGE_BYTES = 32 * MiB;
/** Reading a value copies it several times. From this size, those are collected before the next is read. */
const COLLECT_AFTER_BYTES = 4 * MiB;
const SLICE_BYTES = 64 * KiB;
const JSON_TYPE = "application/json; charset=utf-8";

/** For each id whose stored value has at most `maxBytes`, the items that it adds to the answer. */
export type ReadItems = (ids: readonly string[], maxBytes: number) => Promise<ReadonlyMap<string, readonly unknown[]>>;

/** An SQL condition that a JSON column has at most so many bytes. It unpacks no value that is far larger. */
export function fits(column: string, maxBytes: string): string {
  return `case when ${maxBytes}::integer = ${ANY_SIZE} then true when pg_column_size(${column}) > ${maxBytes} then false
    else octet_length(${column}::text) <= ${maxBytes} end`;
}

async function* arrayOf(reply: FastifyReply, ids: readonly string[], read: ReadItems): AsyncGenerator<Buffer | string> {
  yield "[";
  let separator = "";
  for (let start = 0; start < ids.length; start += IDS_AT_ONCE) {
    const batch = ids.slice(start, start + IDS_AT_ONCE);
    const small = await read(batch, SMALL_BYTES);
    for (const id of batch) {
      const items = small.get(id);
      const readLarge = async (): Promise<string> => joined((await read([id], ANY_SIZE)).get(id));
      let isFirstPiece = true;
      for await (const piece of items ? [joined(items)] : inRoom(reply, readLarge)) {
        if (piece.length === 0) continue;
        if (isFirstPiece) yield separator;
        isFirstPiece = false;
        separator = ",";
        yield piece;
      }
    }
  }
  yield "]";
}

/** Sends the ids' items as an array. With `within`, that is the last field of an object. */
export function sendList(
  reply: FastifyReply,
  ids: readonly string[],
  read: ReadItems,
  within?: { readonly fields: object; readonly as: string },
): Promise<FastifyReply> {
  if (within) return sendLists(reply, { [within.as]: ids }, read, within.fields);
  return sendText(reply, arrayOf(reply, ids, read));
}

/** Sends an object that has `fields`, and then an array for each list of ids. */
export function sendLists(
  reply: FastifyReply,
  lists: Record<string, readonly string[]>,
  read: ReadItems,
  fields: object = {},
): Promise<FastifyReply> {
  async function* text(): AsyncGenerator<Buffer | string> {
    const opening = JSON.stringify(fields).slice(0, -1);
    yield opening;
    let separator = opening === "{" ? "" : ",";
    for (const [name, ids] of Object.entries(lists)) {
      yield `${separator}${JSON.stringify(name)}:`;
      yield* arrayOf(reply, ids, read);
      separator = ",";
    }
    yield "}";
  }
  return sendText(reply, text());
}

export function sendPage(
  reply: FastifyReply,
  ids: readonly string[],
  read: ReadItems,
  meta: object,
): Promise<FastifyReply> {
  return sendList(reply, ids, read, { fields: { meta }, as: "data" });
}

/** Sends the one item of an id, or throws `missing`. */
export async function sendItem(
  reply: FastifyReply,
  id: string,
  read: ReadItems,
  missing: Error,
): Promise<FastifyReply> {
  const [small] = (await read([id], SMALL_BYTES)).get(id) ?? [];
  if (small) return reply.send(small);
  return sendLarge(reply, async () => (await read([id], ANY_SIZE)).get(id)?.[0] ?? Promise.reject(missing));
}

export function sendLarge(reply: FastifyReply, read: () => Promise<unknown>): Promise<FastifyReply> {
  return sendLargeText(reply, JSON_TYPE, async () => JSON.stringify(await read()));
}

export function sendLargeText(reply: FastifyReply, type: string, read: () => Promise<string>): Promise<FastifyReply> {
  return sendText(reply, inRoom(reply, read), type);
}

function joined(items: readonly unknown[] = []): string {
  return items.map((item) => JSON.stringify(item)).join(",");
}

async function* inRoom(reply: FastifyReply, read: () => Promise<string>): AsyncGenerator<Buffer> {
  const place = await reply.server.rooms.json.enter(reply.raw, LARGE_BYTES);
  let bytes = Buffer.alloc(0);
  try {
    bytes = await read().then((text) => Buffer.from(text));
    if (bytes.length > COLLECT_AFTER_BYTES) collectGarbage();
    place.resize(bytes.length);
    // Copies, since a view that is still on its way would keep all of it alive.
    for (let at = 0; at < bytes.length; at += SLICE_BYTES) yield Buffer.from(bytes.subarray(at, at + SLICE_BYTES));
  } finally {
    release(bytes);
    place.leave();
  }
}

/** A failure in the first batch is an ordinary error. A later one cuts the connection, so no part looks whole. */
async function sendText(
  reply: FastifyReply,
  text: AsyncIterable<Buffer | string>,
  type = JSON_TYPE,
): Promise<FastifyReply> {
  const parts = batched(text);
  const first = await parts.next();
  const body = Readable.from(parts, { objectMode: false });
  if (!first.done) body.unshift(first.value);
  return reply.type(type).send(body);
}
