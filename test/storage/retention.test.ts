import { existsSync, mkdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, it } from "vitest";
import { subjects } from "../../schemas/subjects.js";
import { collect } from "../../services/checkpointer/collection.js";
import { compact, isDue } from "../../services/checkpointer/compaction.js";
import { BaseMovedError, postgresPackIndex } from "../../services/checkpointer/pack-index.js";
import { scrub } from "../../services/checkpointer/scrub.js";
import { packKey } from "../../shared/checkpoint/pack.js";
import { holdCheckpoint } from "../../shared/db/holds.js";
import { locateCheckpoint } from "../../shared/db/reads.js";
import { putUpload } from "../../shared/store/uploads.js";
import { useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { adopt, collectNow, storedBytes, storedFiles, turnkeep, withUpkeep } from "./support.js";

const agents = { shell: { harness: "shell", keep_stopped_work: true }, claude: { harness: "claude" } };
const deployment = useDeployment({ settings: { agents } });
const shell = (session, script) => deployment.complete("shell", session, script);
const checkpointOf = (run) => run.metadata.sandbox.checkpoint ?? run.metadata.sandbox.stopped_work;
const packsOf = async (run) =>
  (await deployment.sql("select packs from checkpoints where id = $1", [checkpointOf(run)]))[0]?.packs;
const kept = (...runs) => Promise.all(runs.map(async (run) => (await packsOf(run)) !== undefined));
const inStore = (key) => join(deployment.settings.store.path, key);
const remove = (session_id) =>
  deployment.bus.call(subjects.deleteSession, {}, { type: "session.delete", v: 1, session_id });
const pin = async (method, { session_id, run_id }) =>
  (await deployment.request(`/sessions/${session_id}/pins/${run_id}`, { method })).status;

async function cold(session, script) {
  await deployment.dropComputer(session);
  return (await shell(session, script)).content;
}

async function history(session, ...scripts) {
  const runs = [];
  for (const script of scripts) runs.push(await shell(session, script));
  return runs;
}

async function removeAll() {
  for (const { id } of await deployment.sql("select id from sessions where live")) await remove(id);
  await collectNow(deployment);
}

afterEach(async () => {
  await removeAll();
  expect(storedFiles(deployment)).toEqual([]);
  expect(
    await deployment.sql("select id from packs union select id from checkpoints union select run_id from pins"),
  ).toEqual([]);
});

describe("retention", () => {
  it("goes by count and by age, and spares pins and each session's newest", async () => {
    const runs = await history("counted", ...[1, 2, 3, 4].map((n) => `echo ${n} > n`));
    const stopped = await deployment.run("shell", "counted", "echo 5 > n; false");
    expect([await pin("PUT", runs[0]), await pin("PUT", runs[0])]).toEqual([204, 204]);
    expect(await (await deployment.request("/sessions/counted/pins")).json()).toMatchObject({
      data: [{ run_id: runs[0].run_id }],
    });

    await collectNow(deployment);
    expect(await kept(...runs, stopped)).toEqual([true, true, true, true, true]);
    await collectNow(deployment, { max_count: 2 });
    expect(await kept(...runs, stopped)).toEqual([true, false, true, true, true]);
    await collectNow(deployment, { max_age_days: 0, stopped_work_days: 0 });
    expect(await kept(...runs, stopped)).toEqual([true, false, false, true, false]);

    expect(await pin("PUT", runs[1])).toBe(409);
    expect(await pin("PUT", { ...(await shell("other", "true")), session_id: "counted" })).toBe(404);
    const rewind = async (run) => (await adopt(deployment, "rewind", "counted", run.run_id)).json();
    expect(await rewind(runs[1])).toMatchObject({ error_type: "checkpoint_damaged" });
    expect(await rewind(runs[0])).toMatchObject({ status: "COMPLETED" });
    expect(await cold("counted", "cat n")).toBe("1\n");
    expect(await pin("DELETE", runs[0])).toBe(204);
    await collectNow(deployment, { max_count: 1 });
    expect(await kept(runs[0])).toEqual([false]);
  });

  it("frees a deleted session's bytes after the grace period, but not what its fork needs", async () => {
    const [, last] = await history("parent", "head -c 2M /dev/urandom > big; echo shared > small", "rm big");
    const { session_id } = await (await adopt(deployment, "fork", "parent", last.run_id)).json();
    await remove("parent");
    expect(await collectNow(deployment, { grace_seconds: 600 })).toMatchObject({
      repacked_packs: 1,
      deleted_packs: 0,
      waiting_packs: 1,
    });
    const { code, stdout } = await turnkeep(deployment, "gc", "--grace", "0", "--json");
    expect([code, JSON.parse(stdout)]).toMatchObject([0, { deleted_packs: 1, waiting_packs: 0 }]);
    expect(storedBytes(deployment)).toBeLessThan(10_000);
    expect(await cold(session_id, "ls; cat small")).toBe("small\nshared\n");
  });

  it("leaves no text of a deleted session in Postgres or NATS", async () => {
    const mark = newId("private");
    await pin("PUT", await shell("erased", `echo ${mark} | tee ${mark}`));
    const nats = await deployment.nats();
    const traces = async () => {
      const found = [];
      for (const { tablename } of await deployment.sql(
        "select tablename from pg_tables where schemaname = current_schema()",
      )) {
        const sql = `select from ${tablename} t where strpos(t::text, $1) > 0 or strpos(t::text, $2) > 0`;
        if ((await deployment.sql(sql, [mark, Buffer.from(mark).toString("hex")])).length > 0) found.push(tablename);
      }
      const { streams } = await nats.jetstreamManager();
      for await (const name of streams.names()) {
        if (!name.startsWith(`TURNKEEP_${deployment.settings.namespace}_`)) continue;
        const { state } = await streams.info(name, { subjects_filter: ">" });
        for (const [subject, count] of Object.entries(state.subjects ?? {}))
          if (subject.endsWith(".erased") && count > 1) found.push(name);
      }
      return found;
    };
    await expect.poll(traces).toEqual(expect.arrayContaining(["runs", "admissions", expect.stringMatching(/EVENTS/)]));
    await remove("erased");
    await expect.poll(traces).toEqual([]);
    await nats.close();
  });

  it("removes uploads and unfinished writes that nothing needs", async () => {
    await Promise.all(["staying", "going away"].map((session) => shell(session, "true")));
    const upload = (session) =>
      withUpkeep(deployment, ({ store }) => putUpload(store, session, [Buffer.from(session)]));
    await upload("never made");
    mkdirSync(inStore("unfinished"), { recursive: true });
    writeFileSync(inStore("unfinished/old"), "x");
    for (const { path } of [...storedFiles(deployment, "uploads"), { path: inStore("unfinished/old") }])
      utimesSync(path, 1, 1);
    writeFileSync(inStore("unfinished/new"), "x");
    await Promise.all(["staying", "going away"].map(upload));
    await remove("going away");
    expect(await collectNow(deployment)).toMatchObject({ deleted_leftovers: 5 });
    expect(storedFiles(deployment, "uploads").map(({ path }) => path.split("/").at(-2))).toEqual([
      "staying",
      "staying",
    ]);
    expect(existsSync(inStore("unfinished/new"))).toBe(true);
  });
});

describe("collection", () => {
  it("spares an upload that waits for its verdict, which is refused a list that has been rewritten", async () => {
    const [, base] = await history("waiting", "echo 1 > a", "echo 2 > b");
    await deployment.service("checkpointer").stop();
    const run = await deployment.submit("shell", "waiting", "echo 3 > c");
    const captured = async () => (await deployment.sql("select state from turns"))[0]?.state.report?.capture;
    await expect.poll(captured).toBeTruthy();
    const capture = await captured();
    await withUpkeep(deployment, async (parts) => {
      const { packs } = await locateCheckpoint(parts.db, capture.base);
      await compact(parts, "waiting", capture.base);
      const stale = { id: capture.checkpoint, packs: [...packs, ...capture.new_packs] };
      await expect(postgresPackIndex(parts.db).record("waiting", capture, stale)).rejects.toBeInstanceOf(
        BaseMovedError,
      );
    });
    expect(await packsOf(base)).toHaveLength(1);
    for (const deleted_packs of [2, 0])
      expect(await collectNow(deployment, { max_count: 1 })).toMatchObject({ deleted_packs, waiting_packs: 1 });
    await deployment.start("checkpointer");
    expect((await deployment.ended(run)).status).toBe("COMPLETED");
    expect(await cold("waiting", "cat a b c")).toBe("1\n2\n3\n");
  });

  it("removes an orphan, and spares a checkpoint that a commit holds", async () => {
    const [old] = await history("held", "echo 1 > a", "echo 2 > a");
    await withUpkeep(deployment, (parts) =>
      parts.db.transaction(async (tx) => {
        await holdCheckpoint(tx, checkpointOf(old));
        await parts.store.put(packKey("ab".repeat(32)), Buffer.from("left by a worker that died"));
        const retention = { ...deployment.settings.retention, max_count: 1, grace_seconds: 0 };
        expect(await collect(parts, retention)).toMatchObject({ expired_checkpoints: 0, deleted_packs: 1 });
      }),
    );
    expect(await collectNow(deployment, { max_count: 1 })).toMatchObject({ expired_checkpoints: 1 });
  });

  it("loses nothing when two run without pause or grace beside turns and forks", async () => {
    let isBusy = true;
    const retention = { ...deployment.settings.retention, max_count: 1, grace_seconds: 0 };
    const collectors = [1, 2].map(() =>
      withUpkeep(deployment, async (parts) => {
        let deleted = 0;
        while (isBusy) deleted += (await collect(parts, retention)).deleted_packs;
        return deleted;
      }),
    );
    const work = async (first) => {
      let session = first;
      await shell(session, "touch log; sha256sum log > sums");
      for (let turn = 1; turn <= 8; turn++) {
        const run = await shell(
          session,
          "set -e; sha256sum -c sums; head -c 200K /dev/urandom > big; echo x >> log; sha256sum big log > sums",
        );
        if (turn % 4 !== 0) continue;
        const { session_id } = await (await adopt(deployment, "fork", session, run.run_id)).json();
        await remove(session);
        session = session_id;
      }
      expect(await cold(session, "sha256sum --quiet -c sums && wc -l < log")).toBe("8\n");
    };
    await Promise.all(["left", "right"].map(work)).finally(() => {
      isBusy = false;
    });
    expect((await Promise.all(collectors)).reduce((a, b) => a + b)).toBeGreaterThan(10);
    expect(await withUpkeep(deployment, scrub)).toMatchObject({ damaged_packs: [], damaged_checkpoints: [] });
  });
});

describe("compaction", () => {
  it("is due after a few packs, later for a large tree, and at once where much of that is replaced", () => {
    const packs = (count, chunks) => Array(count).fill({ index_bytes: 36 * chunks });
    const large = packs(10, 29_000);
    expect([4, 5].map((added) => isDue(packs(1 + added, 10), 1))).toEqual([false, true]);
    expect([20, 50].map((added) => isDue([...large, ...packs(added, 10)], 10))).toEqual([false, true]);
    expect(isDue([...large, ...large], 10)).toBe(true);
  });

  it("keeps a long session's list of packs short, and its earlier checkpoints whole", async () => {
    const runs = await history(
      "long",
      ...Array.from({ length: 25 }, (_, n) => `echo ${n} > file-${n % 10}; echo ${n} >> log`),
    );
    await expect.poll(async () => (await packsOf(runs.at(-1))).length).toBeLessThanOrEqual(5);
    await collectNow(deployment);
    expect(await cold("long", "cat file-4; wc -l < log")).toBe("24\n25\n");
    await adopt(deployment, "rewind", "long", runs[11].run_id);
    expect(await cold("long", "cat file-4; wc -l < log")).toBe("4\n12\n");
  });

  it("hands its result on to the turns that committed meanwhile", async () => {
    const runs = await history("overtaken", "echo 1 > a", "echo 2 > b", "echo 3 > c", "echo 4 > d");
    await withUpkeep(deployment, (parts) => compact(parts, "overtaken", checkpointOf(runs[2])));
    expect(await packsOf(runs[3])).toHaveLength(2);
    await collectNow(deployment, { max_count: 1 });
    expect(await cold("overtaken", "cat *")).toBe("1\n2\n3\n4\n");
  });
});

describe("damage", () => {
  function flip(pack) {
    const bytes = readFileSync(inStore(packKey(pack)));
    bytes[100] ^= 1;
    writeFileSync(inStore(packKey(pack)), bytes);
  }

  it("is found by verify, fails the next turn before the model is called, and names the last good point", async () => {
    const [good, bad, later] = await history(
      "harmed",
      "echo good > a",
      "head -c 9000 /dev/urandom > b",
      "echo later > c",
    );
    await shell("unharmed", "echo fine > a");
    expect(await turnkeep(deployment, "verify")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("Nothing is damaged"),
      stderr: expect.stringContaining("100%"),
    });
    const pack = (await packsOf(bad)).at(-1);
    flip(pack);
    const last_good = { recovery_point: good.metadata.sandbox.recovery_point, run_id: good.run_id };
    const { code, stdout } = await turnkeep(deployment, "verify", "--json");
    expect([code, JSON.parse(stdout)]).toMatchObject([
      2,
      {
        damaged_packs: [{ id: pack }],
        damaged_sessions: [{ session_id: "harmed", runs: [bad.run_id, later.run_id], is_blocked: true, last_good }],
      },
    ]);

    const calls = deployment.model.requests.length;
    const { error_type, content } = await deployment.run("claude", "harmed", "hello");
    expect([error_type, deployment.model.requests.length]).toEqual(["checkpoint_damaged", calls]);
    expect(content).toContain(`last good recovery point is ${last_good.recovery_point}: rewind to run ${good.run_id}`);
    await adopt(deployment, "rewind", "harmed", good.run_id);
    expect(await cold("harmed", "cat *")).toBe("good\n");
  });

  it("to a block touches only the runs that need it, and a missing pack all that list it", async () => {
    const [first, second] = await history("partly", "head -c 9000 /dev/urandom > a", "rm a");
    const [pack] = await packsOf(first);
    flip(pack);
    expect((await withUpkeep(deployment, scrub)).damaged_sessions).toMatchObject([
      { runs: [first.run_id], is_blocked: false },
    ]);
    rmSync(inStore(packKey(pack)));
    expect((await withUpkeep(deployment, scrub)).damaged_sessions).toMatchObject([
      { runs: [first.run_id, second.run_id], last_good: null },
    ]);
  });
});
