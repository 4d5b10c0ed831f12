// What every provider must do, seen from inside its real computers. `deployment` comes from `useDeployment`.

import { describe, expect, test } from "vitest";
import { APP, openPreview, openTerminal, page, sessionOf } from "../beside/support.js";
import { begin, timesTold } from "../dialogue/support.js";
import { sendJson } from "../http/support.js";
import { collect, newId } from "../support/http.js";
import { rejection } from "../support/model.js";

/** The contract's agents, and one for a provider that also has workspaces on disk. */
export const AGENTS_WITH_DISK = {
  shell: { harness: "shell" },
  claude: { harness: "claude" },
  codex: { harness: "codex" },
  onDisk: { harness: "shell", workspace_storage: "disk" },
};

/** `agent` is a shell agent. A provider with several kinds of file system tries each. */
export async function expectMappedWritesKept(deployment, agent) {
  const shell = async (session, script) => (await deployment.complete(agent, session, script)).content;
  const session = newId();
  const sqlite = (statement) =>
    `python3 -c 'import sqlite3; db = sqlite3.connect("db", isolation_level=None); db.execute("pragma journal_mode=wal"); ` +
    `print(db.execute("${statement}").fetchall(), flush=True); import os; os._exit(0)'`;
  const flip = `python3 -c 'import mmap; f = open("plain", "r+b"); mmap.mmap(f.fileno(), 0)[0] ^= 1'`;
  await shell(session, `echo 0 > plain; ${sqlite("create table t (n)")}`);
  // Reading first is what blinds a file under relatime. SQLite keeps its log's index in a mapped file.
  await shell(session, "sleep 0.05; cat plain db-shm > /dev/null");
  await shell(session, `sleep 0.05; ${flip}; ${sqlite("insert into t values (7)")}`);
  const look = `cat plain; sha256sum db db-shm db-wal; ${sqlite("select n from t")}`;
  const fork = (await (await deployment.request(`/sessions/${session}/fork`, { method: "POST" })).json()).session_id;
  const warm = await shell(session, look);
  expect(warm).toMatch(/^1\n.*\[\(7,\)]\n$/s);
  expect(await shell(fork, look)).toBe(warm);
}

export function providerContract(provider, deployment) {
  const shell = async (session, script) => (await deployment.complete("shell", session, script)).content;

  describe(`the ${provider} provider`, () => {
    test("runs as UID 1000 in /workspace, with no privileges and no way to gain any", async () => {
      // 39 asks for no_new_privs, which gVisor does not show in /proc.
      const script = `id -u; id -g; pwd; echo $HOME; grep -E '^Cap(Eff|Prm)' /proc/self/status
        python3 -c 'import ctypes; print(ctypes.CDLL(None).prctl(39, 0, 0, 0, 0))'`;
      expect(await shell(newId(), script)).toBe(
        "1000\n1000\n/workspace\n/home/agent\nCapPrm:\t0000000000000000\nCapEff:\t0000000000000000\n1\n",
      );
    });

    test("can write and run programs in its own folders, and write nowhere else", async () => {
      const script = `for d in /workspace $HOME /tmp; do printf '#!/bin/sh\\necho ran' > $d/p; chmod +x $d/p; $d/p; done
        for d in / /usr /etc /opt/turnkeep; do touch $d/x 2>/dev/null && echo wrote $d; done; true`;
      expect(await shell(newId(), script)).toBe("ran\nran\nran\n");
    });

    test("has git, Node with npm, Python with venv and a C compiler", async () => {
      const script = `set -e; git init -q .; npm --version >/dev/null; python3 -c 'import venv, ensurepip'
        echo 'int main(){return 0;}' | cc -x c - -o /tmp/a; /tmp/a; node -p 6*7`;
      expect(await shell(newId(), script)).toBe("42\n");
    });

    test("keeps files and the home folder when the computer is lost, and reuses it when it is not", async () => {
      const session = newId();
      const first = await deployment.complete("shell", session, "echo marker > a; echo kept > ~/b; echo gone > /tmp/c");
      const look = "cat a ~/b; find /tmp -mindepth 1; find a -printf '%U:%G\\n'";
      const warm = await deployment.complete("shell", session, look);
      await deployment.dropComputer(session);
      const cold = await deployment.complete("shell", session, look);

      expect([warm.content, cold.content]).toEqual(Array(2).fill("marker\nkept\n1000:1000\n"));
      expect([first, warm, cold].map((run) => run.metadata.sandbox)).toMatchObject([
        { provider, resumed: false, generation: 1 },
        { provider, resumed: true, generation: 1 },
        { provider, resumed: false, generation: 2 },
      ]);
    });

    test("keeps a write through a shared mapping, which may move none of a file's times", () =>
      expectMappedWritesKept(deployment, "shell"));

    test("keeps sessions apart", async () => {
      await shell(newId(), "echo mine > a; echo mine > ~/a");
      expect(await shell(newId(), "ls -A /workspace ~ | grep -c '^a$'; true")).toBe("0\n");
    });

    test("ends what a turn left running before it captures, and says so", async () => {
      const session = newId();
      const script =
        "setsid bash -c 'trap \"\" TERM; while :; do echo x >> log; sleep 0.01; done' & until [ -s log ]; do :; done";
      const events = await collect(await deployment.stream("shell", session, script));
      expect(events.find((event) => event.name === "processes_ended").details.commands.join()).toContain("while :");

      const look = "pgrep -fc 'echo [x]'; wc -l < log";
      const warm = await shell(session, look);
      await deployment.dropComputer(session);
      expect(warm).toMatch(/^0\n/);
      expect(await shell(session, look)).toBe(warm);
    });

    test("fails a turn whose runtime dies, runs it only once, and goes on from the turn before", async () => {
      const session = newId();
      await shell(session, "echo one > log");
      const events = await collect(
        await deployment.stream("shell", session, "echo two >> log; printf 'half a li'; kill -9 $PPID; sleep 60"),
      );
      expect(events.filter((event) => event.event === "RunStarted")).toHaveLength(1);
      expect(events.at(-1)).toMatchObject({ event: "RunError", error_type: "computer_lost" });
      expect(await shell(session, "cat log")).toBe("one\n");
    });

    test("runs an agent's service beside a terminal, and previews what was made in that", async () => {
      const config = { harness: "shell", services: { web: { command: APP, port: 3000 } } };
      const agent_id = newId("serving");
      const agent = { component_id: agent_id, name: agent_id, component_type: "agent", stage: "published", config };
      expect((await sendJson(deployment, "POST", "/components", agent)).status).toBe(201);
      const session = await sessionOf(deployment, { agent_id });
      const terminal = await openTerminal(session);
      terminal.resize(31, 99);
      terminal.write("stty size > size; curl -s localhost:3000/size > served; exit\r");
      expect(await terminal.ended).toMatchObject({ status: "COMPLETED", exit_code: 0 });
      expect(await session.serviceLog("web")).toBe("listening\n");
      const preview = await openPreview(session, { service: "web" });
      expect((await page(deployment, `${preview.url}served`)).body).toBe("31 99\n");
      await preview.stop();
      await preview.ended();
    });

    describe.each(["claude", "codex"])("with the real %s", (harness) => {
      // The second test needs nothing of the first, but saves a cold start by using its computer.
      const session = newId();

      test("files and conversation survive the computer, and a failed turn leaves no trace in either", async () => {
        const [word, doomed] = [newId("word"), newId("doomed")];
        const events = await collect(await deployment.stream(harness, session, `$ pwd; echo ${word} > note`));
        expect(events.map((event) => event.event)).toEqual([
          "RunStarted",
          "ToolCallStarted",
          "ToolCallCompleted",
          "RunContent",
          "RunCompleted",
        ]);
        expect(events.map((event) => event.event_index)).toEqual([0, 1, 2, 3, 4]);
        expect(events[2].tool.result.trim()).toBe("/workspace");
        expect(events[4].metrics.output_tokens).toBeGreaterThan(0);

        // The model fails once the tool has run and its result is in the transcript.
        const stopRejecting = deployment.model.intercept(({ text }) =>
          text.includes(`${doomed}-RAN`) ? rejection("made to fail") : undefined,
        );
        const failed = await deployment.run(
          harness,
          session,
          `$ echo ${doomed} >> note; echo ${doomed}-$(echo ran | tr a-z A-Z)`,
        );
        stopRejecting();
        expect(failed).toMatchObject({
          status: "ERROR",
          error_type: "harness_failed",
          content: expect.stringContaining("made to fail"),
        });

        await deployment.dropComputer(session);
        const probe = newId("probe");
        const cold = await deployment.complete(harness, session, `$ cat note # ${probe}`);
        expect(cold.content).toBe(`[scripted model]\n${word}`);
        expect(cold.metadata.sandbox).toMatchObject({ resumed: false, generation: 2 });
        const [request] = deployment.model.requestsWith(probe);
        expect(request.text).toContain(`echo ${word} > note`);
        expect(request.text).not.toContain(doomed);

        const warm = await deployment.complete(harness, session, "recall");
        expect(warm.metadata.sandbox.resumed).toBe(true);
        expect(warm.content).toBe(
          `[scripted model] Earlier prompts:\n$ pwd; echo ${word} > note\n$ cat note # ${probe}`,
        );
      });

      test("a turn is interrupted in a command, asks a question, and hears a message sent meanwhile", async () => {
        const message = `$ sleep 600 # ${session}\n@ask Which database? | Postgres | SQLite`;
        const request = { agent_id: harness, session_id: session, message, questions: true };
        const { run, until, paused, answer } = await begin(deployment, request, "http");
        await until(({ event }) => event === "ToolCallStarted");
        await run.steer("stop that", { interrupt: true });
        const question = await paused();
        await run.steer("use tabs");
        await answer(question, { user_feedback_schema: [{ selected_options: ["SQLite"] }] });
        expect(await run).toMatchObject({ status: "COMPLETED", content: expect.stringContaining("SQLite") });
        expect(["stop that", "use tabs"].map((text) => timesTold(deployment, session, text))).toEqual([1, 1]);
      });
    });
  });
}
