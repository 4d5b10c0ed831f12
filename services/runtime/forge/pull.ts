/** Readies the workspace for a turn that a trigger has asked for. */
import type { PullOperation } from "../../../schemas/forge.js";
import {
  type CommitOrder,
  Conflict,
  commitWork,
  followSubmodules,
  merge,
  seenRef,
  TAKEN_REF,
  takeIn,
} from "./commit.js";
import { branchRef, fetchRefs, GitProblem, type Repository } from "./repository.js";

/** Until it is set, the files are a clone's or the agent's `setup`'s, and nobody's work. */
const BEGUN = "turnkeep.begun";

/** Returns what the agent should be told, which is nothing if nothing has changed. */
export async function pull(
  git: Repository,
  order: PullOperation,
  common: Pick<CommitOrder, "stamp" | "exclude">,
): Promise<string> {
  const { url, ref, branch } = order;
  await git.run(["config", "remote.origin.url", url]);
  const wanted = order.base ? [ref, branchRef(order.base)] : [ref];
  const { tips, defaultBranch = "" } = await fetchRefs(git, { name: "origin", url }, wanted);
  const base = order.base ?? defaultBranch;
  const [tip, baseTip] = [tips.get(ref), tips.get(branchRef(base))];

  if (!(await git.ask(["config", BEGUN]))) {
    const start = tip ?? baseTip;
    if (!start) throw new GitProblem("The repository has no commit to start from. Push one first.");
    await git.run(["checkout", "-q", "--force", "--no-track", "-B", branch, start, "--"]);
    await followSubmodules(git);
    for (const name of tip ? [TAKEN_REF, seenRef(branch)] : []) await git.run(["update-ref", name, start]);
    await git.run(["config", BEGUN, "true"]);
    return "";
  }

  const notes: string[] = [];
  try {
    await commitWork(git, { ...common, tip, subject: "Keep work that was not yet published" });
    if (tip && (await takeIn(git, tip, branch)))
      notes.push("Commits that others pushed to the branch have been merged into your workspace.");
    if (order.merges_base && baseTip && (await merge(git, baseTip, base)))
      notes.push("New commits of the base branch have been merged into your workspace.");
  } catch (error) {
    if (!(error instanceof Conflict)) throw error;
    const paths = JSON.stringify(error.paths);
    notes.push(`A merge of others' commits is under way, and conflicts in ${paths}. Resolve those conflicts first.`);
  }
  return notes.join("\n");
}
