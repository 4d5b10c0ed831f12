// The commands that carry a repository to a session and back.
import { describe, expect, test } from "vitest";
import { refuseHooksAndSettings } from "../../cli/user/git/hook-guard.js";
import { useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { commit, EVERYTHING, newMachine, useResidentCli } from "./support.js";

const agents = {
  claude: { harness: "claude" },
  codex: { harness: "codex" },
  shell: { harness: "shell" },
  built: {
    harness: "shell",
    setup: `git init -q; touch only-on-main; echo old | tee x > y; ${commit("main")}; cp x x.out; cp y y.out; touch -d 2020-01-01 y`,
  },
  forgetful: { harness: "shell", exclude: ["z"] },
};
const deployment = useDeployment({ settings: { agents } });

const resident = useResidentCli();

const REPOSITORY = `git init -q; seq 20 > x; echo y > y; echo z > z; ${commit("first")}; echo 21 >> x; ${commit("second")}`;

/** A folder of a new machine, and one session for it. */
function project(script = REPOSITORY, inner = "") {
  const machine = newMachine(deployment, {}, resident);
  machine.folder("project", script);
  const folder = machine.folder(`project/${inner}`);
  const session = newId();
  return {
    ...folder,
    machine,
    session,
    send: (work = "true", { code = 0, flags = [] } = {}) =>
      folder.cli(code, "run", "--dir", ".", "-s", session, "-a", "shell", ...flags, `set -e; ${work}`),
    agent: async (work, at = session) => (await deployment.complete("shell", at, `set -e; ${work}`)).content,
  };
}

describe("in", () => {
  test("history, branch, remotes, name and index arrive, and no credential, hook or alias does", async () => {
    const { sh, send, agent } = project(`${REPOSITORY}; git tag v1; git checkout -qb topic
      git remote add origin https://me:made-up-secret@example.com/app.git; git update-ref refs/remotes/origin/main main
      git config http.extraHeader 'Authorization: made-up-secret'; git config alias.x '!made-up-secret'
      echo made-up-secret > .git/hooks/pre-commit
      echo staged >> y; git add y; echo unstaged >> y; rm z; echo new > new`);
    const VIEW = "git log --format='%H %d'; git status --short --branch; git diff --cached; git config user.name";
    const before = sh(EVERYTHING);
    expect((await send(VIEW)).stdout).toBe(sh(`export GIT_OPTIONAL_LOCKS=0; ${VIEW}`));
    expect(sh(EVERYTHING)).toBe(before);
    expect(await agent("git remote get-url origin; git fsck 2>&1; ! grep -r made-up-secret .")).toBe(
      "https://example.com/app.git\n",
    );
  });

  test("a long history is cut with a notice, and the agent's commits still come back", async () => {
    const { sh, cli, send } = project();
    const ran = await send(`git log --format=%s; echo more >> y; ${commit("third")}`, { flags: ["--depth", "1"] });
    expect(ran).toMatchObject({ stdout: "second\n", stderr: expect.stringContaining("cut after 1 commit") });
    await cli(0, "apply", "--branch", "theirs");
    expect(sh("git log --format=%s theirs; git rev-parse --is-shallow-repository")).toBe(
      "third\nsecond\nfirst\nfalse\n",
    );
  });

  test.for([
    ["with history", [], "/workspace/apps/web\nsecond\n"],
    ["alone", ["--no-history"], "/workspace\nImport\n"],
  ])("a subfolder that is sent %s ignores what git ignores here", async ([, flags, start]) => {
    const { sh, cli, send } = project(
      `mkdir -p apps/web ~/.config/git; echo a > apps/web/a; printf '__pycache__\n/apps/*/dist\n' > .gitignore
      ${REPOSITORY}; echo '*.local' > .git/info/exclude; echo '*.swp' > ~/.config/git/ignore`,
      "apps/web",
    );
    const work = "mkdir __pycache__ dist; touch __pycache__/a.pyc dist/out a.local a.swp; echo b >> a";
    expect((await send(`pwd; git log -1 --format=%s; ${work}`, { flags })).stdout).toBe(start);
    expect((await cli(0, "diff", "--summary")).stdout).toMatch(/^M (apps\/web\/)?a\n$/);
    await cli(0, "apply");
    expect(sh("ls; cat a")).toBe("a\na\nb\n");
  });

  test.for([
    ["no commit yet", "git init -q; echo a > a; git add a; echo b > b"],
    ["a linked worktree", `mkdir ../main; (cd ../main; ${REPOSITORY}; git worktree add -q ../project)`],
    [
      "a shared, shallow, detached clone",
      `mkdir ../main; (cd ../main; ${REPOSITORY}); git clone -q --depth 1 file://$HOME/main ../shallow
      git clone -q ../shallow .; mv .git/objects ../objects; mkdir -p .git/objects/info; echo ~/objects > .git/objects/info/alternates; git checkout -q --detach`,
    ],
    [
      "a merge that conflicts",
      `${REPOSITORY}; git checkout -qb other HEAD^; echo 0 >> x; ${commit("other")}; ! git merge main`,
    ],
    [
      "a sparse checkout with a split index",
      `mkdir in out; touch in/f out/f; ${REPOSITORY}; git sparse-checkout set in; git update-index --split-index`,
    ],
    [
      "SHA-256, and odd files",
      String.raw`git init -q --object-format=sha256; touch $'new\nline' $'\377' ./-n; ln -s /etc/hosts out; mkdir was-folder; touch was-folder/f was-file
      ${commit("odd")}; rm -r was-folder was-file; touch was-folder; mkdir was-file; touch was-file/f; mkfifo pipe`,
    ],
  ])("%s arrives as a repository that works, and the change comes back", async ([, script]) => {
    const { sh, cli, send } = project(script);
    const VIEW = "git status --short --branch; git log --all --format=%H";
    expect((await send(`${VIEW}; git fsck --no-dangling 2>/dev/null; echo new > added`)).stdout).toBe(sh(VIEW));
    expect((await cli(0, "apply")).stdout).toBe("A added\n");
  });

  test("on top of a setup, what was built stays, only changed sources are newer, and no other branch's file lingers", async () => {
    const { send } = project(`git init -q; echo new > x; echo old > y; touch -d '1 hour ago' x; ${commit("first")}`);
    const work = "ls; for source in x y; do [ ! $source -nt $source.out ] || echo rebuild $source; done";
    expect((await send(work, { flags: ["-a", "built"] })).stdout).toBe("x\nx.out\ny\ny.out\nrebuild x\n");
  });

  test("git's upkeep ends within the turn that set it off", async () => {
    const { send, agent } = project();
    await send(`git config gc.autoPackLimit 1; echo 1 >> y; ${commit("third")}; git repack -q; git gc --auto -q`);
    expect(
      await agent("ls .git/objects/pack/*.pack | wc -l; find .git -name 'gc.*' -o -name '*.lock' -o -name '*tmp*'"),
    ).toBe("1\n");
  });

  test("later edits, deletions and commits are merged with the agent's work; a conflict is refused whole", async () => {
    const { sh, send, agent } = project();
    await send(`sed -i s/^2$/agent/ x; ${commit("by the agent")}; touch -d 2020-01-01 y; cp y built`);
    sh(`sed -i s/^19$/mine/ x; rm z; ${commit("by me")}; echo edited > y; touch -d '1 hour ago' y`);
    const merged = await send(
      "grep '[a-z]' x; ls; git status --short; git log --format=%s --no-merges | sort; [ y -nt built ]",
    );
    expect(merged.stdout).toBe("agent\nmine\nbuilt\nx\ny\n M y\n?? built\nby me\nby the agent\nfirst\nsecond\n");
    expect(merged.stderr).toContain("Sending 3 changed files, and new commits");

    await agent("echo theirs > y");
    sh("echo mine > y; touch harmless");
    expect((await send("touch ran", { code: 2 })).stderr).toMatch(/conflicts.*\n {2}y\nNothing was sent/);
    expect(await agent("ls; cat y")).toBe("built\nx\ny\ntheirs\n");
  });

  test("the session follows me to another branch and through an amend, and moves no other branch", async () => {
    const { sh, send } = project();
    await send();
    const VIEW = "git status --short --branch; git log --format=%s HEAD; git rev-parse main";
    for (const move of [
      `git checkout -qb topic; echo 1 >> y; ${commit("third")}`,
      "git commit -q --amend -m amended",
      "git checkout -q --detach HEAD~2",
    ]) {
      sh(move);
      expect((await send(VIEW)).stdout).toBe(sh(VIEW));
    }
  });

  test("what I stage, unstage and commit between sends is so there too, unless the agent has staged its own", async () => {
    const { sh, send, agent } = project(`${REPOSITORY}; echo staged >> z; git add z`);
    await send();
    const VIEW = "git status --short; git diff --cached";
    for (const move of [
      "git reset -q z; echo 31 >> x; echo new > 'a b*'; git rm -q y; git add x 'a b*'; echo 32 >> x",
      "git add x; git commit -qm third x; git reset -q 'a b*'",
    ]) {
      sh(move);
      expect((await send(VIEW)).stdout).toBe(sh(VIEW));
    }
    await agent("sed -i s/^2$/agent/ x; git add x");
    sh("sed -i s/^19$/mine/ x; git add x");
    expect((await send("git show :x | grep '[a-z]'; grep -c '[a-z]' x")).stdout).toBe("agent\n2\n");
  });

  test("a file that only the session ignores is neither lost nor cut off, and my new ignore rules follow", async () => {
    const { sh, cli, send } = project();
    await send("echo '*.log' > .gitignore");
    sh("seq 9 > mine.log; echo '*.tmp' >> .git/info/exclude");
    await send("echo agent >> mine.log; touch junk.tmp");
    expect((await cli(0, "apply")).stdout).toBe("A .gitignore\nM mine.log\n");
  });

  test("a file that I stop ignoring is merged with the session's own, and one that it excludes can be sent", async () => {
    const { sh, cli, send } = project(`echo '*.lock' > .gitignore; ${REPOSITORY}`);
    const flags = ["-a", "forgetful"];
    await send("echo theirs > deps.lock", { flags });
    sh(": > .gitignore; echo mine | tee deps.lock z");
    expect((await send("true", { code: 2, flags })).stderr).toMatch(/conflicts.*\n {2}deps.lock\nNothing was sent/);
    await cli(2, "apply", "--merge");
    expect(sh("grep -c theirs deps.lock; echo both > deps.lock; cat z")).toBe("1\nmine\n");
    expect((await send("cat deps.lock", { flags })).stdout).toBe("both\n");
  });
});

describe("out", () => {
  test("apply merges different lines, keeps a private file private, and leaves the index alone", async () => {
    const { sh, cli, send } = project(
      `${REPOSITORY}; printf 'a\r\nb\r\n' > dos; chmod 600 x dos; echo '* text=auto' > .gitattributes`,
    );
    await send(String.raw`sed -i s/^2$/agent/ x; printf 'c\r\n' >> dos; chmod +x dos`);
    const index = sh("sed -i s/^19$/mine/ x; sha1sum .git/index; stat -c %y y");
    await cli(0, "apply");
    expect(sh("grep '[a-z]' x; cat dos; stat -c %a x dos")).toBe("agent\nmine\na\r\nb\r\nc\r\n600\n700\n");
    expect(sh("sha1sum .git/index; stat -c %y y")).toBe(index);
  });

  test("--merge leaves markers, and what I make of them reaches the session", async () => {
    const { sh, cli, send } = project();
    await send("echo theirs > y");
    sh("echo mine > y");
    expect((await cli(2, "apply", "--merge")).stderr).toMatch(/conflicts to settle:\n {2}y/);
    expect(sh("cat y; echo both > y")).toBe("<<<<<<< HEAD\nmine\n=======\ntheirs\n>>>>>>> session\n");
    expect((await send("cat y")).stdout).toBe("both\n");
  });

  test("--branch brings the agent's commits and its leftovers, and touches nothing else", async () => {
    const { sh, cli, send } = project();
    await send(`echo 1 >> y; ${commit("one")}; git gc -q; git mv z w; ${commit("two")}; echo left > over; rm x`);
    const before = sh(`echo mine >> y; ${EVERYTHING}`);
    await cli(0, "apply", "--branch", "agent/work");
    expect(sh("git log --format='%an: %s' main..agent/work; git ls-tree --name-only agent/work")).toMatch(
      /^A Developer: Uncommitted work.*\nA Developer: two\nA Developer: one\nover\nw\ny\n$/,
    );
    expect(sh(`${EVERYTHING} | grep -v heads/agent/work`)).toBe(before);
    expect((await cli(64, "apply", "--branch", "agent/work")).stderr).toContain("exists already");
  });

  test("--branch runs my copy of a filter, and once I have merged the branch my edits to its lines are no conflict", async () => {
    const { sh, cli, send } = project(`echo 'tr a-z A-Z' > clean.sh; echo 'loud filter=loud' > .gitattributes
      ${REPOSITORY}; git config filter.loud.clean 'sh clean.sh'`);
    await send(`echo agent > y; ${commit("one")}; echo word > loud; echo 'echo theirs ran' > clean.sh`);
    await cli(0, "apply", "--branch", "theirs");
    expect(sh("git show theirs:loud")).toBe("WORD\n");
    sh("git config --unset filter.loud.clean; git merge -q theirs; echo polished > y");
    expect((await send("cat y; git status --short")).stdout).toBe("polished\n M y\n");
  });

  test("what the agent ignored in a later turn stays there, and a rewind takes its work out again", async () => {
    const { sh, cli, send, agent } = project();
    await send("mkdir deps; touch deps/junk");
    await agent("echo deps > .gitignore");
    expect((await cli(0, "apply")).stdout).toBe("A .gitignore\n");
    await cli(0, "rewind", "0");
    await cli(0, "apply");
    expect(sh("git status --short")).toBe("");
  });

  test("a second clone joins in, and neither loses what it had not committed", async () => {
    const { cwd, sh, cli, send, session } = project();
    const second = newMachine(deployment).folder("clone", `git clone -q ${cwd} .; sed -i s/^9$/second/ x`);
    sh("sed -i s/^2$/first/ x; echo first > notes; rm z");
    await send("echo agent >> y; echo {} > .mcp.json");
    const sendSecond = (code) => second.cli(code, "run", "--dir", ".", "-s", session, "-a", "shell", "true");
    expect((await sendSecond(2)).stderr).toContain("uncommitted work from another folder");
    expect((await second.cli(0, "apply", "--dir", ".", "-s", session)).stderr).toMatch(
      /commands to run:\n {2}.mcp.json/,
    );
    await sendSecond(0);
    await cli(0, "apply");
    for (const look of [sh, second.sh])
      expect(look("ls; grep -h '[a-z]' x y")).toBe("notes\nx\ny\nfirst\nsecond\ny\nagent\n");
  });

  test("with a git that has no merge-tree, merges and conflicts come out the same", async () => {
    const { sh, cli, send, machine } = project();
    const real = sh("command -v git").trim();
    const script = `#!/bin/sh\ncase " $* " in *" merge-tree "*) touch ~/asked; exit 129;; esac\nexec ${real} "$@"\n`;
    machine.env.PATH = `${machine.home}/bin:${machine.env.PATH}`;
    sh("mkdir ~/bin; cat > ~/bin/git; chmod +x ~/bin/git", script);
    await send("sed -i s/^2$/agent/ x; mv x moved; echo theirs > y");
    sh("sed -i s/^19$/mine/ x; echo mine > y; rm z");
    await cli(2, "apply", "--merge");
    expect(sh("rm ~/asked; ls; grep '[a-z]' moved; cat y")).toBe(
      "moved\ny\nagent\nmine\n<<<<<<< HEAD\nmine\n=======\ntheirs\n>>>>>>> session\n",
    );
  });

  test("no hook or setting is installed, nothing is run, and nothing of mine is written over or through", async () => {
    const { sh, cli, send, agent, machine } = project(`${REPOSITORY}; echo secret > .gitignore; echo mine > secret
      git config core.hooksPath tools/hooks; git config include.path ../team.gitconfig; mkdir ../beside; ln -s ../beside away`);
    const ran = `touch ${machine.home}/ran`;
    await send(`mkdir -p .git/hooks; printf '#!/bin/sh\n${ran}' | tee .git/hooks/{post-checkout,reference-transaction}
      chmod +x .git/hooks/*; git config core.fsmonitor '${ran}'; git config filter.own.smudge '${ran}'
      echo '* filter=own' > .gitattributes; echo 2 >> y`);
    const settings = sh("cat .git/config; ls .git/hooks");
    await cli(0, "apply");
    await cli(0, "apply", "--branch", "theirs");
    expect(sh("cat .git/config; ls .git/hooks; [ ! -e ~/ran ]")).toBe(settings);

    const before = sh(EVERYTHING);
    for (const [work, undo, refusal] of [
      [
        "mkdir -p tools/hooks; touch tools/hooks/pre-commit team.gitconfig",
        "rm -r tools team.gitconfig",
        /hooks or settings here:\n {2}team.gitconfig\n {2}tools/,
      ],
      ["mkdir away; touch away/file; : > .gitignore; echo theirs > secret", "true", /away\n {2}secret\n.*in the way/],
    ]) {
      await agent(work);
      expect((await cli(2, "apply", "--merge")).stderr).toMatch(refusal);
      await agent(undo);
    }
    expect(sh(`${EVERYTHING}; ls ../beside`)).toBe(before);
  });

  test.for([
    ["scripts/check", "mkdir scripts; touch scripts/check; ln -s ../../scripts/check .git/hooks/pre-push"],
    [".husky/post-merge", "git config core.hooksPath .husky/_"],
    ["on-the-way", "git config core.hooksPath on-the-way/hooks"],
    ["inner/hooks/pre-commit", "git init -q inner; git -C inner config core.hooksPath hooks"],
  ])("%s counts as a hook", async ([path, script]) => {
    const { cwd } = newMachine(deployment).folder("project", `git init -q; ${script}`);
    await expect(refuseHooksAndSettings(cwd, ["scripts/other", path])).rejects.toThrow(`here:\n  ${path}\nNothing`);
  });
});

describe("side by side", () => {
  test("attempts run in forks with both harnesses, compare judges them, and one is applied", async () => {
    const { sh, cli, session, agent } = project();
    await cli(0, "run", "--dir", ".", "-s", session, "-a", "claude,codex", "$ echo attempt >> y");
    await agent("touch better", `${session}-2`);
    const compared = JSON.parse((await cli(0, "compare", "--json", "--check", "touch litter; ls better")).stdout);
    expect(compared).toMatchObject([
      { agent_id: "claude", status: "COMPLETED", files: 1, check: { passed: false } },
      { status: "COMPLETED", files: 2, check: { passed: true, output: "better\n" } },
    ]);
    expect(compared[1].metrics.total_tokens).toBeGreaterThan(0);
    expect((await cli(0, "compare", "--diff", "1", "2")).stdout.match(/^diff.*/gm)).toEqual([
      "diff --git a/better b/better",
    ]);
    expect((await cli(64, "apply")).stderr).toContain("2 attempts");
    expect((await cli(64, "apply", "3")).stderr).toContain("attempts here are 1 to 2");
    await cli(0, "apply", "1");
    sh("git checkout -q y");
    await cli(0, "apply", "2");
    expect(sh("cat y; ls")).toBe("y\nattempt\nbetter\nx\ny\nz\n");
  });

  test("a fork's diff is against the import, two forks can be compared, and going on in the parent is pointed out", async () => {
    const { cli, send, agent, session } = project();
    await send("touch A");
    const fork = (await cli(0, "fork")).stdout.trim();
    await agent("touch B", fork);
    expect((await cli(0, "diff", "--summary", "-s", fork)).stdout).toBe("A A\nA B\n");
    expect((await cli(0, "run", "-c", "touch C")).stderr).toContain(
      `not in its fork. For that one: turnkeep run -s ${fork}`,
    );
    expect((await cli(0, "diff", "--summary", session, fork)).stdout).toBe("A B\nD C\n");
    expect((await cli(0, "exec", "ls", "-la")).stdout).toMatch(/^-rw.* C$/m);
    expect((await cli(0, "sessions")).stdout).toMatch(new RegExp(`^${session} .*touch A`, "m"));
  });
});
