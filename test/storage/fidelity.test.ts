import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { collectNow, DESCRIBE_TREE } from "./support.js";

const agents = {
  shell: { harness: "shell" },
  choosy: { harness: "shell", exclude: ["*.log", "!keep.log", "build/", "~/scratch"] },
  small: { harness: "shell", limits: { workspace_mb: 4, files: 50 } },
  cramped: { harness: "shell", limits: { memory_mb: 256 } },
  disk: { harness: "shell", workspace_storage: "disk" },
};

/** Reads a page through a shared mapping and then writes it, which on tmpfs moves neither mtime nor ctime. */
const mappedWrite = (path) =>
  `python3 -c 'import mmap,sys; f=open(sys.argv[1],"r+b"); m=mmap.mmap(f.fileno(),0); m[0]=(m[0]+1)%256' ${path}`;

function helpers(deployment, agent = "shell") {
  const session = newId();
  const warm = async (script) => (await deployment.complete(agent, session, script)).content;
  const cold = async (script) => {
    await deployment.dropComputer(session);
    return warm(script);
  };
  return { session, warm, cold };
}

describe.each([
  ["local", "shell"],
  ["docker", "shell"],
  ["docker", "disk"],
])("on %s, with the agent %s", (provider, agent) => {
  const deployment = useDeployment({ provider, settings: { agents } });

  it("brings back names, links, modes and times as they were, and lists what it cannot keep", async () => {
    const { session, cold } = helpers(deployment, agent);
    const made = await deployment.complete(
      agent,
      session,
      String.raw`set -e
      mkdir odd other; cd odd
      for name in $'\xfe' $'\xff' $'a\nb' -rf $'\xc3\xa9' $'e\xcc\x81' $(printf 'n%.0s' {1..255}); do echo "$name" > "./$name"; done
      echo a > a; ln a b; ln a ../other/c; mkfifo p; ln p q; ln -s "$PWD/a" absolute; ln -s $'\xff/nowhere' dangling; ln -P dangling twin
      ln -s $(printf 't%.0s' {1..4000}) long; : > empty; mkdir hollow; chmod 3750 hollow; chmod 4711 a
      truncate -s 3M sparse; echo end >> sparse; touch -d '1969-07-20 20:17:40.123456789' b; touch -h -d '2200-01-01' dangling
      cd ..; ${DESCRIBE_TREE}
      mkdir -p ~/locked/in; echo secret > ~/locked/in/file; chmod 000 ~/locked/in/file ~/locked/in ~/locked
      python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("/home/agent/dev.sock")'`,
    );
    expect(made.metadata.sandbox.skipped).toEqual({
      total: 1,
      entries: [{ path: "/home/agent/dev.sock", reason: "it is a socket" }],
    });
    const opened =
      "cd; for path in locked locked/in locked/in/file; do stat -c %a $path; chmod 700 $path; done; cat locked/in/file";
    expect(await cold(DESCRIBE_TREE + opened)).toBe(`${made.content}0\n0\n0\nsecret\n`);
  });

  it("misses neither a same-size edit with its time reset nor a mapped write", async () => {
    const { warm, cold } = helpers(deployment, agent);
    await warm("echo aaaa > edited; echo a > mapped; echo a > seen; head -c 2M /dev/zero > large; sleep 0.05");
    // These let the runtime come to trust each file, whether it has been read or not.
    for (const script of ["cat seen large >/dev/null", "true", "true", "true"]) await warm(`${script}; sleep 0.03`);
    await warm(
      `touch -r edited /tmp/t; echo bbbb > edited; touch -r /tmp/t edited; ${["mapped", "seen", "large"].map(mappedWrite).join(";")}`,
    );
    expect(await cold("cat edited mapped seen; head -c 1 large | od -An -tx1; df -T . | grep -c tmpfs || true")).toBe(
      `bbbb\nb\nb\n 01\n${agent === "disk" ? 0 : 1}\n`,
    );
  });
});

describe("a workspace", () => {
  const deployment = useDeployment({ settings: { agents } });

  it("equals the live tree after random operations, warm or cold, while its packs are rewritten and collected", async () => {
    const path = fc
      .array(fc.constantFrom("a", "b", String.raw`$'\xff \n'`), { minLength: 1, maxLength: 3 })
      .map((names) => names.join("/"));
    const operation = fc.tuple(fc.nat(12), path, path, fc.nat(999)).map(([kind, a, b, n]) => {
      const operations = [
        `mkdir -p ${a}`,
        `mkdir -p $(dirname ${a}); echo ${n % 5} > ${a}.f`,
        `seq ${n % 3} ${n * 200} > ${a}.f`,
        `echo ${n} >> ${a}.f`,
        `rm -r ${a}`,
        `rm ${a}.f; mkdir ${a}.f`,
        `mv -T ${a} ${b}`,
        `mv -T ${a}.f ${b}.f`,
        `ln -fT ${a}.f ${b}.f; ln -fT a.f ${a}.f`,
        `ln -sT ${a} ${b}.l`,
        `chmod 7${(n % 64).toString(8).padStart(2, "0")} ${a} ${b}.f`,
        `touch -r ${a}.f /tmp/t && printf ${n % 10} | dd of=${a}.f conv=notrunc && touch -r /tmp/t ${a}.f`,
        `test -s ${a}.f && ${mappedWrite(`${a}.f`)}`,
      ];
      return operations[kind];
    });
    const turns = fc.sample(fc.tuple(fc.array(operation, { minLength: 1, maxLength: 12 }), fc.nat(2)), {
      seed: 6,
      numRuns: 24,
    });
    const { warm, cold } = helpers(deployment);
    let live = await warm(`mkdir -p a/a b/b; echo 1 | tee a.f b.f a/a.f a/b.f b/a.f > b/b.f; ${DESCRIBE_TREE}`);
    const seen = new Set();
    for (const [operations, way] of turns) {
      if (way === 0) await collectNow(deployment, { max_count: 1 });
      const script = `${DESCRIBE_TREE}echo =====\n{ ${operations.join("\n")}\n} >/dev/null 2>&1\n${DESCRIBE_TREE}`;
      const [before, after] = (await (way === 0 ? cold : warm)(script)).split("=====\n");
      expect(before).toBe(live);
      live = after;
      seen.add(live);
    }
    expect(await cold(DESCRIBE_TREE)).toBe(live);
    expect(seen.size).toBeGreaterThan(15);
  });

  it("is not read again by the capture that follows its restore", async () => {
    const { session, warm } = helpers(deployment);
    await warm(String.raw`set -e
      for folder in plain $'\xff' linked many; do mkdir "$folder"; head -c 2M /dev/urandom > "$folder/file"; done
      ln linked/file linked/twin; chmod 444 plain/file linked/file
      head -c 6000K /dev/urandom | split -b 4K - many/`);
    await deployment.dropComputer(session);
    await deployment.request(`/sessions/${session}/computer`, { method: "POST" });
    // What was written within a tick of the clock before a turn is always read.
    await sleep(50);
    const readByRuntime = "awk '/^rchar/ { print $2 }' /proc/$(awk '{ print $4 }' /proc/$PPID/stat)/io";
    const restored = Number(await warm(readByRuntime));
    const captured = Number(await warm(`${readByRuntime}; touch plain/file`));
    expect(captured - restored).toBeLessThan(1 << 20);
    expect(Number(await warm(readByRuntime)) - captured).toBeGreaterThan(2 << 20);
  });

  it("keeps a virtual environment that runs", async () => {
    const { warm, cold } = helpers(deployment);
    await warm("python3 -m venv --without-pip .venv");
    expect(await cold(".venv/bin/python -c 'import sys; print(sys.prefix)'")).toBe("/workspace/.venv\n");
  });

  it.each([1, 255])(
    "keeps a deep tree of %i-byte names as far as a path can reach, and lists the rest",
    async (length) => {
      const { session, cold } = helpers(deployment);
      const dig = `import os\nfor _ in range(${Math.ceil(9000 / (length + 1))}): os.mkdir("d" * ${length}); os.chdir("d" * ${length})`;
      const { metadata } = await deployment.complete("shell", session, `python3 -c '${dig}'`);
      expect(metadata.sandbox.skipped).toMatchObject({ total: 1, entries: [{ reason: "its path is too long" }] });
      expect(await cold("find . -mindepth 1 -printf x | wc -c")).toBe(`${Math.floor(3969 / (length + 1))}\n`);
    },
  );

  it("can still be entered after a turn has closed it", async () => {
    const { warm, cold } = helpers(deployment);
    await warm("echo in > file; chmod 000 /workspace");
    expect(await cold("cat file")).toBe("in\n");
  });

  it("leaves out caches and the agent's excludes, warm as well as cold", async () => {
    const { warm, cold } = helpers(deployment, "choosy");
    await warm("mkdir build ~/.cache ~/scratch; touch a.log keep.log scratch build/x ~/.cache/x ~/scratch/x ~/own.log");
    const list = "find . ~ -mindepth 1 | sort";
    for (const turn of [warm, cold]) expect(await turn(list)).toBe("./keep.log\n./scratch\n/home/agent/own.log\n");
  });

  it("stores little for one changed byte, or one inserted, in a large file", async () => {
    const { session, warm, cold } = helpers(deployment);
    await warm("head -c 24M /dev/urandom > big");
    for (const edit of [
      "printf x | dd of=big bs=1 seek=9000000 conv=notrunc",
      "{ printf y; cat big; } > new; mv new big",
    ]) {
      const { metadata } = await deployment.complete("shell", session, `${edit}; sha256sum big > sum`);
      expect(metadata.sandbox.stored_bytes).toBeLessThan(2 << 20);
    }
    expect(await cold("sha256sum -c sum")).toBe("big: OK\n");
  });

  it.each([
    ["small", "head -c 5M /dev/zero > big", "workspace_full", /workspace_mb/],
    ["small", "truncate -s 1G sparse", "checkpoint_too_large", /workspace_mb/],
    ["small", "touch {1..60}", "checkpoint_too_large", /limits.files/],
    [
      "small",
      "truncate -s 4092K sparse; ln -s $(printf 't%.0s' {1..200}) long",
      "checkpoint_too_large",
      /workspace_mb/,
    ],
    ["cramped", "truncate -s 129M sparse", "checkpoint_too_large", /memory_mb/],
    ["disk", "true", "agent_unavailable", /workspace_storage/],
  ])("of the agent %s fails `%s` as %s, and its session goes on", async (agent, script, error_type, remedy) => {
    const { session, warm } = helpers(deployment);
    await warm("echo before > file");
    expect(await deployment.run(agent, session, script)).toMatchObject({
      error_type,
      content: expect.stringMatching(remedy),
    });
    expect(await warm("ls; cat file")).toBe("file\nbefore\n");
  });

  it("that is exactly full restores", async () => {
    const { warm, cold } = helpers(deployment, "small");
    await warm("for n in {1..49}; do echo $n > $n; done; head -c $((4096 * (1024 - 49))) /dev/urandom > rest");
    expect(await cold("ls | wc -l; stat -f -c %a .")).toBe("50\n0\n");
  });
});
