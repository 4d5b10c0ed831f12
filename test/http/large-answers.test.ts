import { once } from "node:events";
import { get } from "node:http";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { UnsentAnswers } from "../../services/gateway/answers/unsent.js";
import { complete } from "../components/support.js";
import { useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { got, runPath, sendJson } from "./support.js";

const app = useDeployment({ settings: { gateway: { stalled_reader_seconds: 1 }, company: {} } });

test("a reader that stalls is cut off from a poll, a list and an archive, and another gets all of each", async () => {
  const session = newId();
  await app.complete("shell", session, "echo small");
  const run = await app.complete("shell", session, "head -c 24M /dev/urandom > big; head -c 5M big | base64 -w0");
  const paths = [runPath(run), `/sessions/${session}/runs`, `/sessions/${session}/archive`];
  const cutOff = paths.map(async (path) => {
    const request = get(app.url + path, { agent: false }).on("error", () => {});
    const [response] = await once(request, "response");
    expect(response.statusCode).toBe(200);
    response.on("error", () => {});
    // A reader hears of the cut only when it reads or writes, and blank lines between requests are allowed.
    await expect.poll(() => response.socket.destroyed || !response.socket.write("\r\n")).toBe(true);
    await expect(buffer(response)).rejects.toThrow(/aborted|closed|ECONNRESET/i);
  });
  await Promise.all(cutOff);
  expect(await got(app, paths[0])).toEqual(run);
  expect((await got(app, paths[1])).map(({ content }) => content.length)).toEqual([6, run.content.length]);
});

test("a component past the first 2,000 can be found, and versions come in pages", async () => {
  const stored = { name: "first", component_type: "agent", config: { harness: "shell" }, stage: "published" };
  expect((await sendJson(app, "POST", "/components", stored)).status).toBe(201);
  await app.sql(
    `with copies as (insert into components (id, type, current_version, archived, record)
       select 'c' || n, type, 1, false, replace(record::text, 'first', 'c' || n)::json
       from components, generate_series(1, 2000) n order by n returning id)
     insert into component_versions select id, version, summary, record from copies, component_versions`,
  );
  expect(await got(app, "/agents/c2000")).toMatchObject({ id: "c2000" });
  expect((await got(app, "/agents?page=2")).map(({ id }) => id)).toEqual(["c2000"]);

  for (const notes of ["second", "third"])
    await sendJson(app, "POST", "/components/first/configs", { config: { harness: "shell" }, notes });
  const page = await app.request("/components/first/configs?limit=2&page=2");
  expect(page.headers.get("x-total-count")).toBe("3");
  expect(await page.json()).toHaveLength(1);
});

test("large Tasks come whole and in order, in a page and among those that need a person", async () => {
  const product_id = (await sendJson(app, "POST", "/company/products", { name: "App" })).body.id;
  const tasks = [];
  for (const evidence of ["small", Array(16).fill({ log: "x".repeat(30_000) }), "small too"])
    tasks.push((await sendJson(app, "POST", "/company/tasks", { product_id, title: newId(), evidence })).body);
  expect(await got(app, "/company/tasks?sort_order=asc")).toMatchObject({ data: tasks, meta: { total_count: 3 } });
  expect(await got(app, "/company/attention")).toEqual({ proposals: tasks, in_review: [], failed: [] });
});

test("a page of turns with large requests ends early, and the next goes on from there", async () => {
  const session = newId();
  const fields = { session_id: session, attachments: [{ name: "a", content: Buffer.alloc(500_000) }] };
  for (let count = 0; count < 12; count++) await complete(app, "agent", "shell", `#${"x".repeat(250_000)}`, fields);
  const page = (query = "") => got(app, `/sessions/${session}/turns?limit=50${query}`);
  const newest = await page();
  const older = await page(`&before=${newest.turns[0].number}`);
  expect([newest.has_earlier, older.has_earlier]).toEqual([true, false]);
  expect([...older.turns, ...newest.turns].map(({ number }) => number)).toEqual([...Array(12).keys()]);
});

test("past the limit of answers that wait for their readers, the oldest reader is cut off", () => {
  const unsent = new UnsentAnswers(10);
  const [gone, oldest, newer, newest] = Array.from({ length: 4 }, () => new PassThrough());
  unsent.add(gone, 6);
  gone.emit("close");
  for (const response of [oldest, newer, newest]) unsent.add(response, 4);
  expect([gone, oldest, newer, newest].map(({ destroyed }) => destroyed)).toEqual([false, true, false, false]);
});
