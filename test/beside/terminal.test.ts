import { once } from "node:events";
import { describe, expect, onTestFinished, test } from "vitest";
import { CORE_SERVICES, startDeployment, useDeployment } from "../support/deployment.js";
import { gate } from "../support/gate.js";
import { fileOf, openTerminal, sessionOf } from "./support.js";

const deployment = useDeployment({ settings: { worker: { max_concurrency: 1 } } });

describe("a terminal", () => {
  test("is a real one: it has a size, is resized, and takes Ctrl-C", async () => {
    const terminal = await openTerminal(await sessionOf(deployment), { rows: 30, cols: 100 });
    terminal.write("stty size; tty; pwd\r");
    await terminal.shows(/30 100\r\n\/dev\/pts\/\d+\r\n\/workspace/);
    terminal.write(`node -e 'const out = process.stdout; out.on("resize", () => console.log("now", out.columns));`);
    terminal.write(` setInterval(() => {}, 1000); console.log("wait" + "ing")'\r`);
    await terminal.shows("waiting");
    terminal.resize(40, 132);
    await terminal.shows(/now \S*132/);
    terminal.write("\x03");
    await terminal.shows(/\^C[^$]*\$ $/);
    terminal.write("exit\r");
    expect(await terminal.ended).toMatchObject({ status: "COMPLETED", exit_code: 130, changed_files: 0 });
  });

  test("passes every byte both ways, however much there is", async () => {
    const session = await sessionOf(deployment);
    const sent = Buffer.from(Array.from({ length: 3_000_000 }, (_, at) => at % 251));
    const terminal = await session.terminal({
      command: `stty raw -echo; echo; head -c ${sent.length} >copy; cat copy`,
    });
    await once(terminal, "readable");
    terminal.read();
    terminal.write(sent);
    expect(Buffer.concat(await terminal.toArray()).equals(sent)).toBe(true);
    expect(await terminal.ended).toMatchObject({ exit_code: 0, changed_files: 1 });
  });

  test.each([
    ["I leave", (terminal) => terminal.write("exit\r")],
    ["I hang up", (terminal) => terminal.end()],
    ["my connection is lost", (terminal) => terminal.destroy()],
  ])("commits what I changed when %s", async (_, leave) => {
    const session = await sessionOf(deployment);
    const terminal = await openTerminal(session);
    terminal.write("echo by hand >note; echo $((6 * 7))\r");
    await terminal.shows("42\r");
    leave(terminal);
    expect((await session.exec("cat note")).content).toBe("by hand\n");
  });

  test("commits files exactly, also those that changed or went away while a save point read them", async () => {
    const session = await sessionOf(deployment);
    const terminal = await openTerminal(session);
    const churn = "until [ -e /tmp/calm ]; do mkdir d; seq 200 | split -l 2 - d/; date +%N >>log; rm -r d; done";
    terminal.write(`seq 99 >first; (${churn}) & sleep 1.5; touch /tmp/calm; wait; echo done >last\r`);
    await expect.poll(() => fileOf(session, "last", { run_id: terminal.id }).catch(() => "")).toBe("done\n");
    terminal.write("echo more >>log; sha256sum first last log >~/sums; exit\r");
    expect(await terminal.ended).toMatchObject({ status: "COMPLETED", changed_files: 3 });
    await deployment.dropComputer(session.id);
    expect((await session.exec("sha256sum --quiet -c ~/sums; ls")).content).toBe("first\nlast\nlog\n");
  });

  test("holds its session, and no slot of the worker", async () => {
    const session = await sessionOf(deployment);
    const terminal = await openTerminal(session);
    const behind = await deployment.submit("shell", session.id, "cat note");
    expect((await (await sessionOf(deployment)).exec("echo other")).content).toBe("other\n");
    expect(await deployment.poll(behind)).toMatchObject({ status: "PENDING", waiting_on: terminal.id });
    terminal.write("echo first >note; exit\r");
    expect((await deployment.ended(behind)).content).toBe("first\n");
  });
});

test("a terminal is committed when its gateway or its worker is stopped", async () => {
  const own = await startDeployment({ settings: { worker: { drain_seconds: 60 } } });
  onTestFinished(own.stop);
  const gateway = await own.start("gateway");
  const [first, second] = [await sessionOf(gateway), await sessionOf(own)];
  const command = "echo kept >note; echo written; sleep 600";
  const terminals = await Promise.all([first, second].map((session) => openTerminal(session, { command })));
  for (const terminal of terminals) await terminal.shows("written");

  await gateway.stop();
  await expect(terminals[0].ended).rejects.toThrow("has hung up");
  const throughOther = await sessionOf(own, { id: first.id });
  expect((await throughOther.exec("cat note")).content).toBe("kept\n");
  await own.service("sandbox-local").stop();
  expect(await terminals[1].ended).toMatchObject({ status: "COMPLETED", reason: "The worker is being stopped." });
  expect(await fileOf(second, "note")).toBe("kept\n");
});

test("what I changed outlives a worker that dies, my jobs run on through save points, and the agent is told", async () => {
  const own = await startDeployment({ start: CORE_SERVICES, settings: { queue: { lease_seconds: 3 } } });
  onTestFinished(own.stop);
  const worker = await own.start("sandbox-local", {}, { apart: true });
  const session = await sessionOf(own, { agent_id: "claude" });
  const terminal = await openTerminal(session);
  const saved = (text) =>
    expect.poll(() => fileOf(session, "note", { run_id: terminal.id }).catch(() => "")).toBe(text);
  terminal.write(`echo one >note; bash -c 'trap "echo signal""led" CONT; read -r; echo $REPLY >note'\r`);
  await saved("one\n");
  terminal.write("two\r");
  await saved("two\n");
  expect(terminal.screen()).not.toMatch(/Stopped|signalled/);

  await worker.kill();
  expect(await terminal.ended).toMatchObject({ status: "ERROR", has_stopped_work: true });
  await session.keep(terminal.id);
  await own.start("sandbox-local");
  expect((await own.complete("claude", session.id, "$ cat note")).content).toMatch(/two$/);
  expect(own.model.requests.at(-1).text).toContain("the user has changed files in a terminal");
});

describe("while a turn runs", () => {
  const busy = useDeployment();

  test("a terminal is refused, or waits, or is a throw-away copy of the newest save point", async () => {
    const session = await sessionOf(busy);
    const held = gate();
    const run = await busy.submit("claude", session.id, `$ echo so far >work\n@wait 2\n$ true\n$ ${held.wait}`);
    await expect.poll(() => fileOf(session, "work", run).catch(() => ""), { timeout: 60_000 }).toBe("so far\n");
    await expect(session.terminal()).rejects.toMatchObject({
      code: "run_conflict",
      message: expect.stringMatching(/copy: true/),
    });

    const copy = await openTerminal(session, { copy: true, command: "cat work; echo spoilt >work" });
    expect(await copy.ended).toMatchObject({ status: "COMPLETED", exit_code: 0 });
    expect([copy.isCopy, copy.screen()]).toEqual([true, "so far\r\n"]);

    const waiting = openTerminal(session, { wait: true, command: "cat work" });
    await held.open();
    await (await waiting).shows("so far");
    expect((await busy.poll(run)).status).toBe("COMPLETED");
  });
});
