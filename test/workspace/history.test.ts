import { describe, expect, test } from "vitest";
import { deferred } from "../../shared/base/async.js";
import { connect } from "../../shared/client/index.js";
import { useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { COMMIT, TREE_ID, useScratch, workspaceUser } from "./support.js";

const deployment = useDeployment({
  settings: {
    agents: {
      claude: { harness: "claude", keep_stopped_work: true },
      codex: { harness: "codex" },
      shell: { harness: "shell", keep_stopped_work: true },
      hasty: { harness: "shell", keep_stopped_work: true, timeout_seconds: 3 },
      forgetful: { harness: "shell", keep_stopped_work: false },
    },
  },
});
const user = workspaceUser(deployment);
const scratch = useScratch();
const recall = async (agent, session) =>
  (await deployment.complete(agent, session, "recall")).content.match(/mark-\w+/g);
const countPacks = async () => (await deployment.sql("select count(*) from packs"))[0].count;

test("import, three Claude turns, three forks of the second at once, a rewind, and each patch on a clean clone", async () => {
  const [origin, session] = [scratch(), newId()];
  const archive = origin.bash(`git init -q; echo start > notes; ${COMMIT}; tar cz .`);
  const imported = await user.completed(user.upload(session, archive));
  const say = (to, mark) => deployment.complete("claude", to, `$ echo mark-${mark} | tee -a notes > ${mark}`);
  const turns = [await say(session, 1), await say(session, 2), await say(session, 3)];

  const forks = await Promise.all(
    ["a", "b", "c"].map(async (mark) => {
      const { session_id } = await user.task(session, "fork", { run_id: turns[1].run_id });
      await say(session_id, mark);
      return { id: session_id, marks: ["mark-1", "mark-2", `mark-${mark}`] };
    }),
  );
  await user.task(session, "rewind", { run_id: turns[0].run_id });

  for (const { id, marks } of [...forks, { id: session, marks: ["mark-1"] }]) {
    expect(await recall("claude", id)).toEqual(marks);
    const clone = scratch();
    const patch = await user.bytes(id, "diff", { from: imported.run_id });
    const tree = clone.bash(`git clone -q ${origin.path} .; git apply; ${TREE_ID}`, patch).toString();
    expect(clone.bash("cat notes").toString()).toBe(["start", ...marks, ""].join("\n"));
    expect((await user.task(id, "commands", { command: TREE_ID, commit: false })).content).toBe(tree);
  }
});

describe("fork and rewind", () => {
  test("take Codex's conversation with the files", async () => {
    const session = newId();
    const first = await deployment.complete("codex", session, "$ echo mark-1 > f");
    await deployment.complete("codex", session, "$ sed -i s/1/2/ f; touch g # mark-2");
    await user.task(session, "rewind", { run_id: first.run_id });
    const fork = await user.task(session, "fork", { run_id: first.run_id });
    await deployment.complete("codex", fork.session_id, "$ echo mark-fork > f");

    expect(await recall("codex", fork.session_id)).toEqual(["mark-1", "mark-fork"]);
    expect(await recall("codex", session)).toEqual(["mark-1"]);
    expect((await user.shell(session, "ls; cat f")).content).toBe("f\nmark-1\n");
  });

  test("store nothing and need no computer, and a rewind can be undone", async () => {
    const session = newId();
    const [one, two] = [await user.shell(session, "touch a"), await user.shell(session, "touch b")];
    const packs = await countPacks();
    const fork = await user.task(session, "fork", {});
    const rewind = await user.task(session, "rewind", { run_id: one.run_id });
    expect(fork.metadata.sandbox.checkpoint).toBe(two.metadata.sandbox.checkpoint);
    expect([fork, rewind].map((run) => run.metadata.sandbox.generation)).toEqual([undefined, undefined]);
    expect(await countPacks()).toBe(packs);
    expect(await user.text(fork.session_id, "diff")).toBe("");

    expect((await user.shell(session, "ls")).content).toBe("a\n");
    await user.task(session, "rewind", { run_id: two.run_id });
    expect((await user.shell(session, "ls")).content).toBe("a\nb\n");
  });

  test("a fork keeps its owner, needs a new id, and is made once for one key", async () => {
    const session = newId();
    await deployment.complete("shell", session, "touch a", { user_id: "owner" });
    const fork = () => user.task(session, "fork", {}, { "idempotency-key": "k" });
    const { session_id, user_id } = await fork();
    expect([user_id, (await fork()).session_id]).toEqual(["owner", session_id]);
    expect((await user.post(session, "fork", { session_id })).status).toBe(409);
    expect((await user.post(session, "fork", { user_id: "other" })).status).toBe(404);
  });

  test("a keyed retry is the same run, although the session has a newer run and another agent", async () => {
    const session = newId();
    await user.shell(session, "touch a");
    const send = async () => [
      (await user.task(session, "fork", {}, { "idempotency-key": "fork" })).run_id,
      (await user.task(session, "commands", { command: "echo >> a" }, { "idempotency-key": "command" })).run_id,
    ];
    const first = await send();
    await deployment.complete("forgetful", session, "touch b");
    expect(await send()).toEqual(first);
    expect((await user.post(session, "commands", { command: "true" }, { "idempotency-key": "command" })).status).toBe(
      409,
    );
  });

  test("an empty run id means the default, as a missing one does", async () => {
    const session = newId();
    await user.shell(session, "echo one > a");
    const fork = await user.task(session, "fork", { run_id: null, session_id: "" });
    expect(await user.text(fork.session_id, "files/a", { run_id: "" })).toBe("one\n");
    expect(await user.text(session, "diff", { from: "", to: "" })).toContain("+one\n");
    expect((await user.get(session, "archive", { run_id: "" })).status).toBe(200);
  });

  test("a rewind brings back a session whose newest conversation is missing", async () => {
    const session = newId();
    const good = await deployment.complete("claude", session, "$ echo mark-1 > f");
    const lost = await deployment.complete("claude", session, "$ echo mark-2 > f");
    const [{ point }] = await deployment.sql("select point from recovery_points where run_id = $1", [lost.run_id]);
    const conversations = point.conversations.map((record) => ({ ...record, path: "nowhere.jsonl" }));
    await deployment.sql("update recovery_points set point = $2 where run_id = $1", [
      lost.run_id,
      JSON.stringify({ ...point, conversations }),
    ]);
    const prompt = newId("unheard");
    expect((await deployment.run("claude", session, prompt)).error_type).toBe("native_state_missing");

    await user.task(session, "rewind", { run_id: good.run_id });
    expect(await recall("claude", session)).toEqual(["mark-1"]);
    expect(await user.text(session, "files/f")).toBe("mark-1\n");
    expect(deployment.model.requestsWith(prompt)).toEqual([]);
  });

  test("a fork outlives its parent", async () => {
    const session = newId();
    await user.shell(session, "echo kept > a");
    const fork = await user.task(session, "fork", {});
    expect((await deployment.request(`/sessions/${session}`, { method: "DELETE" })).ok).toBe(true);
    expect((await user.get(session, "files")).status).toBe(404);
    expect((await user.shell(fork.session_id, "cat a")).content).toBe("kept\n");
  });
});

describe("stopped work", () => {
  test.each([
    ["shell", "exit 1", "command_failed"],
    ["hasty", "sleep 600", "turn_timeout"],
  ])("of %s after `%s` can be read and diffed, and is not the recovery point", async (agent, ending, error_type) => {
    const session = newId();
    const good = await user.shell(session, "touch good");
    const run = await deployment.run(agent, session, `echo half > work; ${ending}`);
    expect(run.error_type).toBe(error_type);
    expect(await user.text(session, "files/work", { run_id: run.run_id })).toBe("half\n");
    expect(await user.text(session, "diff", { from: good.run_id, to: run.run_id })).toContain("+half\n");
    expect(await user.names(session)).toEqual(["good"]);
    await user.task(session, "rewind", { run_id: run.run_id });
    expect((await user.shell(session, "ls")).content).toBe("good\n");
  });

  test("is not kept where the agent does not ask for it", async () => {
    const session = newId();
    const { run_id } = await deployment.run("forgetful", session, "touch work; exit 1");
    expect(await user.names(session, { run_id })).toEqual([]);
  });

  test("of a cancelled Claude turn forks with what was said in it", async () => {
    const session_id = newId();
    await deployment.complete("claude", session_id, "mark-good");
    const { promise: toolHasRun, resolve } = deferred();
    const stopHolding = deployment.model.intercept(({ text }) => {
      if (!text.includes("mark-stopped") || !text.includes('"tool_result"')) return undefined;
      resolve();
      return new Promise(() => {});
    });
    const { nats, namespace } = deployment.settings;
    const client = await connect({ nats: nats.url, natsToken: nats.token, namespace });
    const run = client.run({ agent_id: "claude", session_id, message: "$ echo mark-stopped > work" });
    await toolHasRun;
    await run.cancel();
    expect((await run).status).toBe("CANCELLED");
    stopHolding();
    await client.close();

    const fork = await user.task(session_id, "fork", { run_id: run.run_id });
    expect(await user.text(fork.session_id, "files/work")).toBe("mark-stopped\n");
    expect(await recall("claude", fork.session_id)).toEqual(["mark-good", "mark-stopped"]);
  });

  test("of a Claude turn that is cancelled as a command ends holds that command's result", async () => {
    const session_id = newId();
    const { nats, namespace } = deployment.settings;
    const client = await connect({ nats: nats.url, natsToken: nats.token, namespace });
    const run = client.run({ agent_id: "claude", session_id, message: "$ echo result-$((6 * 7))\n@wait 60\n$ true" });
    for await (const { event } of run) if (event === "ToolCallCompleted") await run.cancel();
    await client.close();

    await user.task(session_id, "keep", { run_id: run.run_id });
    const probe = newId("probe");
    await deployment.complete("claude", session_id, probe);
    expect(deployment.model.requestsWith(probe).at(-1).text).toContain("result-42");
  });
});

test("a command runs in queue order with the session's agent, and commits or discards", async () => {
  const session = newId();
  await deployment.submit("forgetful", session, "sleep 0.3; touch first");
  const discarded = await user.task(session, "commands", { command: "touch gone; ls", commit: false });
  expect(discarded).toMatchObject({ agent_id: "forgetful", content: "first\ngone\n" });
  expect((await user.task(session, "commands", { command: "touch kept; ls" })).content).toBe("first\nkept\n");
  expect(await user.names(session)).toEqual(["first", "kept"]);
});

test.each(["http", "nats"])("the typed client does all of it, with runs over %s", async (way) => {
  const { nats, namespace } = deployment.settings;
  const reader = await connect({ http: deployment.url });
  const runner = way === "http" ? reader : await connect({ nats: nats.url, natsToken: nats.token, namespace });
  const id = `${newId()}/é?`;
  const [files, session] = [reader.session(id), runner.session(id)];

  const imported = await files.importArchive(scratch().bash("echo hello > a; tar c a"));
  const events = [];
  const made = await session.exec(`git init -q ~/r; cd ~/r; echo b > b; ${COMMIT}`, {
    onEvent: ({ event }) => events.push(event),
  });
  expect([made.status, events.at(-1)]).toEqual(["COMPLETED", "RunCompleted"]);
  const cloned = await session.importGit("/home/agent/r");
  const fork = reader.session((await session.fork({ run_id: cloned.run_id })).session_id);
  await session.rewind(imported.run_id);

  expect((await files.list()).map(({ name }) => name)).toEqual(["a"]);
  expect(await (await fork.read("a", { range: { start: 1, end: 3 } })).text()).toBe("ell");
  expect(await fork.patch({ from: imported.run_id })).toContain("+b\n");
  expect(await files.changes({ to: cloned.run_id })).toMatchObject({ from: imported.run_id, added: 1 });
  expect(
    scratch()
      .bash("tar t", Buffer.from(await (await files.archive()).arrayBuffer()))
      .toString(),
  ).toBe("a\n");
  await expect(fork.read(".git")).rejects.toThrow("not a file");
  await expect(session.rewind("missing")).rejects.toMatchObject({ code: "run_not_found" });
  await Promise.all([...new Set([reader, runner])].map((client) => client.close()));
});
