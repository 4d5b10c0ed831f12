import { execFileSync } from "node:child_process";
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { followTutorial } from "../manual/tutorial.js";
import { useDeployment } from "../support/deployment.js";
import { gate } from "../support/gate.js";
import { turnkeep } from "../support/up.js";

const agents = {
  claude: { harness: "claude" },
  codex: { harness: "codex" },
  shell: { harness: "shell" },
  careful: { harness: "claude", permission_mode: "default" },
};
const deployment = useDeployment({ settings: { agents } });

/** A folder of the user's, made by a script, and ways to run commands in it. */
function project(script = "true") {
  const cwd = mkdtempSync(join(deployment.folder, "project-"));
  const sh = (text) => execFileSync("sh", ["-ec", text], { cwd, encoding: "utf8", env: { PATH: process.env.PATH } });
  sh(script);
  const start = (...args) =>
    turnkeep(args, { cwd, env: { TURNKEEP_URL: deployment.url, XDG_STATE_HOME: deployment.folder } });
  const cli = async (code, ...args) => {
    const started = start(...args);
    started.child.stdin.end();
    const ended = await started.ended;
    expect(ended.code, ended.stdout + ended.stderr).toBe(code);
    return ended;
  };
  return { cwd, sh, start, cli };
}

const REPOSITORY = `git init -q; mkdir src; echo old > src/a; echo gone > deleted; echo 'secret*' > .gitignore; echo 1 > secret-but-tracked
  git add -Af; git -c user.name=n -c user.email=n@example.com commit -qm first
  rm deleted; echo edited >> src/a; echo new > 'é new'; echo hidden > secret; ln -s /etc/passwd outside`;

test("run imports the working tree, shows the turn and its changes, and apply brings them back, once", async () => {
  const { sh, cli } = project(REPOSITORY);
  const ran = await cli(
    0,
    "run",
    "--dir",
    ".",
    "$ git ls-files -mo --exclude-standard; git log --format=%s; cat src/a; echo fixed >> src/a; echo 2 > secret-but-tracked",
  );
  expect(ran.stdout).toBe('[scripted model]\n"\\303\\251 new"\ndeleted\nsrc/a\nfirst\nold\nedited');
  expect(ran.stderr).toMatch(
    /Leaving out outside.*Importing 4 files.*● Bash git ls-files.*Changed: 2 files\n {2}M secret-but-tracked\n {2}M src\/a\n.* tokens/s,
  );
  expect(sh("cat src/a")).toBe("old\nedited\n");

  expect((await cli(0, "diff")).stdout).toContain("+fixed\n");
  await cli(0, "apply");
  expect(sh("cat src/a secret-but-tracked secret")).toBe("old\nedited\nfixed\n2\nhidden\n");
  await cli(0, "run", "-c", "-a", "shell", "echo again >> src/a");
  expect(JSON.parse((await cli(0, "apply", "--json")).stdout)).toMatchObject({ total: 1, applied: true });
  expect(sh("cat src/a")).toBe("old\nedited\nfixed\nagain\n");
});

test("apply refuses a conflict without touching anything, also in a repository's subfolder", async () => {
  const { sh, cli } = project(REPOSITORY);
  await cli(0, "run", "--dir", "src", "-a", "shell", "echo theirs > a; echo theirs > 0-added");
  sh("cp src/a a.orig; echo mine > src/a");
  expect((await cli(2, "apply", "--dir", "src")).stderr).toMatch(/conflicts.*src\/a\n.*Nothing was touched/s);
  expect(sh("ls src; cat src/a")).toBe("a\nmine\n");
  sh("mv a.orig src/a");
  await cli(0, "apply", "--dir", "src");
  expect(sh("cat src/*")).toBe("theirs\ntheirs\n");
});

test("apply of a fork brings all its work since the import, and that of an unrelated session only its own", async () => {
  const { sh, cli } = project("echo mine > kept");
  await cli(0, "run", "--dir", ".", "-a", "shell", "touch from-parent");
  await cli(0, "fork", "--as", "a-fork");
  await deployment.complete("shell", "a-fork", "touch from-fork");
  await deployment.complete("shell", "unrelated", "touch from-unrelated");
  for (const session of ["a-fork", "unrelated"]) await cli(0, "apply", "-s", session);
  expect(sh("ls")).toBe("from-fork\nfrom-parent\nfrom-unrelated\nkept\n");
});

test("log, files, exec, fork, rewind and sessions work on a folder that is no repository", async () => {
  const { cli } = project("echo junk > .gitignore; touch junk; echo one > note");
  await cli(0, "run", "--dir", ".", "-a", "shell", "echo two >> note");
  expect((await cli(0, "exec", "--discard", "--", "sh", "-c", "ls; rm note")).stdout).toBe("note\n");
  expect((await cli(2, "exec", "echo broken >&2; exit 4")).stderr).toContain("status 4. broken");
  expect((await cli(0, "log")).stdout).toMatch(
    /^# +RUN.*\n0 .*\n1 .*\n2 .*COMPLETED +1 +echo two >> note\n3 .*\n4 .*ERROR command_failed/,
  );

  const fork = (await cli(0, "fork", "2")).stdout.trim();
  await cli(0, "rewind", "1");
  expect((await cli(0, "files", "note")).stdout).toBe("one\n");
  expect((await cli(0, "files", "note", "-s", fork)).stdout).toBe("one\ntwo\n");
  expect(
    JSON.parse((await cli(0, "sessions", "--json")).stdout).find((row) => row.session_id === fork).forked_from,
  ).toBeDefined();
});

test("an approval is asked for; with nobody to ask the run stays paused, and tail answers it", async () => {
  const { cli, start } = project();
  const { stderr } = await cli(3, "run", "-a", "careful", "$ touch approved");
  expect(stderr).toContain("command: touch approved");
  const tail = start("tail");
  tail.child.stdin.end("y\n");
  expect(await tail.ended).toMatchObject({ code: 0, stderr: expect.stringContaining("A approved") });
});

test("an agent's text cannot steer the terminal", async () => {
  const { stderr } = await project().cli(
    2,
    "run",
    "-a",
    "shell",
    String.raw`printf '\e[2Kgone\r' >&2; echo . >&2; false`,
  );
  expect(stderr).toContain("\ufffd[2Kgone\ufffd.");
});

test("Ctrl-C cancels the run, and so does cancel", async () => {
  const { cli, start } = project();
  for (const stop of [(run) => run.child.kill("SIGINT"), () => cli(0, "cancel")]) {
    const slow = gate();
    const run = start("run", "-a", "shell", "--json", slow.wait);
    await slow.reached();
    await stop(run);
    const { code, stdout } = await run.ended;
    expect([code, JSON.parse(stdout.trim().split("\n").at(-1)).event, slow.isWaiting()]).toEqual([
      130,
      "RunCancelled",
      false,
    ]);
  }
});

test("mistakes get a remedy and an exit code of their own", async () => {
  const { cli } = project();
  expect((await cli(64, "rewnd")).stderr).toContain("Did you mean rewind?");
  expect((await cli(64, "log")).stderr).toContain("Give --session");
  expect((await cli(1, "run", "-a", "nobody", "hi")).stderr).toMatch(/no agent nobody/);
  expect((await cli(1, "sessions", "--url", "http://127.0.0.1:2")).stderr).toContain('Start one with "turnkeep up"');
});

test("doctor passes a sound deployment, and names the fix for each part of a broken one", async () => {
  const { cwd, cli } = project();
  const examine = async (code, changes) => {
    writeFileSync(join(cwd, "config.json"), JSON.stringify({ ...deployment.written, ...changes }));
    const findings = JSON.parse((await cli(code, "doctor", "--config", "config.json", "--json")).stdout);
    return Object.fromEntries(findings.map(({ name, status, detail }) => [name, `${status}: ${detail}`]));
  };
  const ok = expect.stringMatching(/^ok/);
  expect(await examine(0, {})).toMatchObject({
    Postgres: ok,
    NATS: ok,
    store: ok,
    workers: ok,
    gateway: ok,
    bubblewrap: ok,
  });
  expect(
    await examine(2, {
      provider: "docker",
      nats: { url: "127.0.0.1:2" },
      store: { type: "folder", path: "other", shared: true },
    }),
  ).toMatchObject({
    Docker: expect.stringMatching(/^fail.*Start Docker/),
    NATS: expect.stringMatching(/^fail.*nats.url/),
    store: expect.stringMatching(/^fail.*the same store/),
    workers: expect.stringMatching(/^fail.*turnkeep serve sandbox-docker/),
  });
});

test("the tutorial's commands print what it shows", async () => {
  const printed = await followTutorial(join(deployment.folder, "reader"), deployment.url);
  const [, afterRewind] = [...printed].find(([commands]) => commands.includes("recall"));
  expect(afterRewind).not.toContain("rm -r docs");
});
