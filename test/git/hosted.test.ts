// A repository with a submodule and LFS files, on a real git host, in the default image.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { useDeployment } from "../support/deployment.js";
import { startGitea } from "../support/gitea.js";
import { newId } from "../support/http.js";
import { hasProgram } from "../support/needs.js";
import { commit, newMachine, useResidentCli } from "./support.js";

describe.runIf(hasProgram("gitea") && hasProgram("git-lfs"))("submodules and LFS", () => {
  let [gitea, token, url, machine] = [];
  const deployment = useDeployment(async () => {
    gitea = await startGitea();
    ({ token } = await gitea.makeUser("dev"));
    const agents = { shell: { harness: "shell", upstreams: ["code"] }, offline: { harness: "shell" } };
    const code = { kind: "git", forge: "gitea", url: gitea.url, token };
    return { provider: "docker", settings: { upstreams: { code }, agents } };
  });
  const resident = useResidentCli();
  afterAll(() => gitea?.stop());
  beforeAll(async () => {
    for (const name of ["app", "library"]) await gitea.makeRepository("dev", name, { auto_init: false });
    url = `${gitea.url}/dev/app.git`;
    machine = newMachine(deployment, {}, resident);
    const push = (name) => `git remote add origin ${gitea.url}/dev/${name}.git; git push -q origin main`;
    const signIn = `git config --global credential.helper '!printf "username=dev\\npassword=${token}\\n"; :'`;
    machine.folder(
      "library",
      `${signIn}; git lfs install --skip-repo; git init -q; seq 9 > code; ${commit("library")}; ${push("library")}`,
    );
    machine.folder(
      "app",
      `git init -q; git lfs track '*.bin'; echo real bytes > model.bin; echo app > main; ${commit("first")}; ${push("app")}
      git checkout -qb next; git submodule -q add ../library.git lib; ${commit("second")}; git push -q origin next`,
    );
  });

  const LOOK = "cat model.bin; git -C lib log --format=%s; git status --short --branch";
  const WORK = "echo agent >> lib/code; echo new bytes > model.bin";
  const clone = () => machine.folder(newId(), `git clone -q --recurse-submodules -b next ${url} .`);

  test("--repo brings them whole, the patch holds the edits only, it applies to my own clone, and it is published", async () => {
    const { cli } = machine.folder("nothing");
    const session = newId();
    const ran = await cli(0, "run", "--repo", url, "--ref", "next", "-s", session, "-a", "shell", `${LOOK}; ${WORK}`);
    expect(ran.stdout).toBe("real bytes\nlibrary\n## next...origin/next\n");
    const mine = clone();
    mine.sh("sed -i s/^1$/mine/ lib/code");
    expect((await mine.cli(0, "apply", "--dir", ".", "-s", session)).stdout).toBe("M lib/code\nM model.bin\n");
    expect(mine.sh("grep '[a-z]' lib/code; cat model.bin")).toBe("mine\nagent\nnew bytes\n");

    const published = await cli(0, "publish", "--branch", "work");
    expect(published).toMatchObject({
      stdout: `${gitea.url}/dev/app/pulls/1\n`,
      stderr: expect.stringContaining("not published: `lib`"),
    });
    const theirs = machine.folder(newId(), `git clone -q -b work ${url} .; echo their bytes > their.bin`);
    theirs.sh(`${commit("theirs")}; git push -q`);
    await deployment.dropComputer(session);
    await deployment.complete("shell", session, "echo last bytes > last.bin");
    await cli(0, "publish");
    const bytes = "last bytes\nnew bytes\ntheir bytes\n";
    expect(theirs.sh("git pull -q; git lfs ls-files -n; cat *.bin")).toBe(`last.bin\nmodel.bin\ntheir.bin\n${bytes}`);
    expect((await deployment.complete("shell", session, "cat *.bin")).content).toBe(bytes);
  });

  test("--dir brings them whole; the agent can push, and its LFS files come back on a branch", async () => {
    const { cli, sh } = clone();
    const push = `${commit("third")}; git push -q origin HEAD:pushed >&2; echo later bytes > later.bin`;
    const ran = await cli(0, "run", "--dir", ".", "-a", "shell", `set -e; ${LOOK}; ${WORK}; ${push}`);
    expect(ran.stdout).toBe("real bytes\nlibrary\n## next...origin/next\n");
    expect((await cli(0, "apply", "--branch", "theirs")).stderr).toMatch(/inside submodules.*\n {2}lib\/code/);
    expect(sh("git checkout -q theirs; git lfs ls-files -n; cat *.bin")).toBe(
      "later.bin\nmodel.bin\nlater bytes\nnew bytes\n",
    );
    await cli(0, "publish", "--branch", "pushed");
    expect(machine.folder(newId()).sh(`git clone -q -b pushed ${url} .; cat *.bin`)).toBe("later bytes\nnew bytes\n");
  });

  test("a submodule that the agent checks out does not join the patch", async () => {
    const { cli } = machine.folder(newId(), `git clone -q -b next ${url} .`);
    await cli(0, "run", "--dir", ".", "-a", "shell", "git submodule -q update --init && echo agent >> main");
    expect((await cli(0, "diff", "--summary")).stdout).toBe("M main\n");
    expect((await cli(0, "apply")).stdout).toBe("M main\n");
  });

  test("a host that the agent may not reach is named", async () => {
    const { stderr } = await machine.folder("nothing").cli(2, "run", "--repo", url, "-a", "offline", "true");
    expect(stderr).toMatch(/The clone failed.*127\.0\.0\.1/s);
  });
});
