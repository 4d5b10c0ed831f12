import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { awaitTranscript } from "../../services/runtime/harness/transcript.js";
import { useDeployment } from "../support/deployment.js";
import { collect, newId } from "../support/http.js";

const deployment = useDeployment();
const TRANSCRIPT = "$(find /runtime/conversations -name '*.jsonl')";
const recalled = (...prompts) => `[scripted model] Earlier prompts:\n${prompts.join("\n")}`;

/** Rewrites what the session's recovery point says of its conversation, as if its checkpoint no longer matched. */
async function editRecord(session, edit) {
  const [{ id, point }] = await deployment.sql(
    "select id, point from recovery_points where session_id = $1 order by seq desc limit 1",
    [session],
  );
  const write = (value) =>
    deployment.sql("update recovery_points set point = $2 where id = $1", [id, JSON.stringify(value)]);
  await write({ ...point, conversations: point.conversations.map((record) => ({ ...record, ...edit(record) })) });
  return () => write(point);
}

describe.each([
  ["claude", 20],
  ["codex", 4],
])("a conversation of %s", (harness, coldTurns) => {
  test(`reaches the model whole after each of ${coldTurns} lost computers`, async () => {
    const session = newId();
    const prompts = [];
    for (let turn = 0; turn < coldTurns; turn++) {
      prompts.push(newId("prompt"));
      const run = await deployment.complete(harness, session, prompts[turn]);
      expect(run.metadata.sandbox).toMatchObject({ resumed: false, generation: turn + 1 });
      const { text } = deployment.model.requestsWith(prompts[turn]).at(-1);
      expect(prompts.filter((prompt) => !text.includes(prompt))).toEqual([]);
      expect(text.split("[scripted model]")).toHaveLength(turn + 1);
      await deployment.dropComputer(session);
    }
  });

  test("that does not match its record fails before the model is called, warm or cold, and is not tried again", async () => {
    const session = newId();
    await deployment.complete(harness, session, "first");
    const damages = {
      missing: () => ({ path: "nowhere.jsonl" }),
      truncated: ({ bytes }) => ({ bytes: bytes + 100 }),
      altered: () => ({ digest: "0".repeat(64) }),
    };
    for (const [name, damage] of Object.entries(damages)) {
      const undo = await editRecord(session, damage);
      const prompt = newId(name);
      const run = await deployment.run(harness, session, prompt);
      expect(run).toMatchObject({ status: "ERROR", error_type: "native_state_missing" });
      expect(deployment.model.requestsWith(prompt)).toEqual([]);
      const leases = "select from session_events where type = 'turn.leased' and event->>'run_id' = $1";
      expect(await deployment.sql(leases, [run.run_id])).toHaveLength(1);
      await undo();
    }
    expect((await deployment.complete(harness, session, "recall")).content).toBe(recalled("first"));
  });

  test("cannot be shortened or rewritten by a turn, nor by another agent's turn", async () => {
    const session = newId();
    await deployment.complete(harness, session, "first");
    const overwrite = `printf X | dd of=${TRANSCRIPT} bs=1 seek=40 conv=notrunc`;
    expect(await deployment.run(harness, session, `$ ${overwrite}`)).toMatchObject({
      status: "ERROR",
      error_type: "native_state_missing",
    });

    await deployment.complete("shell", session, `truncate -s 200 ${TRANSCRIPT}`);
    const run = await deployment.complete(harness, session, "recall");
    expect(run.content).toBe(recalled("first"));
    expect(run.metadata.sandbox.resumed).toBe(false);
  });

  test("forgets a turn whose harness dies between a tool's call and its result", async () => {
    const session = newId();
    await deployment.complete(harness, session, "$ echo one > log");
    const killed = await deployment.run(
      harness,
      session,
      `$ echo two >> log; /usr/bin/pkill -9 -x ${harness}; sleep 60`,
    );
    expect(killed.status).toBe("ERROR");
    expect(killed.error_type).toMatch(/turn_incomplete|harness_failed/);
    expect((await deployment.complete(harness, session, "$ cat log")).content).toBe("[scripted model]\none");
    expect((await deployment.complete(harness, session, "recall")).content).toBe(
      recalled("$ echo one > log", "$ cat log"),
    );
  });

  test("that another version wrote resumes, or fails naming both versions with the session intact", async () => {
    const session = newId();
    await deployment.complete(harness, session, "first");
    await deployment.dropComputer(session);
    const undo = await editRecord(session, () => ({
      version: "0.0.1",
      native_id: "00000000-0000-4000-8000-000000000000",
    }));
    const failed = await deployment.run(harness, session, "second");
    expect(failed).toMatchObject({ status: "ERROR", error_type: "native_state_missing" });
    expect(failed.content).toMatch(/\d+\.\d+\.\d+ could not resume .* version 0\.0\.1/);
    await undo();
    await editRecord(session, () => ({ version: "0.0.1" }));
    expect((await deployment.complete(harness, session, "recall")).content).toBe(recalled("first"));
  });
});

test("Claude Code does not clean up a transcript that is 35 days old", async () => {
  const session = newId();
  await deployment.complete("claude", session, "first");
  const backdate = `$ mkdir -p /runtime/claude/projects/-old; cp ${TRANSCRIPT} /runtime/claude/projects/-old/a.jsonl; touch -d '35 days ago' ${TRANSCRIPT}`;
  await deployment.complete("claude", session, backdate);
  await deployment.dropComputer(session);
  const listed = await deployment.complete("claude", session, "$ find /runtime/conversations -mtime +30 -type f");
  expect(listed.content).toContain("-old/a.jsonl");
  expect((await deployment.complete("claude", session, "recall")).content).toContain("Earlier prompts:\nfirst\n");
});

test("Codex's databases are rebuilt, never restored without their logs", async () => {
  const session = newId();
  const first = await deployment.complete("codex", session, "$ find /runtime -name '*-wal' -size +0");
  expect(first.content).toContain("sqlite-wal");
  await deployment.dropComputer(session);
  expect((await deployment.complete("shell", session, "find /runtime -name '*sqlite*'")).content).toBe("");
  expect((await deployment.complete("codex", session, "recall")).content).toContain("-wal");
});

test("capture waits for a transcript that is written after the result, up to its last whole line", async () => {
  const path = join(deployment.folder, "late.jsonl");
  writeFileSync(path, '{"id":"earlier answer"}\n');
  let isWhole = false;
  const waiting = awaitTranscript(() => path, 24, "answer").then(() => isWhole);
  await sleep(50);
  appendFileSync(path, '{"id":"answer"');
  await sleep(100);
  isWhole = true;
  appendFileSync(path, "}\n");
  expect(await waiting).toBe(true);
});

test("a character that is split between two writes arrives whole", async () => {
  const events = await collect(
    await deployment.stream(
      "shell",
      newId(),
      String.raw`printf '\xe2\x82'; sleep 0.2; printf '\xac\xf0\x9f'; sleep 0.2; printf '\x98\x80'`,
    ),
  );
  expect(events.flatMap((event) => (event.event === "RunContent" ? [event.content] : [])).join("")).toBe("€😀");
  expect(events.at(-1)).toMatchObject({ event: "RunCompleted", content: "€😀" });
});

test("a script that exits with an error fails its turn, says why, and changes nothing", async () => {
  const session = newId();
  const run = await deployment.run("shell", session, "touch a; echo broken >&2; exit 3");
  expect(run).toMatchObject({
    status: "ERROR",
    error_type: "command_failed",
    content: "The script exited with status 3. broken",
  });
  expect(run.input.input_content).toContain("exit 3");
  expect((await deployment.complete("shell", session, "ls")).content).toBe("");
});
