/** The computer's half of publishing: commit, take in what others have pushed, and push. */
import type { PublishOrder, PushOutcome } from "../../../schemas/forge.js";
import { type CommitOrder, commitWork, PUSHED_REF, seenRef, takeIn } from "./commit.js";
import { checkInnerRepositories } from "./inner-repositories.js";
import { branchRef, fetchRefs, GitProblem, type Remote, type RemoteRefs, type Repository } from "./repository.js";

/** A person may push between our fetch and our push. */
const MAX_PUSHES = 3;

export async function push(
  workspace: Repository,
  order: PublishOrder,
  common: Pick<CommitOrder, "stamp" | "exclude">,
): Promise<PushOutcome> {
  if (!workspace.has("HEAD")) throw new GitProblem("The workspace is not a git repository. Import one first.");
  const { branch, title, summary } = order;
  const git = workspace.with(await authorOf(workspace, order));
  const current = await git.ask(["symbolic-ref", "-q", "--short", "HEAD"]);
  const remote = await chooseRemote(git, order.remotes, current);
  const tracked = current && (await git.ask(["config", `branch.${current}.merge`]))?.replace(branchRef(""), "");
  const preferred = [order.base ?? order.earlier?.base ?? tracked ?? []].flat().filter((name) => name !== branch);
  const fetch = (): Promise<RemoteRefs> => fetchRefs(git, remote, [branch, ...preferred].map(branchRef));

  let refs = await fetch();
  for (let pushes = 1; ; pushes++) {
    const tip = refs.tips.get(branchRef(branch));
    await commitWork(git, { ...common, tip, subject: title ?? (tip ? summary.latest : summary.title) });
    if (tip) await takeIn(git, tip, branch);
    const head = await git.run(["rev-parse", "HEAD"]);
    const { base, is_empty } = await chooseBase(git, order, preferred, refs);
    const left_out = await checkInnerRepositories(git, [...refs.tips.values()]);
    const outcome = { kind: "pushed", url: remote.url, base, head, is_empty, left_out } as const;
    if (head === tip || (is_empty && !tip)) return outcome;
    if (branch === refs.defaultBranch || branch === base)
      throw new GitProblem(`Publishing never pushes to ${branch} itself. Name another branch.`);
    try {
      await send(git, remote, branch, head);
      return outcome;
    } catch (error) {
      refs = await fetch();
      if (pushes === MAX_PUSHES || refs.tips.get(branchRef(branch)) === tip) throw error;
    }
  }
}

/** The person who asked. If their address is not known, an identity that came with the repository is the better one. */
async function authorOf(git: Repository, { author, asked_by }: PublishOrder): Promise<Record<string, string>> {
  const name = author?.name ?? (await git.ask(["config", "user.name"])) ?? asked_by;
  const email = author?.email ?? (await git.ask(["config", "user.email"]));
  return { ...(name && { GIT_AUTHOR_NAME: name }), ...(email && { GIT_AUTHOR_EMAIL: email }) };
}

async function chooseRemote(git: Repository, prefixes: readonly string[], branch: string | undefined): Promise<Remote> {
  const own = branch && (await git.ask(["config", `branch.${branch}.remote`]));
  const found: string[] = [];
  for (const name of new Set([own || "origin", "origin", ...(await git.list(["remote"]))])) {
    const url = await git.ask(["remote", "get-url", "--", name]);
    if (!url) continue;
    const plain = `${url.replace(/(?:\.git)?\/*$/, "")}/`.toLowerCase();
    const prefix = prefixes.find((each) => plain.startsWith(`${each}/`.toLowerCase()));
    // Only the upstream's own spelling gets the secret.
    if (prefix) return { name, url: prefix + url.slice(prefix.length) };
    found.push(url);
  }
  const has = found.length > 0 ? `Its remotes are ${found.join(", ")}.` : "It has no remote.";
  throw new GitProblem(
    `The workspace's repository is not at ${prefixes.join(" or ")}. ${has} Add one with git remote add.`,
  );
}

/** The branch that the work began on, unless that has all of it already. Then it is the repository's default branch. */
async function chooseBase(
  git: Repository,
  order: PublishOrder,
  preferred: readonly string[],
  { tips, defaultBranch = "" }: RemoteRefs,
): Promise<{ base: string; is_empty: boolean }> {
  const names = order.base ? [order.base] : [...preferred, defaultBranch];
  let chosen: { base: string; is_empty: boolean } | undefined;
  for (const base of names) {
    const tip = tips.get(branchRef(base));
    if (!tip || chosen?.is_empty === false) continue;
    const common = await git.ask(["merge-base", tip, "HEAD"]);
    if (!common)
      throw new GitProblem(`The workspace shares no history with ${base}. Import the repository with its history.`);
    chosen = { base, is_empty: (await git.resolve(`${common}^{tree}`)) === (await git.resolve("HEAD^{tree}")) };
  }
  if (chosen) return chosen;
  throw new GitProblem(`The repository has no branch ${order.base ?? "yet"} to merge into. Name a base that exists.`);
}

async function send(git: Repository, { name, url }: Remote, branch: string, head: string): Promise<void> {
  const usesLfs = (await git.ask(["grep", "-qF", "filter=lfs", "--", ":(glob)**/.gitattributes"])) !== undefined;
  if (usesLfs && git.has("lfs/objects")) await git.run(["lfs", "push", name, head]);
  await git.run([
    "push",
    "-q",
    "--no-follow-tags",
    "--recurse-submodules=no",
    "--",
    url,
    `${head}:${branchRef(branch)}`,
  ]);
  const refs = [PUSHED_REF, seenRef(branch), `refs/remotes/${name}/${branch}`];
  await git.run(["update-ref", "--stdin"], refs.map((ref) => `update ${ref} ${head}\n`).join(""));
}
