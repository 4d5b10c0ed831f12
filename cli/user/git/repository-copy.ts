/**
 * Makes the `.git` that a workspace gets, whatever shape the user's has: a linked worktree, a submodule, shallow,
 * partial or shared. The pack comes with its index, which spares the computer the slowest part of a clone.
 */
import { copyFileSync, existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type ByteString, toByteString } from "../../../shared/checkpoint/tree.js";
import { CommandError } from "../../exit.js";
import { outerIgnoreRules, personalFile, readIfThere } from "./ignore-rules.js";
import { Git, joined, lines, NO_SETTINGS } from "./run-git.js";
import { readSettings, settingsText } from "./settings-copy.js";
import { readStaged } from "./staged.js";
import type { SentHistory } from "./sync-repository.js";

export const DEFAULT_DEPTH = 10_000;
/** So that the agent can finish a merge, and sees the same part of a sparse checkout. */
const COPIED_FILES = ["MERGE_HEAD", "MERGE_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD", "info/sparse-checkout"];
const PLAIN_INDEX = ["core.splitIndex", "index.sparse", "core.untrackedCache", "core.fsmonitor"];

export interface CopyOrder {
  readonly depth: number;
  /** Tracked files that are not sent. Git is told not to miss them. */
  readonly leftOut: Promise<ByteString[]>;
}

export async function readHistory(git: Git): Promise<SentHistory> {
  const format = "--format=%(if)%(symref)%(then)%(else)%(refname) %(objectname) %(HEAD)%(end)";
  const [listed, staged] = await Promise.all([
    git.run(["for-each-ref", format, "refs/heads", "refs/remotes"]),
    readStaged(git),
  ]);
  const rows = lines(listed).map((line) => line.split(" "));
  const [branch, head] = rows.find(([, , mark]) => mark === "*") ?? (await readUnlistedHead(git));
  return { head, branch, staged, refs: Object.fromEntries(rows) };
}

/** A detached HEAD has no branch, and a branch with no commits yet has no id. */
function readUnlistedHead(git: Git): Promise<[branch?: ByteString, id?: string]> {
  return Promise.all([git.ask(["symbolic-ref", "-q", "HEAD"]), git.ask(["rev-parse", "-q", "--verify", "HEAD"])]);
}

/** A new, empty repository that reads the user's objects as its own. */
export async function borrowingRepository(user: Git, path: string): Promise<Git> {
  const [format, [objects = ""]] = await Promise.all([
    user.run(["rev-parse", "--show-object-format"]),
    user.paths("objects"),
  ]);
  mkdirSync(path, { recursive: true });
  const made = new Git(path, { ...NO_SETTINGS, GIT_DIR: path });
  await made.run(["init", "-q", "--bare", "--template=", `--object-format=${format}`]);
  writeFileSync(join(path, "objects/info/alternates"), `${toByteString(objects)}\n`, "latin1");
  return made;
}

export async function copyRepository(
  folder: string,
  path: string,
  order: CopyOrder,
): Promise<{ history: SentHistory; rules: ByteString; isCut: boolean }> {
  const user = new Git(folder, { GIT_NO_REPLACE_OBJECTS: "1" });
  const write = (name: string, text: ByteString): void => {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    if (text !== "") writeFileSync(join(path, name), text, "latin1");
  };
  const [copy, history, settings, rules, personalAttributes, ownFiles, others] = await Promise.all([
    borrowingRepository(user, path),
    readHistory(user),
    readSettings(user),
    outerIgnoreRules(user),
    personalFile(user, "core.attributesFile", "attributes"),
    user.paths("index", "shallow", "info/attributes", ...COPIED_FILES),
    user.run([
      "for-each-ref",
      "--format=%(refname) %(objectname) %(*objectname) %(symref)",
      "refs/tags",
      "refs/remotes",
    ]),
  ]);
  const [index = "", shallow = "", attributes = "", ...copied] = ownFiles;
  for (const [at, name] of COPIED_FILES.entries()) write(name, readIfThere(copied[at] as string));
  write("info/exclude", rules);
  write("info/attributes", joined([personalAttributes, attributes].map(readIfThere).filter(Boolean)));

  const merging = COPIED_FILES.filter((name) => name.endsWith("_HEAD")).map((name) => readIfThere(join(path, name)));
  const first = [...(history.head ? [history.head] : []), ...merging.flatMap((text) => lines(text))];
  const [{ kept, edge }] = await Promise.all([
    newestCommits(user, [first, Object.values(history.refs)], order.depth),
    copyIndex(user, index, join(path, "index")),
  ]);
  const refs = Object.entries(history.refs).filter(([, id]) => kept.has(id));
  for (const [ref = "", id = "", peeled, target] of lines(others).map((line) => line.split(" "))) {
    if (ref.startsWith("refs/tags/") && kept.has(peeled || id)) refs.push([ref, id]);
    if (target && kept.has(id) && /^[ -~]+$/.test(ref)) write(ref, `ref: ${target}\n`);
  }
  write("shallow", joined(new Set([...edge, ...lines(readIfThere(shallow)).filter((id) => kept.has(id))])));

  const isPartial = settings.some(([key]) => key.endsWith(".promisor"));
  await pack(copy, folder, [...first, ...refs.map(([, id]) => id)], isPartial);
  write("packed-refs", joined(refs.map(([ref, id]) => `${id} ${ref}`)));
  write("HEAD", history.branch ? `ref: ${history.branch}\n` : `${history.head}\n`);
  const format = history.head?.length === 64 || /sha256/.test(readIfThere(join(path, "config"))) ? "sha256" : "sha1";
  const own = `[core]\n\trepositoryformatversion = ${format === "sha1" ? 0 : "1\n[extensions]\n\tobjectformat = sha256"}\n`;
  write("config", own + settingsText(settings));

  const leftOut = await order.leftOut;
  const withFiles = copy.with({ GIT_WORK_TREE: path });
  // It fails for one that is not tracked, which needs nothing.
  for (const link of leftOut)
    await withFiles.attempt(["update-index", "--skip-worktree", "-z", "--stdin"], `${link}\0`);
  rmSync(join(path, "objects/info/alternates"));
  return { history, rules, isCut: edge.length > 0 };
}

/** Up to `depth` commits from each group of tips, beyond those of the groups before. `edge` are those that lose a parent. */
async function newestCommits(
  git: Git,
  groups: string[][],
  depth: number,
): Promise<{ kept: Set<string>; edge: string[] }> {
  const listed = await Promise.all(
    groups.map((tips, at) => {
      const seen = groups.slice(0, at).flatMap((earlier) => earlier.map((id) => `^${id}`));
      if (tips.length === 0) return "";
      return git.run(["rev-list", "--parents", `--max-count=${depth}`, "--stdin"], joined([...tips, ...seen]));
    }),
  );
  const commits = listed.flatMap((text) => lines(text)).map((line) => line.split(" ") as [string, ...string[]]);
  const kept = new Set(commits.map(([id]) => id));
  return { kept, edge: commits.filter((ids) => ids.some((id) => !kept.has(id))).map(([id]) => id) };
}

/** As one file that needs nothing of this machine. */
async function copyIndex(user: Git, from: string, to: string): Promise<void> {
  if (!existsSync(from)) return;
  copyFileSync(from, to);
  const settings = PLAIN_INDEX.flatMap((name) => ["-c", `${name}=false`]);
  await user.with({ GIT_INDEX_FILE: to }).run([...settings, "update-index", "--force-write-index"]);
}

async function pack(copy: Git, folder: string, tips: string[], isPartial: boolean): Promise<void> {
  const packs = join(copy.folder, "objects/pack");
  const args = ["pack-objects", "-q", "--revs", "--indexed-objects", "--delta-base-offset", "--non-empty"];
  const { status, errors } = await copy.attempt(
    [...args, ...(isPartial ? ["--missing=allow-any"] : []), join(packs, "pack")],
    joined(new Set(tips)),
  );
  if (status !== 0) {
    const remedy = 'Mend it ("git fsck" says what it lacks), or send less of it with --depth or --no-history.';
    throw new CommandError(`Git could not read the history of ${folder}: ${errors}\n${remedy}`);
  }
  // What a partial clone lacks, git fetches when it is needed, there as here.
  for (const name of isPartial ? readdirSync(packs).filter((each) => each.endsWith(".pack")) : [])
    writeFileSync(join(packs, name.replace(/pack$/, "promisor")), "");
}
