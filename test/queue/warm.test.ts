import { existsSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { startDeployment, useDeployment } from "../support/deployment.js";
import { processesStartingWith } from "../support/gate.js";
import { newId } from "../support/http.js";

const agents = {
  claude: { harness: "claude" },
  codex: { harness: "codex" },
  shell: { harness: "shell" },
  roomy: { harness: "shell", limits: { tmp_mb: 7 } },
};
const deployment = useDeployment({ settings: { agents } });
const sandbox = async (agent, session, message = "true", on = deployment) =>
  (await on.complete(agent, session, message)).metadata.sandbox;

/** The runtime of the computer whose workspace holds a file of this name. */
function runtimeWith(file) {
  const pids = processesStartingWith("/opt/turnkeep/node/bin/node");
  return pids.find((pid) => existsSync(`/proc/${pid}/root/workspace/${file}`));
}

test.each(["claude", "codex"])(
  "a warm turn reuses the live %s process, which is stopped in between",
  async (harness) => {
    const session = newId();
    const whoRuns = `$ cut -d' ' -f1,22 /proc/$(/usr/bin/pgrep -ox ${harness})/stat`;
    const first = await deployment.complete(harness, session, whoRuns);
    expect((await deployment.complete("shell", session, `ps -o state= -p $(pgrep -ox ${harness})`)).content).toBe(
      "T\n",
    );
    const second = await deployment.complete(harness, session, whoRuns);
    expect(first.content).toMatch(/\n\d+ \d+$/);
    expect(second.content).toBe(first.content);
    expect(second.metadata.sandbox.resumed).toBe(true);
    expect(second.metadata.sandbox.timings_ms).not.toHaveProperty("restore");
  },
);

test("scripts share a launcher, which gives each its own pipes and tells how it ended", async () => {
  const session = newId();
  const say = async (script) => (await deployment.complete("shell", session, script)).content;
  const parent = "pkill python; cat /proc/$PPID/comm > /dev/stdout; echo $PPID; yes | head -1; test ! -e /dev/fd/3";
  const first = await say(parent);
  expect(first).toMatch(/^launcher\n\d+\ny\n$/);
  await say("(sleep 0.01; yes) & echo left");
  expect(await say(parent)).toBe(first);
  expect(await deployment.run("shell", session, "kill -USR1 $$")).toMatchObject({
    error_type: "command_failed",
    content: "The script was ended by SIGUSR1.",
  });
});

test("the next turn goes to the worker that has the computer", async () => {
  const others = await Promise.all([deployment.start("sandbox-local"), deployment.start("sandbox-local")]);
  onTestFinished(() => Promise.all(others.map((other) => other.stop())));
  const session = newId();
  const { worker_id } = await sandbox("shell", session);
  for (let turn = 0; turn < 6; turn++)
    expect(await sandbox("shell", session)).toMatchObject({ worker_id, resumed: true, generation: 1 });
});

test("a computer is not reused after a failed turn, nor by an agent that would have shaped it otherwise", async () => {
  const session = newId();
  await sandbox("shell", session);
  await deployment.run("shell", session, "false");
  expect(await sandbox("shell", session)).toMatchObject({ resumed: false, generation: 2 });
  expect(await sandbox("roomy", session)).toMatchObject({ resumed: false, generation: 3 });
});

test.each(["SIGKILL", "SIGSTOP"])(
  "a warm computer whose runtime got %s gives a cold start, not a failure",
  async (signal) => {
    const [session, file] = [newId(), newId("file")];
    await sandbox("shell", session, `echo kept > ${file}`);
    const pid = runtimeWith(file);
    process.kill(pid, signal);
    expect(await deployment.complete("shell", session, `cat ${file}`)).toMatchObject({
      content: "kept\n",
      metadata: { sandbox: { resumed: false, generation: 2 } },
    });
    await expect.poll(() => existsSync(`/proc/${pid}`)).toBe(false);
  },
);

test("warm computers are bounded, oldest out first, and 0 seconds keeps none", async () => {
  const small = await startDeployment({ settings: { agents, worker: { max_warm_computers: 2 } } });
  onTestFinished(() => small.stop());
  const sessions = [newId(), newId(), newId()];
  for (const session of sessions) await sandbox("shell", session, "true", small);
  const resumed = [];
  for (const session of sessions.toReversed()) resumed.push((await sandbox("shell", session, "true", small)).resumed);
  expect(resumed).toEqual([true, true, false]);

  await small.service("sandbox-local").stop();
  await small.start("sandbox-local", { worker: { warm_computer_seconds: 0 } });
  await sandbox("shell", sessions[0], "true", small);
  expect((await sandbox("shell", sessions[0], "true", small)).resumed).toBe(false);
});

test("twenty abandoned sessions lose their computers, and all go on", async () => {
  const brief = await startDeployment({
    settings: { agents, worker: { warm_computer_seconds: 0.2 }, queue: { lease_seconds: 8 } },
  });
  onTestFinished(() => brief.stop());
  const [sessions, file] = [Array.from({ length: 20 }, () => newId()), newId("file")];
  await Promise.all(sessions.map((session) => sandbox("shell", session, `echo ${session} > ${file}`, brief)));
  await expect.poll(() => runtimeWith(file)).toBeUndefined();
  const runs = await Promise.all(sessions.map((session) => brief.complete("shell", session, `cat ${file}`)));
  expect(runs.map((run) => [run.content.trim(), run.metadata.sandbox.resumed])).toEqual(
    sessions.map((session) => [session, false]),
  );
});
