/** Of a repository inside the workspace, a commit holds only a pointer. Work in one must not go missing unnoticed. */
import { existsSync } from "node:fs";
import { MAX_CONFLICTS_LISTED } from "../../../schemas/forge.js";
import { computerPaths } from "../../../schemas/frames.js";
import { head } from "../../../shared/base/text.js";
import { GitProblem, type Repository } from "./repository.js";

const POINTER = "160000 ";

/**
 * Throws `GitProblem` if HEAD points to a commit that nobody else could fetch. `published` are the forge's commits.
 * Returns the submodules that have uncommitted changes.
 */
export async function checkInnerRepositories(git: Repository, published: readonly string[]): Promise<string[]> {
  const entries = (await git.list(["ls-files", "-z", "--stage"], "\0")).filter((entry) => entry.startsWith(POINTER));
  const changed: string[] = [];
  for (const entry of entries) {
    const [commit = "", path] = [entry.split(" ")[1], entry.slice(entry.indexOf("\t") + 1)];
    if (!existsSync(`${computerPaths.workspace}/${path}/.git`)) continue;
    if (await git.ask(["-C", path, "status", "--porcelain"])) changed.push(head(path, 512));
    const there = await Promise.all(published.map((tip) => git.resolve(`${tip}:${path}`)));
    if (there.includes(commit)) continue;
    if (!(await submodulePaths(git)).includes(path))
      throw new GitProblem(
        `${path} is a git repository of its own, so its files would be missing. Have git ignore it, or delete ${path}/.git. ` +
          "If it has been committed, also take it out with git rm --cached.",
      );
    if (await git.ask(["-C", path, "rev-list", "--max-count=1", commit, "--not", "--remotes", "--tags", "--"]))
      throw new GitProblem(
        `The submodule ${path} is at a commit that has not been pushed. Push that first, or undo it.`,
      );
  }
  return changed.slice(0, MAX_CONFLICTS_LISTED);
}

async function submodulePaths(git: Repository): Promise<string[]> {
  const listed = await git.ask(["config", "-z", "--file", ".gitmodules", "--get-regexp", "^submodule[.].*[.]path$"]);
  return (listed ?? "").split("\0").map((setting) => setting.slice(setting.indexOf("\n") + 1));
}
