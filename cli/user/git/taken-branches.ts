/** A branch from `apply --branch` that the user checks out or merges brings its run into the folder, as `apply` would. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { changesBetween } from "./folder-update.js";
import { Git, lines } from "./run-git.js";
import type { SyncRepository } from "./sync-repository.js";
import { readTree } from "./trees.js";

/** Each is named after a commit of the user's repository, and points at the run that this holds. */
const PREFIX = "refs/branched/";
const MAX_WATCHED_BRANCHES = 16;

async function isInHead(user: Git, commit: string): Promise<boolean> {
  return (await user.ask(["merge-base", "--is-ancestor", commit, "HEAD"])) !== undefined;
}

export async function watchBranch(sync: SyncRepository, commit: string, run: string): Promise<void> {
  if (!(await isInHead(new Git(sync.root), commit))) await sync.git.run(["update-ref", PREFIX + commit, run]);
}

/** Returns the folder's commit. Without this, the user's edit to a line of the agent's would count as a conflict. */
export async function absorbTakenBranches(sync: SyncRepository, snapshot: string): Promise<string> {
  // This spares most sends a call of git.
  if (![PREFIX, "packed-refs"].some((name) => existsSync(join(sync.path, name)))) return snapshot;
  const user = new Git(sync.root);
  const newest = [`--no-merged=${snapshot}`, "--sort=-committerdate", `--count=${MAX_WATCHED_BRANCHES}`];
  const listed = await sync.git.run(["for-each-ref", ...newest, "--format=%(refname:lstrip=2) %(objectname)", PREFIX]);
  let head = snapshot;
  for (const [commit = "", run = ""] of lines(listed).map((line) => line.split(" "))) {
    if (!(await isInHead(user, commit))) continue;
    // No snapshot has a link that leads outside, or what a sparse checkout skips. These must not count as deleted.
    const [committed, changes] = await Promise.all([readTree(user, "HEAD"), changesBetween(sync.git, run, head)]);
    if (!changes.some(({ path, after }) => !after && committed.has(path))) head = await sync.absorb(head, run);
  }
  return head;
}
