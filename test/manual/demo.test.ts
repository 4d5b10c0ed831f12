import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { packageRoot } from "../../shared/base/programs.js";
import { turnkeep } from "../support/up.js";

/** Process ids differ from run to run, and so can the number of the save point. */
const linesOf = (text) => text.replace(/\d+/g, "N").split("\n").filter(Boolean);

test("the demo kills a worker, prints what the README shows, and leaves nothing behind", async () => {
  const folder = mkdtempSync(join(tmpdir(), "turnkeep-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const { code, stdout, stderr } = await turnkeep(["demo"], { env: { TMPDIR: folder } }).ended;
  expect(code, stdout + stderr).toBe(0);

  const [, shown] = /```text\n(.*?)```/s.exec(readFileSync(join(packageRoot, "README.md"), "utf8"));
  expect(linesOf(stderr + stdout)).toEqual(expect.arrayContaining(linesOf(shown)));
  expect(stdout).toMatch(/steps.txt has: one, two, three\n$/);
  const workers = [...stderr.matchAll(/process (\d+)/g)].map(([, pid]) => Number(pid));
  expect(workers).toHaveLength(2);
  for (const pid of workers) expect(() => process.kill(pid, 0)).toThrow("ESRCH");
  expect(readdirSync(folder)).toEqual([]);
});
