// Publishing to the real Gitea.

import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { forgeChecks } from "../../cli/doctor/check-forges.js";
import { Outbound } from "../../shared/outbound/outbound.js";
import { bearer, got, sendJson, startIssuer } from "../http/support.js";
import { CORE_SERVICES, useDeployment } from "../support/deployment.js";
import { httpUser, newId } from "../support/http.js";
import { hasProgram } from "../support/needs.js";
import { turnkeep } from "../support/up.js";
import { startForge } from "./support.js";

describe.runIf(hasProgram("gitea"))("publishing", async () => {
  const [forge, issuer] = [await startForge(), await startIssuer()];
  afterAll(forge.stop);

  const upstreams = ["gitea"];
  const deployment = useDeployment({
    start: [...CORE_SERVICES, "forge", "sandbox-local"],
    settings: {
      gateway: { jwt: { jwks_url: issuer.jwks_url }, public_url: "https://turnkeep.example.test" },
      queue: { lease_seconds: 5 },
      upstreams: { gitea: { ...forge.upstream, own_credentials: "optional" } },
      credentials: { key: "a-made-up-key-of-thirty-two-characters" },
      agents: {
        shell: { harness: "shell", upstreams },
        claude: { harness: "claude", upstreams },
        offline: { harness: "shell" },
      },
      workflows: {
        ship: {
          steps: [
            { name: "work", agent: "shell", message: "echo shipped > shipped; echo Wrote the file." },
            { name: "open", agent: "shell", publish: { title: "Ship {{input}}", draft: true } },
          ],
        },
      },
    },
  });
  const token = await issuer.sign({ sub: "ada", name: "ada", email: "ada@example.com", scopes: ["agent_os:admin"] });

  async function begin(script = undefined) {
    const user = httpUser(deployment.url, bearer(token));
    const [project, session] = [await forge.project(deployment.folder), newId()];
    const post = async (action, body) => (await sendJson(user, "POST", `/sessions/${session}/${action}`, body)).body;
    const imported = await post("import", { url: project.clone_url, agent_id: "shell" });
    const sh = async (command) => {
      const { status, content } = await post("commands", { command });
      expect(status, content).toBe("COMPLETED");
      return content;
    };
    const publish = async (options = {}) => {
      const { status, content } = await post("publish", options);
      expect(status, content).toBe("COMPLETED");
      return (await project.pulls()).find(({ html_url }) => html_url === content);
    };
    if (script) await sh(script);
    return { ...project, user, session, imported, post, sh, publish };
  }

  test("opens one pull request, credited and summed up, which later publishing updates and the session shows", async () => {
    const { user, session, publish, pulls, api, file, inClone } = await begin();
    await user.complete("claude", session, "Add a greeting\n@say On the way.\n$ echo hello > hello; echo Greeted.");
    const pull = await publish();
    expect(pull).toMatchObject({ title: "Add a greeting", base: { ref: "main" }, draft: false });
    expect(pull.body).toMatch(/^\[scripted model\]\nGreeted\./);
    expect(pull.body).toContain(`(https://turnkeep.example.test/console#session=${session}), published for \`ada\``);
    const branch = pull.head.ref;
    expect(await inClone(`git log -1 --format='%an %ae %s' origin/${branch}`)).toBe(
      "ada ada@example.com Add a greeting\n",
    );

    const { sha } = (await publish()).head;
    expect(sha).toBe(pull.head.sha);
    await api("POST", `/statuses/${sha}`, { context: "unit", state: "failure", description: "1 failed" });
    expect(await got(user, `/sessions/${session}/pull-request`)).toMatchObject({
      can_publish: true,
      pull_request: {
        url: pull.html_url,
        state: "open",
        checks: [{ name: "unit", state: "failed", summary: "1 failed" }],
      },
    });

    await user.complete("shell", session, "echo again >> hello; echo Once more.");
    expect((await publish()).body).toMatch(/Greeted\..*Once more\./s);
    expect(await file(branch, "hello")).toBe("hello\nagain\n");
    await api("PATCH", `/pulls/${pull.number}`, {
      body: (await pulls())[0].body.replace("Greeted.", "A person's words."),
    });
    await user.complete("shell", session, "echo third >> hello");
    expect(await publish({ title: "$(touch x) `y`" })).toMatchObject({
      title: "$(touch x) `y`",
      body: expect.stringContaining("A person's words."),
    });
    expect(await pulls()).toHaveLength(1);
    expect(await api("GET", "/branches")).toHaveLength(2);
  });

  test("takes in a person's commits, and pushes nothing while they conflict", async () => {
    const { publish, post, sh, inClone, file, tip } = await begin("echo ours > a");
    await publish({ branch: "work" });
    // The amended commit keeps the message, and with it the stamp.
    await inClone("git switch -q work; echo theirs > b; git add b; git commit -q --amend --no-edit; git push -qf");
    await sh("echo more > c");
    await publish();
    expect([await file("work", "b"), await file("work", "c"), await sh("cat b")]).toEqual([
      "theirs\n",
      "more\n",
      "theirs\n",
    ]);

    await inClone("git switch -q work; echo theirs > a; git commit -qam Theirs; git push -q");
    const theirs = await tip("work");
    await sh("echo changed > a");
    expect(await post("publish", {})).toMatchObject({
      error_type: "publish_conflict",
      content: expect.stringContaining(" in a,"),
    });
    await sh("git commit -qam Ours; git pull -q --no-rebase origin work || true");
    expect((await post("publish", {})).error_type).toBe("publish_conflict");
    expect(await tip("work")).toBe(theirs);
    await sh("echo both > a");
    await publish();
    expect(await inClone(`git merge-base --is-ancestor ${theirs} origin/work; git show origin/work:a`)).toBe("both\n");
  });

  test("follows a branch that a person has rewritten, and brings back nothing that they dropped", async () => {
    const { publish, sh, inClone } = await begin("echo ours > a; echo leaked > key");
    await publish({ branch: "work" });
    await inClone(
      "git switch -q work; git rm -q key; echo theirs > a; git commit -qa --amend -m Cleaned; git push -qf",
    );
    await sh("echo more > b");
    await publish({ title: "More" });
    expect(await inClone("git log --format=%s main..origin/work; git switch -q work; ls; cat a")).toBe(
      "More\nCleaned\nREADME.md\na\nb\ntheirs\n",
    );
  });

  test("leaves out attachments, and no work in an inner repository goes missing unnoticed", async () => {
    const commit = "git -C lib -c user.name=a -c user.email=a@example.com commit -qam Inner";
    const { publish, post, sh, inClone } = await begin(
      "mkdir -p .agno/uploads/run; touch .agno/uploads/run/photo a; git clone -q $(git remote get-url origin) lib",
    );
    expect((await post("publish", {})).content).toMatch(/^lib is a git repository of its own/);
    await sh(`git submodule -q add $(git remote get-url origin) lib; echo more >> lib/README.md; ${commit}`);
    expect((await post("publish", {})).content).toMatch(/^The submodule lib is at a commit that has not been pushed/);
    await sh("git -C lib reset -q HEAD^");
    const { body, head } = await publish();
    expect(body).toContain("Changes inside submodules are not published: `lib`.");
    expect(await inClone(`git ls-tree --name-only origin/${head.ref}`)).toBe(".gitmodules\nREADME.md\na\nlib\n");
  });

  test("does not conflict with its own work, once that is amended or rewound", async () => {
    const { publish, post, sh, file, imported, pulls } = await begin("echo one > a");
    const branch = (await publish()).head.ref;
    await post("rewind", { run_id: imported.run_id });
    await sh("echo two > a");
    await publish();
    expect(await file(branch, "a")).toBe("two\n");
    await sh("echo three > a; git commit -qa --amend -m Amended");
    await publish();
    expect(await file(branch, "a")).toBe("three\n");
    expect(await pulls()).toHaveLength(1);
  });

  test("says why it cannot publish, and changes nothing", async () => {
    const { post, sh, user, session, api } = await begin();
    const failure = async (options) => {
      const { error_type, content } = await post("publish", options);
      return `${error_type}: ${content}`;
    };
    expect(await failure({})).toBe("nothing_to_publish: The session has changed nothing against main.");
    await sh("echo new > a");
    expect(await failure({ branch: "main" })).toMatch(/^publish_failed: .*never pushes to main/);
    expect(await failure({ base: "gone" })).toMatch(/^publish_failed: .*no branch gone/);
    expect(await failure({ agent_id: "offline" })).toMatch(/^publish_failed: .*Add gitea to them/);
    expect((await sendJson(user, "POST", `/sessions/${session}/publish`, { branch: "-f x" })).status).toBe(422);
    await post("commands", {
      agent_id: "shell",
      command: "git remote set-url origin https://elsewhere.example.test/a/b",
    });
    expect(await failure({})).toMatch(/^publish_failed: .*Its remotes are https:\/\/elsewhere/);
    expect(await sh("git status --short")).toBe("?? a\n");
    expect(await api("GET", "/branches")).toHaveLength(1);
    expect((await got(user, `/sessions/${session}/pull-request`)).pull_request).toBeNull();
  });

  test("is a workflow's step, and a command", async () => {
    const { user, session, pulls, sh } = await begin();
    const body = new URLSearchParams({ session_id: session, message: "it", stream: "false" });
    const run = await (await user.request("/workflows/ship/runs", { method: "POST", body })).json();
    const [pull] = await pulls();
    expect(run).toMatchObject({ status: "COMPLETED", content: pull.html_url });
    expect(pull).toMatchObject({
      title: "WIP: Ship it",
      draft: true,
      body: expect.stringContaining("Wrote the file."),
    });

    await sh("echo more >> shipped");
    const env = { TURNKEEP_URL: deployment.url, TURNKEEP_TOKEN: token, XDG_STATE_HOME: deployment.folder };
    const ended = await turnkeep(["publish", "-s", session, "--body", "By hand."], { cwd: deployment.folder, env })
      .ended;
    expect(ended, ended.stderr).toMatchObject({ code: 0, stdout: `${pull.html_url}\n` });
    expect((await pulls())[0].body).toMatch(/^By hand\./);
    const log = await turnkeep(["log", "-s", session], { cwd: deployment.folder, env }).ended;
    expect(log.stderr).toContain(`Pull request ${pull.html_url}: a draft`);
  });

  test("passes the doctor, which names a scope that a token lacks", async () => {
    await forge.project(deployment.folder);
    const parts = { outbound: new Outbound(), signal: new AbortController().signal };
    const check = (token) =>
      forgeChecks({ upstreams: { gitea: { ...forge.upstream, token } }, triggers: {} })[0].run(parts);
    expect(await check(forge.bot.token)).toMatch(/^bot may push/);
    const narrow = await forge.gitea.makeToken("bot", ["read:user", "write:repository"]);
    await expect(check(narrow)).rejects.toThrow("bot lacks rights. Give the token the scope write:issue.");
    await expect(check("made-up")).rejects.toThrow(/401.*Check upstreams.gitea/);
  });

  test("uses the credential of the person who asked, if they have one", async () => {
    const { user, publish, inClone } = await begin("echo new > a");
    const path = "/credentials/upstream/gitea";
    expect((await sendJson(user, "PUT", path, { token: forge.maintainer.token })).status).toBeLessThan(300);
    onTestFinished(() => user.request(path, { method: "DELETE" }));
    const { user: opener, head } = await publish();
    expect([opener.login, await inClone(`git log -1 --format=%an origin/${head.ref}`)]).toEqual([
      "maintainer",
      "maintainer\n",
    ]);
  });

  test("makes one commit and one pull request although an answer is lost and its worker is killed", async () => {
    const { post, user, pulls, inClone } = await begin("echo new > a");
    await deployment.service("sandbox-local").stop();
    const worker = await deployment.start("sandbox-local", {}, { apart: true });
    const killed = forge.after(/^POST .*\/pulls$/, async () => void (await worker.kill()));
    const accepted = await post("publish", { background: true });
    await killed;
    const failed = forge.after(/^GET .*\/pulls/, () => ({ status: 502 }));
    await deployment.start("sandbox-local");

    await failed;
    const run = await user.ended(accepted);
    const [pull, ...others] = await pulls();
    expect(run).toMatchObject({ status: "COMPLETED", content: pull.html_url, metadata: { sandbox: { continued: 1 } } });
    expect(others).toEqual([]);
    expect(await inClone(`git rev-list --count main..origin/${pull.head.ref}`)).toBe("1\n");
  });
});
