// A repository's first import beside a clone, and a one-line change that is sent again beside `git status`.
import { execFile, execFileSync } from "node:child_process";
import { appendFileSync, existsSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { root } from "../../../scripts/prepare.mjs";
import { interleave, timed } from "../report.mjs";
import { completed } from "../stack.mjs";
import { change } from "../workspaces.mjs";

const [FILES, COMMITS, MAX_FILE_BYTES] = [4000, 20_000, 16_000];
const git = (cwd, ...args) => promisify(execFile)("git", args, { cwd });

/** Files of this checkout's dependencies, and commits that each add a line to one of them. */
function makeHistory(folder) {
  const modules = join(root, "node_modules");
  const isChosen = (path) => /^[\w@][\w@./-]*\.[jt]s$/.test(path) && statSync(join(modules, path)).isFile();
  const files = readdirSync(modules, { recursive: true })
    .sort()
    .filter((path) => isChosen(path) && statSync(join(modules, path)).size <= MAX_FILE_BYTES)
    .slice(0, FILES)
    .map((path) => ({ path, text: readFileSync(join(modules, path), "latin1") }));
  const write = ({ path, text }) => `M 644 inline ${path}\ndata ${text.length}\n${text}\n`;
  const commits = Array.from({ length: COMMITS }, (_, at) => {
    const file = files[at % files.length];
    file.text += `// ${at}\n`;
    const header = `commit refs/heads/main\ncommitter Bench <bench@localhost> ${1_600_000_000 + at} +0000\ndata 0\n`;
    return header + (at === 0 ? files : [file]).map(write).join("");
  });
  execFileSync("git", ["init", "-qb", "main", folder]);
  execFileSync("git", ["fast-import", "--quiet"], { cwd: folder, input: Buffer.from(commits.join(""), "latin1") });
  execFileSync("git", ["repack", "-adq"], { cwd: folder });
}

/** A clone of the repository that `TURNKEEP_BENCH_REPOSITORY` names, or else of a made one. */
async function openRepository(bench) {
  const folder = join(bench.folder, "repository");
  if (existsSync(folder)) return folder;
  const origin = process.env.TURNKEEP_BENCH_REPOSITORY ?? join(bench.folder, "origin");
  if (!process.env.TURNKEEP_BENCH_REPOSITORY) makeHistory(origin);
  await git(bench.folder, "clone", "-q", origin, folder);
  return folder;
}

/** Forking takes longer the more memory a process holds, so both sides are timed in one that is as small as the command. */
async function startSender(bench, url, folder) {
  const state = join(bench.folder, "state");
  const { ask } = await bench.spawnWith("sender.mjs", { url, folder, state });
  return { state, send: (session_id) => ask({ session_id }), git: (...args) => ask({ args }) };
}

export async function clone(bench, report) {
  const folder = await openRepository(bench);
  const { url, dropComputer } = await bench.deploy();
  const sender = await startSender(bench, url, folder);
  const copy = join(bench.folder, "copy");
  const samples = await interleave(
    { rounds: 3 },
    {
      ours: async (round) => {
        rmSync(sender.state, { recursive: true, force: true });
        const ms = await sender.send(`import-${round}`);
        await dropComputer(`import-${round}`);
        return ms;
      },
      git: () => {
        rmSync(copy, { recursive: true, force: true });
        return sender.git("clone", "-q", "--no-local", folder, copy);
      },
    },
  );
  const ratio = report.times("import, with all history", samples.ours) / report.times("git clone", samples.git);
  report.compare("import ÷ git clone --no-local", ratio, { atMost: 2 });
}

export async function resend(bench, report) {
  const folder = await openRepository(bench);
  const { client, url } = await bench.deploy({ worker: { pause_after_seconds: 30 } });
  const [importer, sender] = await Promise.all([startSender(bench, url, folder), startSender(bench, url, folder)]);
  await importer.send("resend");
  const samples = await interleave(
    { rounds: 20, warmUp: 3, settleMs: 150 },
    {
      ours: (round) => {
        appendFileSync(join(folder, "mine.txt"), `line ${round}\n`);
        return sender.send("resend");
      },
      status: () => sender.git("status"),
      turn: (round) =>
        timed(() => completed(client.run({ agent_id: "claude", session_id: "resend", message: `$ ${change(round)}` }))),
    },
  );
  const command = [join(root, "dist/cli/main.js"), "--version"];
  const start = () => timed(() => promisify(execFile)(process.execPath, command));
  report.times("the command's own start, not counted", (await interleave({ rounds: 5 }, { start })).start);
  const allowed = 3 * report.times("git status", samples.status) + report.times("warm turn", samples.turn);
  report.compare(
    "sending one line ÷ (3 × git status + warm turn)",
    report.times("sending one line", samples.ours) / allowed,
    {
      atMost: 1,
    },
  );
}
