import { lstatSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { Finisher } from "../../services/runtime/files/finish.js";
import { newStamps } from "../../services/runtime/files/live-tree.js";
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

it("never closes a folder in a batch that reaches into it, since that batch could not be done again", async () => {
  const folder = (mode, below = {}) => ({
    entry: { mode, mtimeNs: 0n },
    subdirectories: new Map(Object.entries(below)),
    stamps: newStamps(0),
  });
  const batches = [];
  const stamp = async (entries) => {
    batches.push(entries.map(({ name }) => name));
    return [];
  };
  const tree = folder(0o755, { outer: folder(0o600, { inner: folder(0, { open: folder(0o700) }) }) });
  await new Finisher({ stamp }).end(new Map([["/root", tree]]), []);
  expect(batches.filter((names) => names.length > 0)).toEqual([["open"], ["inner"], ["outer", "root"]]);
});
