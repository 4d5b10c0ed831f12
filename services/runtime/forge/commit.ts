/**
 * Joins the workspace with a branch on the forge. Nothing is ever forced: the result always descends from the branch.
 * What others have pushed is merged. What this session itself pushed, and has since lost to a crash, a rewind or an
 * amendment, gives way to the workspace, so that the session never conflicts with itself.
 */
import { existsSync } from "node:fs";
import { MAX_CONFLICTS_LISTED } from "../../../schemas/forge.js";
import { computerPaths } from "../../../schemas/frames.js";
import { sha256 } from "../../../shared/base/hash.js";
import { head } from "../../../shared/base/text.js";
import { GitProblem, type Repository } from "./repository.js";

const ATTACHMENTS = ".agno/uploads";
const TRAILER = "Turnkeep-Stamp";
/** The commit that was pushed last, and the newest of others' commits that was taken in. */
export const PUSHED_REF = "refs/turnkeep/pushed";
export const TAKEN_REF = "refs/turnkeep/taken";

export class Conflict extends Error {
  readonly paths: string[];

  constructor(paths: readonly string[]) {
    super("The files conflict.");
    this.paths = paths.slice(0, MAX_CONFLICTS_LISTED).map((path) => head(path, 512));
  }
}

export interface CommitOrder {
  readonly subject: string;
  readonly stamp: string;
  /** The branch's commit on the forge, if it is there. */
  readonly tip: string | undefined;
  /** The agent's setting. A tracked file that checkpoints leave out has not been deleted. */
  readonly exclude: readonly string[];
}

/** It covers the commit's content, so one that a person has amended is no longer taken for ours. */
function stampOf(stamp: string, tree: string, parents: readonly string[]): string {
  return sha256([stamp, tree, ...parents].join(" ")).slice(0, 16);
}

/** Commits all that is not ignored, and concludes a merge that is under way. Throws `Conflict`. */
export async function commitWork(git: Repository, order: CommitOrder): Promise<void> {
  if (git.has("rebase-merge") || git.has("rebase-apply"))
    throw new GitProblem("A rebase is under way in the workspace. Finish it or abort it first.");
  const [current, merging] = [await git.resolve("HEAD"), await git.resolve("MERGE_HEAD")];
  if (!current) throw new GitProblem("The workspace's repository has no commit yet.");
  await stage(git, order.exclude);
  if (merging) await refuseMarkers(git, current, merging);

  const known = merging ? [current, merging] : [current];
  const candidates = [...new Set([...known, ...(await lostCommits(git, order, known))])];
  const independent = await git.list(["merge-base", "--independent", ...candidates]);
  const parents = candidates.filter((commit) => independent.includes(commit));
  const tree = await git.run(["write-tree"]);
  let commit = parents[0] as string;
  if (parents.length > 1 || tree !== (await git.resolve(`${commit}^{tree}`))) {
    const message = `${order.subject.replace(/\p{Cc}/gu, " ")}\n\n${TRAILER}: ${stampOf(order.stamp, tree, parents)}\n`;
    commit = await git.run(["commit-tree", tree, ...parents.flatMap((parent) => ["-p", parent])], message);
  }
  if (commit !== current || merging) await git.run(["reset", "-q", commit, "--"]);
}

async function stage(git: Repository, exclude: readonly string[]): Promise<void> {
  if (exclude.length > 0) {
    const rules = exclude.map((rule) => `--exclude=${rule}`);
    const leftOut = await git.run(["ls-files", "-z", "--cached", "--ignored", ...rules]);
    const missing = new Set(await git.list(["ls-files", "-z", "--deleted"], "\0"));
    const paths = leftOut.split("\0").filter((path) => missing.has(path));
    await git.run(["update-index", "--skip-worktree", "-z", "--stdin"], paths.map((path) => `${path}\0`).join(""));
  }
  await git.run(["add", "--all"]);
  // What was attached to a prompt is no part of the work.
  if (existsSync(`${computerPaths.workspace}/${ATTACHMENTS}`)) await git.run(["reset", "-q", "--", ATTACHMENTS]);
}

/** A marker that is new against both sides was left by the merge. */
async function refuseMarkers(git: Repository, ours: string, theirs: string): Promise<void> {
  const markedSince = (commit: string): Promise<string[]> =>
    git.list(["diff", "--cached", "--name-only", "-z", "--diff-filter=d", "-G^(<{7}|>{7}) ", commit, "--"], "\0");
  const againstTheirs = await markedSince(theirs);
  const paths = (await markedSince(ours)).filter((path) => againstTheirs.includes(path));
  if (paths.length > 0) throw new Conflict(paths);
}

/** Commits on the branch that the workspace lacks, and that hold no work but this session's. */
async function lostCommits(git: Repository, { tip, stamp }: CommitOrder, known: string[]): Promise<string[]> {
  if (!tip) return [];
  const [pushed, taken] = [await git.resolve(PUSHED_REF), await git.resolve(TAKEN_REF)];
  const keepsOthersWork = !taken || (await git.contains("HEAD", taken));
  const rewritten = pushed && keepsOthersWork && (await git.contains(tip, pushed)) ? [pushed] : [];

  const format = `--format=%H%x09%T%x09%P%x09%(trailers:key=${TRAILER},valueonly,separator=%x20)`;
  const range = [tip, "--not", ...known, ...rewritten, "--"];
  const own: string[] = [];
  const others = new Set<string>();
  for (const row of await git.list(["log", "--reverse", "--topo-order", format, ...range])) {
    const [commit = "", tree = "", listed = "", trailer] = row.split("\t");
    const parents = listed.split(" ");
    if (trailer === stampOf(stamp, tree, parents) && !parents.some((parent) => others.has(parent))) own.push(commit);
    else others.add(commit);
  }
  return [...rewritten, ...own];
}

/** Returns whether there was anything to merge. Throws `Conflict`, and leaves the merge under way. */
export async function merge(git: Repository, commit: string, name: string): Promise<boolean> {
  if (await git.contains("HEAD", commit)) return false;
  try {
    await git.run(["merge", "-q", "--ff", "--no-edit", "-m", `Merge ${name}`, commit]);
  } catch (error) {
    const paths = await git.list(["diff", "--name-only", "-z", "--diff-filter=U"], "\0");
    throw paths.length > 0 ? new Conflict(paths) : error;
  }
  await followSubmodules(git);
  return true;
}

/** Otherwise the next commit would move them back. One that cannot be fetched is not worth failing for. */
export async function followSubmodules(git: Repository): Promise<void> {
  await git.ask(["submodule", "--quiet", "update", "--recursive"]);
}

/** Takes in the branch's own tip, and remembers that it holds others' work. Throws as `merge` does. */
export async function takeIn(git: Repository, tip: string, branch: string): Promise<boolean> {
  if (!(await git.contains("HEAD", tip))) await git.run(["update-ref", TAKEN_REF, tip]);
  const hasChanged =
    (await followRewrite(git, tip, branch)) || (await merge(git, tip, `what others pushed to ${branch}`));
  await git.run(["update-ref", seenRef(branch), tip]);
  return hasChanged;
}

/** Where the branch stood when the workspace last agreed with it. */
export function seenRef(branch: string): string {
  return `refs/turnkeep/seen/${sha256(branch).slice(0, 16)}`;
}

/**
 * If somebody has rebased the branch, or dropped a commit from it, a merge would bring the old commits back. So only the
 * work since is moved onto it. Returns false, with nothing changed, if that is not the case or cannot be done cleanly.
 */
async function followRewrite(git: Repository, tip: string, branch: string): Promise<boolean> {
  const seen = await git.resolve(seenRef(branch));
  if (!seen || seen === tip || (await git.contains(tip, seen)) || !(await git.contains("HEAD", seen))) return false;
  if ((await git.run(["rev-list", "--merges", "--max-count=1", `${seen}..HEAD`, "--"])) !== "") return false;
  if ((await git.ask(["rebase", "-q", "--onto", tip, seen])) === undefined) {
    await git.ask(["rebase", "--abort"]);
    return false;
  }
  await git.run(["update-ref", TAKEN_REF, tip]);
  await followSubmodules(git);
  return true;
}
