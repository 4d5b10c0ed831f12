// Everything that a deployment keeps, decoded, so that a test can look for a secret in it.
import { decodeBlock, decodePackIndex, INDEX_MAGIC } from "../../shared/checkpoint/pack.js";
import { openStore } from "../../shared/store/open-store.js";

/** As it is, in hex, and in base64 at each of the three alignments that it may have inside a longer text. */
export function spellings(secret) {
  const base64 = ["", "x", "xx"].map((lead) =>
    Buffer.from(lead + secret)
      .toString("base64")
      .slice(4, -4),
  );
  return [secret, Buffer.from(secret).toString("hex"), ...base64];
}

/** Every pack in the store, with each of its blocks decompressed. */
export async function storedText({ settings }) {
  const store = await openStore(settings);
  const parts = [];
  for await (const { key } of store.list("packs/")) {
    const bytes = await store.get(key);
    parts.push(bytes);
    const index = bytes.subarray(bytes.lastIndexOf(INDEX_MAGIC));
    const pack = { id: key.split("/").at(-1), size: bytes.length, index_bytes: index.length };
    for (const block of decodePackIndex(pack, index).blocks)
      parts.push(await decodeBlock(block, bytes.subarray(block.offset, block.offset + block.length)));
  }
  store.close();
  return Buffer.concat(parts).toString("latin1");
}

/** Every row of every table. Binary columns come out in hex. */
export async function rowsText({ sql }) {
  const tables = await sql("select format('%I', tablename) as name from pg_tables where schemaname = current_schema()");
  const rows = await Promise.all(tables.map(({ name }) => sql(`select t::text as row from ${name} t`)));
  return rows.flatMap((table) => table.map(({ row }) => row)).join("\n");
}

/** Hears every message on NATS from now on, replies included. Both of its encodings keep text as it is. */
export async function listenToNats(deployment) {
  const connection = await deployment.nats();
  const heard = [];
  connection.subscribe(`turnkeep.${deployment.settings.namespace}.>`, {
    callback: (_, message) => heard.push(Buffer.from(message.data)),
  });
  await connection.flush();
  return async () => {
    await connection.drain();
    return Buffer.concat(heard).toString("latin1");
  };
}
