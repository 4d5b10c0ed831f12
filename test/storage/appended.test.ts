// What a harness does to its transcript as it is started ahead of a turn.
import {
  appendFileSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { noteEndOf } from "../../services/runtime/files/appended.js";

const folder = mkdtempSync(join(tmpdir(), "turnkeep-appended-"));
afterAll(() => rmSync(folder, { recursive: true }));

async function afterUndoing(change) {
  const path = join(folder, "transcript.jsonl");
  writeFileSync(path, "turn\n");
  utimesSync(path, 1, 1);
  const undo = noteEndOf(path);
  change(path);
  await undo();
  return { text: readFileSync(path, "utf8"), mtimeMs: statSync(path).mtimeMs };
}

test.for([
  ["a note at its end", (path) => appendFileSync(path, "note\n")],
  ["a new time alone", (path) => utimesSync(path, 2, 2)],
])("%s is taken back", async ([, change]) => {
  expect(await afterUndoing(change)).toEqual({ text: "turn\n", mtimeMs: 1000 });
});

test("a transcript that has shrunk is not filled up", async () => {
  expect((await afterUndoing((path) => truncateSync(path, 2))).text).toBe("tu");
});
