import { lstatSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { Stamper } from "../../services/runtime/files/stamper.js";

describe.each([
  ["with Python", 1_500_000_000_123_456_789n],
  ["once Python has ended", 1_500_000_000_123_456_000n],
])("a restore's stamper, %s,", (way, keptNs) => {
  async function open() {
    const folder = mkdtempSync(join(tmpdir(), "turnkeep-stamper-"));
    const stamper = new Stamper();
    onTestFinished(() => stamper.end().then(() => rmSync(folder, { recursive: true })));
    if (way !== "with Python") await stamper.end();
    return { folder, stamper };
  }

  it("sets times and modes, and tells what a capture will then see", async () => {
    const { folder, stamper } = await open();
    writeFileSync(join(folder, " a b"), "");
    symlinkSync("nowhere", join(folder, "link"));
    const mtimeNs = 1_500_000_000_123_456_789n;
    const stamps = await stamper.stamp([
      { folder, name: " a b", mtimeNs, mode: 0 },
      { folder, name: "link", mtimeNs },
    ]);
    for (const [at, name] of [" a b", "link"].entries()) {
      const { ino, ctimeMs, atimeMs } = lstatSync(join(folder, name));
      expect(stamps[at]).toMatchObject({ ino, ctimeMs, atimeMs });
      expect(lstatSync(join(folder, name), { bigint: true }).mtimeNs).toBe(keptNs);
    }
    expect(lstatSync(join(folder, " a b")).mode & 0o7777).toBe(0);
  });

  it("fails where an entry is missing", async () => {
    const { folder, stamper } = await open();
    await expect(stamper.stamp([{ folder, name: "missing", mtimeNs: 0n }])).rejects.toMatchObject({ code: "ENOENT" });
  });
});
