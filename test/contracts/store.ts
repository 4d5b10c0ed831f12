// What every store must do. `open` gives an empty one.
import { randomBytes } from "node:crypto";
import { expect, it } from "vitest";
import { checkStore, claimStore } from "../../shared/store/identity.js";
import { MissingObjectError } from "../../shared/store/store.js";
import { putUpload, readUpload } from "../../shared/store/uploads.js";
import { collect } from "../support/http.js";

export function storeContract(open) {
  const test = (name, body) =>
    it(name, async () => {
      const store = await open();
      await body(store).finally(() => store.close());
    });

  test("returns what was put, whole or by range", async (store) => {
    const bytes = randomBytes(100_000);
    await store.put("a/b/~c.d", bytes);
    await store.put("empty", Buffer.alloc(0));
    expect((await store.get("a/b/~c.d")).equals(bytes)).toBe(true);
    expect(await store.get("empty")).toHaveLength(0);
    for (const [offset, length] of [
      [0, 1],
      [7, 0],
      [500, 900],
      [99_990, 50],
      [100_000, 5],
      [200_000, 5],
    ]) {
      expect(await store.get("a/b/~c.d", { offset, length })).toEqual(bytes.subarray(offset, offset + length));
    }
  });

  test("tells a missing object from any other failure, and deletes twice", async (store) => {
    await store.put("a/b", Buffer.from("x"));
    await store.delete("a/b");
    await store.delete("a/b");
    await expect(store.get("a/b")).rejects.toBeInstanceOf(MissingObjectError);
    await expect(store.get("a/b", { offset: 0, length: 0 })).rejects.toBeInstanceOf(MissingObjectError);
  });

  test("lets one of many racers create an object", async (store) => {
    const won = await Promise.all([..."01234567"].map((text) => store.putIfAbsent("once", Buffer.from(text))));
    expect(won.filter(Boolean)).toHaveLength(1);
    expect((await store.get("once")).toString()).toBe(String(won.indexOf(true)));
  });

  test("never shows part of an object", async (store) => {
    await store.put("swapped", Buffer.alloc(500_000, 0));
    const writes = Promise.all([1, 2, 3].map((fill) => store.put("swapped", Buffer.alloc(500_000, fill))));
    for (let read = 0; read < 8; read++) {
      const bytes = await store.get("swapped");
      expect(bytes.equals(Buffer.alloc(500_000, bytes[0]))).toBe(true);
    }
    await writes;
  });

  test("lists all that is below a prefix, and nothing else", async (store) => {
    for (const key of ["p/1", "p/q/22", "pp/3"]) await store.put(key, Buffer.from(key));
    const found = (await collect(store.list("p/"))).sort((a, b) => a.size - b.size);
    expect(found).toMatchObject([
      { key: "p/1", size: 3 },
      { key: "p/q/22", size: 6 },
    ]);
    expect(Math.abs(found[0].modifiedAt - Date.now())).toBeLessThan(600_000);
    expect(await collect(store.list("none/"))).toEqual([]);
  });

  test("carries an upload of several parts", async (store) => {
    const bytes = randomBytes(5 << 20);
    const stored = await putUpload(store, "a session/..", [bytes]);
    expect(Buffer.concat(await collect(readUpload(store, "a session/..", stored))).equals(bytes)).toBe(true);
  });

  test("belongs to one deployment", async (store) => {
    await expect(checkStore(store, "other")).rejects.toThrow(/not the one that this deployment uses/);
    await checkStore(store, await claimStore(store));
    await store.put("packs/00/00", Buffer.from("x"));
    await expect(claimStore(store)).rejects.toThrow(/holds checkpoints, but this database is new/);
  });
}
