// Measurements that are too large for CI. They need about 7 GiB of memory and as much disk.
import { readFileSync } from "node:fs";
import { describe, expect, it, vi } from "vitest";
import { FolderStore } from "../../shared/store/folder-store.js";
import { CORE_SERVICES, startDeployment, useDeployment } from "../support/deployment.js";
import { storedBytes } from "./support.js";

const MAX_EXTRA_MIB = 256;
const SERVICES = [...CORE_SERVICES, "sandbox-local"];
const RUNTIME_STATUS = "cat /proc/$(pgrep -n -f '^[^ ]*node .*runtime[.]mjs')/status";
const mebibytes = (status, field) => Math.round(Number(new RegExp(`${field}:\\s+(\\d+)`).exec(status)[1]) / 1024);
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

const manyFiles = (folders, each) => `python3 -c '
import os
for folder in range(${folders}):
    os.mkdir(f"folder-{folder}")
    for file in range(${each}):
        with open(f"folder-{folder}/module-{file}.js", "w") as out: out.write(f"export default [{folder}, {file}];" * 8)'`;

describe("memory", () => {
  it.each([
    [
      "5 GiB",
      "for n in 1 2 3 4 5; do openssl enc -aes-128-ctr -K 0$n -iv 0 < /dev/zero 2>/dev/null | head -c 1G > big-$n; done",
      "big-3",
    ],
    ["300,000 files", manyFiles(15_000, 20), "folder-7/module-7.js"],
  ])("with %s", async (name, make, edited) => {
    const agents = { shell: { harness: "shell", limits: { workspace_mb: 6144, memory_mb: 8192 } } };
    const queue = { lease_seconds: 120, capture_timeout_seconds: 1800, start_timeout_seconds: 1800 };
    const deployment = await startDeployment({ apart: true, settings: { agents, queue } });
    try {
      const turn = async (label, script) => {
        // Polled, since fetch gives up on an answer after five minutes.
        const run = await deployment.submit("shell", "s", script);
        const status = async () => (await deployment.poll(run)).status;
        await expect.poll(status, { timeout: 3_600_000, interval: 1000 }).toMatch(/COMPLETED|ERROR/);
        const { content, metadata, error_type } = await deployment.poll(run);
        expect(error_type, content).toBeFalsy();
        console.log(
          name,
          label,
          JSON.stringify({ stored: metadata.sandbox.stored_bytes, ...metadata.sandbox.timings_ms }),
        );
        return { content, ...metadata.sandbox };
      };
      const statusOf = (service) => readFileSync(`/proc/${deployment.service(service).child.pid}/status`, "utf8");
      const runtimeIdle = mebibytes((await turn("empty", RUNTIME_STATUS)).content, "VmRSS");
      const idle = SERVICES.map((service) => mebibytes(statusOf(service), "VmRSS"));
      const sum = "find . -type f -print0 | sort -z | xargs -0 cksum | cksum";

      await turn("first capture", make);
      const edit = `printf '#' | dd of=${edited} bs=1 seek=99 conv=notrunc`;
      const { stored_bytes } = await turn("one byte", edit);
      const warm = await turn("read all", `${sum}; ${RUNTIME_STATUS}`);
      await deployment.dropComputer("s");
      const cold = await turn("restore", `${sum}; ${RUNTIME_STATUS}`);
      const after = await turn("after the restore", RUNTIME_STATUS);

      const extra = {
        ...Object.fromEntries(
          SERVICES.map((service, at) => [service, mebibytes(statusOf(service), "VmHWM") - idle[at]]),
        ),
        "runtime, capturing": mebibytes(warm.content, "VmHWM") - runtimeIdle,
        "runtime, restoring": mebibytes(after.content, "VmHWM") - runtimeIdle,
      };
      console.log(name, "extra MiB at the peak", JSON.stringify(extra));
      expect(cold.content.split("\n")[0]).toBe(warm.content.split("\n")[0]);
      expect(stored_bytes).toBeLessThan(4 << 20);
      expect(Math.max(...Object.values(extra))).toBeLessThan(MAX_EXTRA_MIB);
    } finally {
      await deployment.stop();
    }
  });
});

describe("history", () => {
  const deployment = useDeployment();

  it("of 1,000 turns", async () => {
    const shell = (session, script) => deployment.complete("shell", session, script);
    await shell("old", manyFiles(100, 20));
    let last = {};
    for (let turn = 2; turn <= 1000; turn++) {
      last = await shell(
        "old",
        `head -c 3000 /dev/urandom | base64 > folder-${turn % 100}/module-${turn % 19}.js; echo ${turn} >> log`,
      );
    }
    console.log("stored in all", storedBytes(deployment));
    const archive = await deployment.request(`/sessions/old/archive?run_id=${last.run_id}`);
    const body = await archive.arrayBuffer();
    const imported = await deployment.request("/sessions/new/import", {
      method: "POST",
      headers: { "content-type": archive.headers.get("content-type") },
      body,
    });
    expect(imported.ok, await imported.text()).toBe(true);

    const reads = vi.spyOn(FolderStore.prototype, "get");
    const samples = { new: [], old: [] };
    for (let round = 0; round < 7; round++) {
      for (const session of ["new", "old"]) {
        await deployment.dropComputer(session);
        reads.mockClear();
        // It fails, so that the session stays as it is and nothing but the restore reads the store.
        const { content, metadata } = await deployment.run("shell", session, "echo lines $(wc -l < log) >&2; false");
        expect(content).toContain("lines 999");
        samples[session].push({ requests: reads.mock.calls.length, ms: metadata.sandbox.timings_ms.restore });
      }
    }
    for (const [session, taken] of Object.entries(samples)) {
      console.log(
        session,
        JSON.stringify({ requests: median(taken.map((s) => s.requests)), ms: median(taken.map((s) => s.ms)) }),
      );
    }
  });
});
