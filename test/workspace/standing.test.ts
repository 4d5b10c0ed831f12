// What a run, a diff and an id stand for stays true under retention, odd orders and odd shapes.

import { spawnSync } from "node:child_process";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { startPrivateNats } from "../../cli/private/nats.js";
import { Id } from "../../schemas/ids.js";
import { subjects } from "../../schemas/subjects.js";
import { Lanes } from "../../services/checkpointer/lanes.js";
import { deferred } from "../../shared/base/async.js";
import { decode, encode } from "../../shared/base/codec.js";
import { subjectName } from "../../shared/bus/bus.js";
import { connect } from "../../shared/client/index.js";
import { putUpload } from "../../shared/store/uploads.js";
import { script, submit } from "../components/support.js";
import { cancel, got, holding, sendJson } from "../http/support.js";
import { collectNow, storedFiles, turnkeep, withUpkeep } from "../storage/support.js";
import { setClockBack } from "../support/clock.js";
import { startDeployment, useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { useScratch, workspaceUser } from "./support.js";

const app = useDeployment({
  settings: {
    agents: { shell: { harness: "shell" }, based: { harness: "shell", setup: "date +%N > built" } },
    workflows: { asking: { steps: [script("write", "echo 1 > one"), script("ask", "true", { confirm: true })] } },
  },
});
const user = workspaceUser(app);
const scratch = useScratch();
const changed = async (session, query = {}) =>
  (await user.json(session, "diff", { format: "summary", ...query })).files.map(({ path }) => path);
const remove = (session) => app.request(`/sessions/${session}`, { method: "DELETE" });

test("a workflow that is paused is forked after its last step", async () => {
  const run = await submit(app, "workflow", "asking", "go");
  const answer = await run.paused();
  expect(await user.names((await user.task(run.session_id, "fork", {})).session_id)).toEqual(["one"]);
  await answer(true);
  await run.ended();
});

test("a turn that is cancelled in the queue changes nothing, and a rewind to it keeps the turn before", async () => {
  const session = newId();
  const ahead = await holding(app, session);
  const second = await app.submit("shell", session, "touch second");
  const { run_id } = await cancel(app, await app.submit("shell", session, "touch third"));
  expect((await user.post(session, "rewind", { run_id })).status).toBe(409);
  await cancel(app, ahead);
  await app.ended(second);
  expect(await changed(session, { of: run_id })).toEqual([]);
  expect(await changed(session, { from: second.run_id, to: run_id })).toEqual([]);
  await user.task(session, "rewind", { run_id });
  expect(await user.names(session)).toEqual(["second"]);
});

test("a tree 1,900 deep has a diff and an archive", async () => {
  const [session, path] = [newId(), `${"a/".repeat(1900)}f`];
  const run = await user.shell(session, `mkdir -p ${path.slice(0, -1)}; echo x > ${path}`);
  expect(run.metadata.sandbox.changes.total).toBe(1);
  expect(await user.text(session, "diff")).toContain(`+++ b/${path}`);
  expect(await user.text(session, "archive", { format: "tar" })).toContain(path);
  await remove(session);
});

describe("retention", () => {
  test("never takes the import that a diff starts from", async () => {
    const session = newId();
    await user.completed(user.upload(session, scratch().bash("touch imported; tar c .")));
    const { run_id } = await user.shell(session, "touch a");
    await user.shell(session, "touch b");
    await collectNow(app, { max_age_days: 0, max_count: 1 });
    expect((await user.get(session, "files", { run_id })).status).toBe(410);
    expect(await changed(session)).toEqual(["a", "b"]);
  });

  test("takes a setup base once no session began on it, and it is built again", async () => {
    const built = async (session) => (await app.complete("based", session, "touch a; cat built")).content;
    const first = await built("based-1");
    await collectNow(app, { max_age_days: 0 });
    expect(await changed("based-1")).toEqual(["a"]);
    await remove("based-1");
    await collectNow(app);
    expect(await built("based-2")).toBe(first);
    await remove("based-2");
    await collectNow(app, { max_age_days: 0 });
    expect(await built("based-3")).not.toBe(first);
  });

  test("of events keeps each run's record and answer, and its session goes on", async () => {
    const client = await connect({ http: app.url });
    onTestFinished(() => client.close());
    const run = await app.complete(
      "based",
      newId(),
      "touch a; printf 'a\\0'; for i in 1 2 3; do sleep 0.1; echo $i; done",
    );
    const names = async () =>
      (await app.sql("select name from run_events where run_id = $1 order by event_index", [run.run_id])).map(
        ({ name }) => name,
      );
    const gc = async (events_days) =>
      turnkeep({ ...app, written: { ...app.written, retention: { events_days } } }, "gc");
    await expect
      .poll(() => app.sql("select from event_outbox union all select from session_events where position is null"))
      .toEqual([]);
    const all = await names();
    expect([(await gc(1)).code, await names()]).toEqual([0, all]);
    expect([(await gc(0)).code, await names()]).toEqual([0, ["RunStarted", "RunContent", "RunCompleted"]]);
    expect(await app.sql("select from session_events")).toEqual([]);

    expect(await app.poll(run)).toEqual(run);
    expect(await client.attach(run)).toMatchObject({ status: "COMPLETED", content: "a\u00001\n2\n3\n" });
    await app.complete("based", run.session_id, "touch b");
    expect(await changed(run.session_id)).toEqual(["a", "b"]);
  });

  test("spares an upload for a session that takes a deleted one's id", async () => {
    await user.shell("reused", "true");
    await remove("reused");
    await user.shell(newId(), "true");
    await withUpkeep(app, ({ store }) => putUpload(store, "reused", [Buffer.from("an import")]));
    await collectNow(app);
    expect(storedFiles(app, "uploads/reused")).toHaveLength(2);
  });
});

test("large verifications hold up no small one", async () => {
  const [lanes, gate] = [new Lanes(), deferred()];
  const capture = (size) => ({ new_packs: [{ size, index_bytes: 100 }] });
  const large = Array.from({ length: 8 }, () => lanes.run(capture(2 ** 30), () => gate.promise));
  expect(await lanes.run(capture(1000), async () => lanes.largeCount)).toBe(8);
  gate.resolve();
  await Promise.all(large);
});

test("a deleted session's prompt is in none of NATS's files", async () => {
  const { path } = scratch();
  const { url, token, stop } = await startPrivateNats(path);
  onTestFinished(stop);
  const own = await startDeployment({ settings: { nats: { url, token } } });
  onTestFinished(own.stop);
  const mark = newId("private");
  const filesWithMark = () => spawnSync("grep", ["-rl", mark, path], { encoding: "utf8" }).stdout;
  await own.complete("shell", "erased", `echo ${mark}`);
  await own.complete("shell", "other", "true");
  await expect.poll(filesWithMark).toContain("EVENTS");
  await own.request("/sessions/erased", { method: "DELETE" });
  await expect.poll(filesWithMark, { timeout: 15_000 }).toBe("");
});

describe("an id", () => {
  const pieces = fc.constantFrom(
    ..."\ufeff \u2028 \ufffd \u00a0 😀 é e\u0301 % %2F + / \\ . .. * > ? # & ' \" __proto__".split(" "),
    " ",
    "x".repeat(210),
  );
  const ids = fc
    .array(pieces, { minLength: 1, maxLength: 6 })
    .map((parts) => parts.join(""))
    .filter((id) => Id.safeParse(id).success && !/^\.\.?$/.test(id));
  const LONG = [`\ufeff${"x".repeat(255)}`, "語".repeat(256)];

  test("survives both encodings", () => {
    const survives = (id) => {
      const message = { id, list: [{ id }], bytes: new Uint8Array([0xef, 0xbb, 0xbf]) };
      expect(decode(encode(message))).toEqual(message);
      expect(decode(encode({ id }, "json"))).toEqual({ id });
    };
    fc.assert(fc.property(ids, survives), { seed: 1, numRuns: 500, examples: LONG.map((id) => [id]) });
  });

  test("that is accepted as JSON on NATS names its run and its session everywhere", async () => {
    const nats = await app.nats();
    onTestFinished(() => nats.close());
    const ends = async (id) => {
      const request = {
        type: "turn.requested",
        v: 1,
        run_id: id,
        session_id: id,
        user_id: id,
        agent_id: "shell",
        message: "echo hi",
      };
      await nats
        .jetstream()
        .publish(subjectName(app.settings.namespace, subjects.request, { session: id }), JSON.stringify(request));
      const path = `/sessions/${encodeURIComponent(id)}/runs/${encodeURIComponent(id)}`;
      await expect.poll(async () => (await got(app, path)).status).toBe("COMPLETED");
      expect(await app.poll({ agent: "shell", run_id: encodeURIComponent(id), session_id: id })).toMatchObject({
        run_id: id,
        session_id: id,
        user_id: id,
      });
    };
    await Promise.all([...new Set([...LONG, ...fc.sample(ids, { seed: 1, numRuns: 6 })])].map(ends));
  });
});

test("a waiting run starts, and a dead worker's lease ends, after the database's clock has stepped back", async () => {
  await app.service("sandbox-local").stop();
  await app.service("scheduler").stop();
  await app.start("scheduler", { queue: { lease_seconds: 3 } });
  const worker = await app.start("sandbox-local", {}, { apart: true });
  const held = await holding(app, newId());
  await worker.kill();
  const waiting = await app.submit("shell", newId(), "true");
  const terms = {
    name: "new year",
    cron_expr: "0 0 1 1 *",
    endpoint: "/agents/shell/runs",
    payload: { message: "true" },
  };
  const schedule = `/schedules/${(await sendJson(app, "POST", "/schedules", terms)).body.id}`;
  await sendJson(app, "POST", `${schedule}/trigger`);
  const firingIs = (status) =>
    expect.poll(async () => (await got(app, `${schedule}/runs`)).data[0].status).toBe(status);
  await firingIs("running");
  // As a scheduler leaves it that has died before it could note that.
  await app.sql("update firings set status = 'pending', due_at = now_ms() + 30000");
  await setClockBack(app, 600000);
  await firingIs("running");
  await app.start("sandbox-local");
  expect(await app.ended(waiting)).toMatchObject({ status: "COMPLETED" });
  expect(await app.ended(held)).toMatchObject({ error_type: "worker_lost" });
});
