import { randomBytes } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { pack } from "tar-stream";
import { describe, expect, test } from "vitest";
import { connect } from "../../shared/client/index.js";
import { openStore } from "../../shared/store/open-store.js";
import { putUpload } from "../../shared/store/uploads.js";
import { useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { COMMIT, useScratch, workspaceUser } from "./support.js";

const deployment = useDeployment({
  settings: {
    agents: {
      shell: { harness: "shell", keep_stopped_work: true },
      small: { harness: "shell", limits: { workspace_mb: 8, files: 50 } },
    },
  },
});
const user = workspaceUser(deployment);
const scratch = useScratch();

function tarOf(...entries) {
  const archive = pack();
  for (const { content = "", ...header } of entries) archive.entry(header, content);
  archive.finalize();
  return buffer(archive);
}
const link = (name, linkname, type = "symlink") => ({ name, linkname, type });

const ODD_TREE = `long=$(printf 'n%.0s' {1..150}); mkdir -p a/$long empty locked; echo deep > a/$long/$long
  echo raw > $'\\xff\\xfe'$long; echo text > 'é "q"'$'\\n'; echo '#!' > run; chmod 755 run; ln run twin; mkfifo pipe
  ln -s a/$long/$long far; ln -s ../run a/up; head -c 700000 /dev/urandom > big; echo in > locked/f; chmod 555 locked`;
const DESCRIBE = `{ find . -mindepth 1 -printf '%p %y %m %l %Ts\\0'; find . -type f -printf '%p %n\\0'
  find . -type f -exec sha1sum -z {} +; } | LC_ALL=C sort -z | sha1sum`;

describe("importing an archive", () => {
  test.each([
    ["gnu", "", "application/x-tar"],
    ["pax", "-z", "application/x-www-form-urlencoded"],
  ])("%s tar %s arrives exactly, and downloads as the same tree", async (format, zip, type) => {
    const [source, copy, session] = [scratch(), scratch(), newId()];
    const archive = source.bash(`${ODD_TREE}; tar c ${zip} --format=${format} .`);
    const expected = source.bash(DESCRIBE).toString();

    const run = await user.completed(user.upload(session, archive, {}, { "content-type": type }));
    expect(run).toMatchObject({ session_id: session, metadata: { sandbox: { cause: "import" } } });
    expect((await user.shell(session, DESCRIBE)).content).toBe(expected);

    const download = await user.bytes(session, "archive", { run_id: run.run_id, format: zip ? "tar.gz" : "tar" });
    expect(copy.bash(`tar xp ${zip}; ${DESCRIBE}`, download).toString()).toBe(expected);
  });

  test.for([
    [
      "with no empty folders and with macOS's ._ files",
      `git gc -q; touch .git/objects/pack/._pack-1.{idx,pack} .git/refs/._x; find . -type f | tar cT -`,
      "1\n",
    ],
    ["from a linked worktree", "git worktree add -q linked; tar c -C linked .", "Left out .git"],
    [
      "from a clone that borrows its objects",
      "git clone -q --shared . shared; mv .git gone; tar c -C shared .",
      "git repack -a -d",
    ],
  ])("a repository that is packed %s works, or the cause is named", async ([, packing, said]) => {
    const session = newId();
    const run = await (
      await user.upload(session, scratch().bash(`git init -q; echo 1 > f; ${COMMIT}; ${packing}`))
    ).json();
    const works = async () => (await user.shell(session, "exec 2>&1; git fsck; git show HEAD:f")).content;
    if (run.content === "") expect(await works()).toBe(said);
    else expect(run.content).toContain(said);
  });

  test("takes a multipart file, with fields before and after it", async () => {
    const form = new FormData();
    form.set("agent_id", "small");
    form.set("file", new Blob([await tarOf({ name: "a", content: randomBytes(3_000_000) })]), "code.tar");
    form.set("user_id", "owner");
    const session = newId();
    expect(await user.completed(user.upload(session, form))).toMatchObject({ agent_id: "small", user_id: "owner" });
    expect(await user.names(session)).toEqual(["a"]);

    form.delete("file");
    expect((await (await user.upload(session, form)).json()).detail).toContain("has no file");
  });

  test("waits its turn in the queue, and merges with what is there", async () => {
    const session = newId();
    await deployment.submit("shell", session, "sleep 0.3; mkdir d; echo old | tee d/kept d/same");
    const response = await user.upload(session, await tarOf({ name: "d/same", content: "new\n" }), {
      background: true,
    });
    expect(response.status).toBe(202);
    expect(await response.json()).toMatchObject({ session_seq: 2, run_id: expect.any(String) });
    expect((await user.shell(session, "ls -A; cat d/*")).content).toBe("d\nold\nnew\n");
  });

  test("replaces links that the workspace has, and never writes through them", async () => {
    const session = newId();
    await user.shell(session, "mkdir ~/out; echo mine > ~/file; ln -s ~/out dir; ln -s ~/file file");
    await user.completed(user.upload(session, await tarOf({ name: "dir/x" }, { name: "file", content: "theirs" })));
    expect((await user.shell(session, "ls ~/out; cat ~/file; find . -type l; ls dir")).content).toBe("mine\nx\n");
  });

  const file = { name: "f", content: "x".repeat(2000) };
  test.each([
    ["a path with ..", () => tarOf(file, { name: "a/../../x" }), "leads outside"],
    ["an absolute path", () => tarOf({ name: "/tmp/x" }), "leads outside"],
    ["an absolute link", () => tarOf(link("l", "/home/agent")), "leads outside"],
    [
      "a virtual environment",
      () => tarOf(link("v/python", "/usr/bin/python3"), link("v/python3", "python")),
      '"v/python" -> "/usr/bin/python3", "v/python3" -> "python". Pack it with tar --exclude',
    ],
    ["a relative link that climbs out", () => tarOf(link("a/l", "../../x")), "leads outside"],
    ["a link that climbs out by a later one", () => tarOf(link("l", "a/m/.."), link("a/m", "..")), "leads outside"],
    ["a file below a link", () => tarOf(link("l", "."), { name: "l/x" }), "through a link"],
    ["a hard link to outside", () => tarOf(link("l", "../x", "link")), "leads outside"],
    ["a hard link to nothing", () => tarOf(link("l", "x", "link")), "no earlier file"],
    ["a device", () => tarOf({ name: "d", type: "block-device" }), "is not a file"],
    ["a cut inside a file", async () => (await tarOf(file)).subarray(0, 1000), "cut short"],
    ["a cut between entries", async () => (await tarOf(file, file)).subarray(0, 2560), "cut short"],
    ["cut gzip", async () => gzipSync(await tarOf(file)).subarray(0, -4), "gzip"],
    ["something else", async () => Buffer.alloc(2000, "no tar"), "not a tar archive"],
    ["nothing", async () => Buffer.alloc(0), "cut short"],
    ["too many entries", () => tarOf({ name: `${"d/".repeat(60)}f` }), "limits.files"],
    ["endless padding", async () => gzipSync(Buffer.alloc(20_000_000)), "limits.workspace_mb"],
    [
      "too many bytes",
      () => tarOf({ name: "a", content: randomBytes(7_000_000) }, { name: "b", content: Buffer.alloc(7_000_000) }),
      "limits.workspace_mb",
    ],
  ])("refuses %s, and leaves nothing behind", async (_, make, reason) => {
    const session = newId();
    const response = await user.upload(session, await make(), { agent_id: "small" });
    expect((await response.json()).detail).toContain(reason);
    expect([400, 413]).toContain(response.status);
    expect((await user.get(session, "files")).status).toBe(404);
    const uploads = join(deployment.settings.store.path, "uploads", session);
    expect(existsSync(uploads) ? readdirSync(uploads) : []).toEqual([]);
  });

  test("an archive that is sent again under its key is the same run, however its bytes arrive", async () => {
    const content = Array.from({ length: 200_000 }, (_, n) => (n * n) % 9973).join(" ");
    const [session, archive] = [newId(), await tarOf({ name: "f", content }, { name: "g", content: randomBytes(3e6) })];
    const send = (body) => user.completed(user.upload(session, body, {}, { "idempotency-key": "k" }));
    expect((await send(gzipSync(archive))).run_id).toBe((await send(archive)).run_id);
  });

  test("an archive is not kept once it has been imported, unless a waiting or a failed import needs it", async () => {
    const [session, failing] = [newId(), newId()];
    const stored = (id) => existsSync(join(deployment.settings.store.path, "uploads", id));
    const broken =
      "git init -q; echo /gone > .git/objects/info/alternates; printf %040d 1 > .git/refs/heads/main; tar c .";
    expect((await (await user.upload(failing, scratch().bash(broken))).json()).status).toBe("ERROR");

    const content = randomBytes(2e6).toString("hex");
    const archive = await tarOf({ name: "f", content }, { name: "g", content: randomBytes(2e6) });
    const first = await user.completed(user.upload(session, archive));
    await expect.poll(() => stored(session)).toBe(false);
    // The same bytes, twice in the queue, with a command between that outlasts the first one's removal.
    await user.upload(session, archive, { background: true });
    await deployment.request(`/sessions/${session}/commands?background=true`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ command: "rm f; sleep 2" }),
    });
    await user.completed(user.upload(session, archive));
    await deployment.dropComputer(session);
    expect((await user.shell(session, "wc -c < f")).content).toBe(`${content.length}\n`);
    expect(await user.names(session, { run_id: first.run_id })).toEqual(["f", "g"]);
    expect(stored(failing)).toBe(true);
  });

  test("an archive that no gateway checked fails as a whole in the computer", async () => {
    const session_id = newId();
    await user.shell(session_id, "touch before");
    const { nats, namespace } = deployment.settings;
    const client = await connect({ nats: nats.url, natsToken: nats.token, namespace });
    const store = await openStore(deployment.settings);
    for (const entries of [[{ name: "../../home/agent/x" }], [link("l", "/home/agent"), { name: "l/x" }]]) {
      const archive = await putUpload(store, session_id, [gzipSync(await tarOf(file, ...entries))]);
      const run = await client.task(
        { session_id, agent_id: "shell", message: "" },
        { kind: "import_archive", archive },
      );
      expect(run.error_type).toBe("command_failed");
      expect(await user.names(session_id, { run_id: run.run_id })).toEqual(["before"]);
    }
    await client.close();
  });
});

describe("importing from git", () => {
  const ORIGIN = `git init -q -b main ~/origin; cd ~/origin; echo 1 > f; ${COMMIT}; git tag v1; git rev-parse HEAD
    git checkout -qb "it's"; echo 2 > f; ${COMMIT}; git checkout -q --detach; echo 3 > f; ${COMMIT}
    git update-ref refs/pull/7/head HEAD; git checkout -q main; echo 4 > f; ${COMMIT}`;
  const url = "file:///home/agent/origin";

  test("takes the default branch, a branch, a tag, a commit or any ref, over an earlier import", async () => {
    const session = newId();
    const commit = (await user.shell(session, ORIGIN)).content.trim();
    const found = [];
    for (const ref of [undefined, "it's", "v1", "refs/pull/7/head", commit]) {
      await user.task(session, "import", { url, ref });
      found.push(await user.text(session, "files/f"));
    }
    expect(found.join("")).toBe("4\n2\n1\n3\n1\n");
    expect((await user.shell(session, "git status --porcelain; git rev-parse HEAD")).content.trim()).toBe(commit);

    const failed = await (await user.post(session, "import", { url, ref: "missing" })).json();
    expect(failed).toMatchObject({ status: "ERROR", content: expect.stringContaining("missing") });
    expect(await user.names(session, { run_id: failed.run_id })).toEqual([".git", "f"]);
  });

  test.each([
    [{ url, ref: "--orphan" }, "ref"],
    [{ url: "https://me:secret@example.invalid/r.git" }, "upstream"],
    [{ ref: "main" }, "url"],
  ])("refuses %j", async (body, reason) => {
    const response = await user.post(newId(), "import", body);
    expect([response.status, (await response.json()).detail]).toEqual([400, expect.stringContaining(reason)]);
  });
});
