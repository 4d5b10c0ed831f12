/** Makes each run of a lineage a commit in the sync repository. Only what a run changed is downloaded, and only once. */
import { basename } from "node:path";
import type { LineageRun } from "../../../schemas/http/workspace.js";
import { repositoryNotes } from "../../../schemas/repository-notes.js";
import { sha256 } from "../../../shared/base/hash.js";
import type { Turnkeep } from "../../../shared/client/index.js";
import { CommandError } from "../../exit.js";
import { allFiles, type ChangedFile, changedFiles, readSmallFile } from "./downloads.js";
import { lines, quoted } from "./run-git.js";
import type { SyncRepository } from "./sync-repository.js";
import { isBelowAny } from "./trees.js";

const PREFIX = "refs/runs/";

/** One commit to be made. A parent is a commit's id, or the mark of an earlier step. */
interface Step {
  readonly ref: string;
  readonly parents: string[];
  /** Whether `files` are all there is. If not, they are changes to the first parent's. */
  readonly isWhole?: boolean;
  /** What `files` change, in place of the first parent's tree. */
  readonly tree?: string;
  readonly files?: () => AsyncIterable<ChangedFile>;
  /**
   * The same commit as a change to the last one that the folder may know. It is made if ignore rules have changed, so
   * that what the agent first made and then ignored, such as `node_modules`, is not in it.
   */
  readonly afresh?: { readonly from: string; readonly files: () => AsyncIterable<ChangedFile> };
}

export interface RunCommits {
  /** The lineage's last run. */
  readonly tip: string;
  readonly ref: string;
  /** Where the session's own work began: after the imports that it opened with. */
  start(): Promise<string>;
}

export async function commitRuns(sync: SyncRepository, client: Turnkeep, runs: LineageRun[]): Promise<RunCommits> {
  const lineage = named(runs);
  const last = lineage.at(-1) as NamedRun;
  const known = await readCommits(sync);
  if (!known.has(last.name)) {
    if (!last.kept) throw new CommandError(`The files of run ${last.run_id} are no longer kept. Name a later run.`);
    const steps = await planSteps(sync, client, lineage, known);
    const args = ["fast-import", "--quiet", "--done", "--force", "--date-format=now"];
    const made = lines(await sync.git.run(args, importStream(steps)));
    for (const [at, { ref }] of steps.entries()) known.set(ref.slice(PREFIX.length), made[at] as string);
  }
  const start = async (): Promise<string> => {
    const held = lineage.filter(({ name }) => known.has(name));
    const firstWork = held.findIndex(({ cause }) => cause !== "import" && cause !== "fork");
    const opening = held.slice(0, firstWork < 0 ? undefined : firstWork).at(-1);
    if (opening) return known.get(opening.name) as string;
    return sync.git.run(["rev-parse", `${known.get((held[0] as NamedRun).name)}^`]);
  };
  return { tip: known.get(last.name) as string, ref: PREFIX + last.name, start };
}

type NamedRun = LineageRun & { readonly name: string };

/**
 * Runs of one name share a commit, as a fork does with the run that it was made from. A rewind is a revert, so that
 * applying it takes the undone work out of the folder too. If it undoes an import it is a reset instead: the user's
 * own edits must not be taken out with it.
 */
function named(runs: LineageRun[]): NamedRun[] {
  const lineage: NamedRun[] = [];
  const names = new Map<string, string>();
  let sinceImport = new Set<string>();
  for (const run of runs) {
    const { cause, checkpoint, run_id } = run;
    const previous = lineage.at(-1);
    const isRevert = cause === "rewind" && sinceImport.has(checkpoint);
    const own = isRevert ? sha256(run_id) : (names.get(checkpoint) ?? sha256(checkpoint));
    lineage.push({ ...run, name: previous?.checkpoint === checkpoint ? previous.name : own });
    if (!names.has(checkpoint)) names.set(checkpoint, own);
    if (cause === "import" || (cause === "rewind" && !isRevert)) sinceImport = new Set();
    sinceImport.add(checkpoint);
  }
  return lineage;
}

async function readCommits({ git }: SyncRepository): Promise<Map<string, string>> {
  const listed = await git.run(["for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", PREFIX]);
  return new Map(lines(listed).map((line) => line.split(" ") as [string, string]));
}

async function planSteps(
  sync: SyncRepository,
  client: Turnkeep,
  lineage: NamedRun[],
  known: ReadonlyMap<string, string>,
): Promise<Step[]> {
  const steps: Step[] = [];
  const add = (step: Step): string => `:${steps.push(step)}`;
  const commits = new Map(known);
  let previous: { run: LineageRun; commit: string } | undefined;
  let shared: typeof previous;
  /** Snapshots that were sent by runs whose files have expired. */
  let owed: string[] = [];

  for (const run of lineage) {
    const sent = sync.sent(run.run_id);
    const ref = PREFIX + run.name;
    const earlier = previous?.run;
    let commit = commits.get(run.name);
    if (!commit && sent?.kind === "whole") {
      const ownWork = earlier?.kept ? () => changedFiles(client, earlier, {}) : undefined;
      commit = add({ ref, parents: [sent.snapshot], files: ownWork });
    } else if (!commit && !run.kept) {
      if (sent) owed.push(sent.snapshot);
      continue;
    } else if (!commit) {
      const parents = [...(previous ? [previous.commit] : []), ...owed, ...(sent ? [sent.snapshot] : [])];
      const since = (from: LineageRun) => () => changedFiles(client, run, { from: from.run_id });
      if (earlier?.kept && sent) {
        const tree = sent.kind === "changes" ? await treeAsSent(sync, parents[0] as string, sent.snapshot) : undefined;
        commit = add({ ref, parents, tree, files: since(earlier) });
      } else if (earlier?.kept) {
        const from = shared !== previous && shared?.run.kept && owed.length === 0 ? shared : undefined;
        commit = add({
          ref,
          parents,
          files: since(earlier),
          afresh: from && { from: from.commit, files: since(from.run) },
        });
      } else if (parents.length > 0) commit = add({ ref, parents, isWhole: true, files: () => allFiles(client, run) });
      else {
        const base = () => changedFiles(client, run, { base: "true" });
        const origin = await importedSnapshot(sync, client, run);
        const start = add({ ref, parents: origin ? [origin] : [], isWhole: true, files: base });
        commit = add({ ref, parents: [start], files: () => changedFiles(client, run, {}) });
      }
    }
    commits.set(run.name, commit);
    previous = { run, commit };
    if (!shared || known.has(run.name) || run.cause === "import") shared = previous;
    owed = [];
  }
  return steps;
}

/** No diff shows a file that was sent but that the session ignores or excludes. It must not count as deleted there. */
async function treeAsSent(sync: SyncRepository, onto: string, snapshot: string): Promise<string | undefined> {
  if (onto.startsWith(":")) return undefined;
  const { tree, conflicts } = await sync.merge(onto, snapshot);
  return conflicts.length === 0 ? tree : undefined;
}

/** The lineage of a fork ends early if its parent was deleted. The workspace still says which import it came from. */
async function importedSnapshot(sync: SyncRepository, client: Turnkeep, run: LineageRun): Promise<string | undefined> {
  const id = /^[0-9a-f]{40}$/.exec((await readSmallFile(client, run, repositoryNotes.snapshot)) ?? "")?.[0];
  return id && (await sync.git.ask(["merge-base", "--is-ancestor", id, "HEAD"])) !== undefined ? id : undefined;
}

/** For `git fast-import`, which moves no ref unless it reads the last line. It prints each step's commit. */
async function* importStream(steps: Step[]): AsyncGenerator<Buffer> {
  for (const [at, step] of steps.entries()) {
    const mark = `:${at + 1}`;
    const { ref, afresh } = step;
    const hasNewRules = yield* commitStream(mark, step);
    if (hasNewRules && afresh) yield* commitStream(mark, { ref, parents: [afresh.from, mark], files: afresh.files });
    yield say(`\nget-mark ${mark}\n`);
  }
  yield say("done\n");
}

function say(text: string): Buffer {
  return Buffer.from(text, "latin1");
}

/** Returns whether a `.gitignore` was written. */
async function* commitStream(
  mark: string,
  { ref, parents, isWhole, tree, files }: Step,
): AsyncGenerator<Buffer, boolean> {
  yield say(`reset ${ref}\ncommit ${ref}\nmark ${mark}\ncommitter Turnkeep <turnkeep@localhost> now\n`);
  yield say(`data ${ref.length}\n${ref}\n`);
  for (const [place, parent] of parents.entries()) yield say(`${place === 0 ? "from" : "merge"} ${parent}\n`);
  if (isWhole) yield say("deleteall\n");
  if (tree) yield say(`M 040000 ${tree} ""\n`);
  // A file may take the place of a folder, whose own files are deleted later in the list.
  const written = new Set<string>();
  for await (const { path, kind, mode, size, target, content, isDeleted } of files?.() ?? []) {
    if (isDeleted) {
      if (!isBelowAny(path, written)) yield say(`D ${quoted(path)}\n`);
      continue;
    }
    written.add(path);
    const isLink = kind === "symlink";
    const gitMode = isLink ? "120000" : mode & 0o100 ? "100755" : "100644";
    yield say(`M ${gitMode} inline ${quoted(path)}\ndata ${isLink ? target.length : size}\n${isLink ? target : ""}`);
    yield* content;
    yield say("\n");
  }
  return [...written].some((path) => basename(path) === ".gitignore");
}
