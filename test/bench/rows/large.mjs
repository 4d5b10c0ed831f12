// Fifty one-line turns on the large workspace, beside the whole-archive method, restic and a bare walk.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { startBare } from "../bare.mjs";
import { interleave, timed } from "../report.mjs";
import { archiveOf, change, importInto } from "../workspaces.mjs";
import { toolTurn } from "./turns.mjs";

const TURNS = 50;
/** The whole-archive method is slow and steady, so it is taken in every fifth round. */
const ARCHIVE_EVERY = 5;

export async function large(bench, report) {
  const archive = archiveOf(bench, "large");
  // Otherwise the speed of a round's other measurements would decide whether the computer is frozen.
  const { client, settings } = await bench.deploy({ worker: { pause_after_seconds: 30 } });
  const bare = await startBare(archive.exchange);
  const tree = mkdtempSync("/dev/shm/turnkeep-bench-");
  bench.after(() => bare.stop().then(() => rmSync(tree, { recursive: true })));
  const repository = join(bench.folder, "restic");
  const env = {
    PATH: process.env.PATH,
    RESTIC_REPOSITORY: repository,
    RESTIC_PASSWORD: "made-up",
    RESTIC_CACHE_DIR: `${repository}-cache`,
  };
  const sh = async (script) => (await promisify(execFile)("bash", ["-ec", script], { cwd: tree, env })).stdout;
  const bytesIn = async (folder) =>
    Number(await sh(`find '${folder}' -type f -printf '%s\\n' | awk '{sum += $1} END {print sum}'`));

  await importInto(client, "large", archive);
  await bare.ask("unpack", archive.name);
  await sh(`tar -xf '${archive.path}'; restic init -q; restic backup -q .`);

  const results = [];
  const samples = await interleave(
    { rounds: TURNS - 2, warmUp: 2 },
    {
      ours: toolTurn(client, "large", results, true),
      walk: () => timed(() => bare.ask("walk")),
      restic: (turn) => sh(change(turn)).then(() => timed(() => sh("restic backup -q ."))),
      whole: (turn) =>
        turn % ARCHIVE_EVERY === 0 ? timed(() => bare.ask("wholeArchive", `$ ${change(turn)}`)) : undefined,
    },
  );
  const ours = report.times("Turnkeep, whole turn", samples.ours);
  report.phases(results.slice(2));
  report.compare(
    "whole-archive method ÷ warm turn, large",
    report.times("whole-archive method", samples.whole.filter(Boolean)) / ours,
    { atLeast: 10 },
  );

  const timings = results.slice(2).map((result) => result.metadata.sandbox.timings_ms);
  const keeping = report.times(
    "capture, verify and commit",
    timings.map(({ capture, verify, commit }) => capture + verify + commit),
  );
  report.compare("restic backup ÷ capture, verify, commit", report.times("restic backup", samples.restic) / keeping, {
    atLeast: 10,
  });
  report.compare("capture, verify, commit ÷ lstat walk", keeping / report.times("lstat walk", samples.walk), {
    atMost: 1.4,
  });

  const stored = report.figure("all of Turnkeep's store", (await bytesIn(settings.store.path)) / 1e6, "MB");
  const oneArchive = Number(await sh("tar -cf - . | gzip | wc -c")) / 1e6;
  report.compare(
    "bytes: an archive a turn ÷ ours",
    report.figure("one gzip archive, times 50", oneArchive * TURNS, "MB") / stored,
    { atLeast: 30 },
  );
  report.compare(
    "bytes: ours ÷ restic",
    stored / report.figure("restic's repository", (await bytesIn(repository)) / 1e6, "MB"),
    { atMost: 1 },
  );
}
