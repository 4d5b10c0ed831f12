// `turnkeep` alone, at 80 columns, and the same dialogue through `run` and `steer`.
import { execFileSync } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { subjects } from "../../schemas/subjects.js";
import { useDeployment } from "../support/deployment.js";
import { gate } from "../support/gate.js";
import { turnkeep } from "../support/up.js";
import { inTerminal, KEYS } from "./terminal.js";

const agents = {
  claude: { harness: "claude" },
  codex: { harness: "codex" },
  shell: { harness: "shell" },
  careful: { harness: "claude", permission_mode: "default" },
};
const deployment = useDeployment({ settings: { agents } });
const [RED, GREEN] = [1, 2];

function project(extra = {}) {
  const cwd = mkdtempSync(join(deployment.folder, "project-"));
  const env = {
    TURNKEEP_URL: deployment.url,
    XDG_STATE_HOME: mkdtempSync(join(deployment.folder, "state-")),
    ...extra,
  };
  const sh = (text) => execFileSync("sh", ["-ec", text], { cwd, encoding: "utf8", env: { PATH: process.env.PATH } });
  sh("git init -q; echo old > a.txt; git add -A; git -c user.name=n -c user.email=n@example.com commit -qm first");
  return { sh, open: (...args) => inTerminal(args, { cwd, env }), start: (...args) => turnkeep(args, { cwd, env }) };
}

test("a turn is shown as it happens, typing steers it, it outlives leaving, and its work comes home", async () => {
  const { sh, open } = project();
  const [first, second] = [gate(), gate()];
  const terminal = await open();
  terminal.send(
    "@todo [>] Count | Edit",
    "@say Let me **count** first.",
    "$ seq 101 130; printf '\\033]52;c;Zm9v\\a'",
    `$ ${first.wait}`,
    "$ echo new > a.txt",
    "@write b.txt fresh",
    `$ ${second.wait}`,
  );
  await terminal.shows(/\nLet me count first\.\n\n● Bash seq 101.*\n {2}101\n {2}102\n {2}103\n {2}… 28 more lines/);
  await terminal.shows(/\n\[>\] Count\n\[ \] Edit\n. Working · \d+ s/);
  await first.reached();
  terminal.send("mind the tests");
  await terminal.shows("Not read yet: mind the tests");
  await first.open();
  await terminal.shows(/\n> mind the tests\n[\s\S]*● Write b.txt\n {2}\+fresh/);
  expect(terminal.colourOf("+fresh")).toBe(GREEN);
  terminal.press(KEYS.unfold);
  await terminal.shows(/ {2}129\n {2}130\n/);
  expect(terminal.bytes()).not.toContain("\x1b]52");
  expect(terminal.overflows()).toBe(false);
  await second.reached();
  terminal.press(KEYS.leave);
  expect(await terminal.code).toBe(0);
  await terminal.shows("The turn goes on.");

  const again = await open();
  await again.shows(/> mind the tests[\s\S]*\[>\] Count[\s\S]*Working/);
  await second.open();
  await again.shows(/You also said: mind the tests[\s\S]*#1 · \d+ s · 2 files changed · [\d,]+ tokens, \$/);
  again.send("/diff");
  await again.shows(/\n-old\n\+new\n/);
  expect([again.colourOf("-old"), again.colourOf("+new")]).toEqual([RED, GREEN]);
  again.send("/apply");
  await again.shows("Applied to");
  expect(sh("cat a.txt b.txt")).toBe("new\nfresh\n");
  again.resize(40);
  again.press(KEYS.up.repeat(3));
  await again.shows(/\n─{40}\nmind the tests\n─{40}\n/);
});

test("with no colour: a question, a plan, Escape, another agent, a fork and a rewind", async () => {
  const { open } = project({ NO_COLOR: "1" });
  const terminal = await open("--plan", "-a", "codex");
  await terminal.shows("codex · plan mode");
  const held = gate();
  terminal.send("@ask Which one? | Red | Blue", "@plan # Steps\\n- paint `it`", "@write b.txt blue", `$ ${held.wait}`);
  await terminal.shows(/Which one\?\n {2}1 {2}Red.*\n {2}2 {2}Blue/);
  terminal.press(KEYS.enter + KEYS.down + KEYS.down + KEYS.enter);
  await terminal.shows(/→ Blue[\s\S]*│ Steps[\s\S]*│ - paint `it`[\s\S]*Carry out this plan\?/);
  terminal.send("y");
  await held.reached();
  terminal.press(KEYS.escape);
  await terminal.shows(/#1 · Interrupted[\s\S]*#2 Kept the work of run 1/);
  expect(held.isWaiting()).toBe(false);

  terminal.send("/agent careful");
  terminal.send("/fork");
  terminal.send("$ cat b.txt; touch c");
  await terminal.shows(/command: cat b.txt; touch c\n[\s\S]*a {2}Yes, and allow this command/);
  terminal.send("a");
  await terminal.shows(/→ Approved\n {2}blue\n[\s\S]*#1 · .* 1 file changed/);
  terminal.send("/rewind 0");
  terminal.send("!ls");
  await terminal.shows(/> !ls\n\na.txt\nb.txt\n\n#3/);
  terminal.send("/log");
  await terminal.shows(/#1 +completed \$ cat b.txt; touch c\n#2 +completed Rewind/);
  terminal.send("/nonsense");
  await terminal.shows("There is no /nonsense");
  terminal.send("/quit");
  expect(await terminal.code).toBe(0);
  expect(terminal.bytes()).not.toMatch(/\[(\d+;)*(3\d|4\d|9\d)(;\d+)*m/);
});

test("/attach and /plan; Escape with a turn waiting sets the work aside, and /keep does not undo that turn", async () => {
  const { sh, open } = project({ HOME: deployment.folder });
  sh(`echo noted > '${deployment.folder}/note.txt'`);
  const held = gate();
  const terminal = await open();
  terminal.send("/attach a.txt");
  terminal.send("/attach");
  terminal.send("/attach ~/note.txt");
  await terminal.shows("claude · +note.txt · ");
  terminal.send("/plan @plan Paint it", `$ touch stopped; ${held.wait}`);
  await terminal.shows("Carry out this plan?");
  terminal.send("y");
  await held.reached();
  terminal.send("/plan @say Next");
  await terminal.shows(/Next turn: @say Next\n. Working/);
  terminal.press(KEYS.escape);
  await terminal.shows(/set aside\. \/fork 1/);
  await terminal.shows(/\n#2 · /);
  terminal.send("/keep 1");
  await terminal.shows("Keeping failed (session_moved)");
});

test("a new session's shell has my files, typing readies the computer, and /new, /session and /keep", async () => {
  const { sh, open } = project();
  const terminal = await open("-a", "shell");
  terminal.send("/diff");
  await terminal.shows("This session has no runs yet.");
  terminal.send("/shell cp a.txt b.txt");
  await terminal.shows(/> \/shell[\s\S]*Committed 1 changed file[\s\S]*\/help/);
  expect(terminal.text()).not.toContain("Importing");
  const [, session] = /New session (\S+)\./.exec(terminal.text());

  await deployment.dropComputer(session);
  const orders = [];
  // The gateway itself asks again, afresh, when it finds that the warm computer is gone.
  const hear = ({ session_id, questions, afresh }) => afresh || orders.push({ session_id, questions });
  onTestFinished(deployment.bus.subscribe(subjects.computerWanted, {}, hear));
  terminal.press("echo half");
  await expect.poll(() => orders).toEqual([{ session_id: session, questions: true }]);
  terminal.send(" >c.txt; false");
  await terminal.shows("To go on from it: /keep");
  expect(orders).toHaveLength(1);

  terminal.send("/new");
  terminal.send("/session");
  await terminal.shows(new RegExp(`To come back: /session ${session}\\nNew session[\\s\\S]*\\n${session} `));
  terminal.send(`/session ${session}`);
  terminal.send("/keep");
  await terminal.shows("The next turn goes on from it.");
  sh("echo mine > d.txt");
  terminal.send("!cat b.txt c.txt d.txt");
  await terminal.shows(/\nold\nhalf\nmine\n/);
  terminal.send("/publish");
  await terminal.shows(/> \/publish\n[\s\S]*forge/);
});

test("run answers questions and plans from a pipe, and steer speaks to the turn or takes the next", async () => {
  const { start } = project();
  const held = gate();
  const running = start("run", "--plan", "--questions", `@ask Which? | Red | Blue\n@plan Paint it\n$ ${held.wait}`);
  running.child.stdin.end("2\nin oil\ny\n");
  await held.reached();
  expect(await start("steer", "--interrupt", "enough").ended).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("Stored for run 0"),
  });
  expect(await running.ended).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/"Blue"[\s\S]*You also said: enough/),
    stderr: expect.stringMatching(/2: Blue[\s\S]*Paint it\n\nin oil\n[\s\S]*\n> enough\n/),
  });
  expect(await start("steer", "$ echo next").ended).toMatchObject({
    code: 0,
    stdout: "[scripted model]\nnext",
    stderr: expect.stringContaining("Run 0 has ended, so this is the next turn."),
  });
  expect(await start("chat").ended).toMatchObject({ code: 64, stderr: expect.stringContaining("needs a terminal") });
});
