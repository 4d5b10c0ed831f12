/**
 * A git repository of our own for each folder, kept outside it. Its HEAD is the folder as it was last seen, and each
 * run of a session is a commit too, so git finds the merge base after any sends, applies and forks. It holds bytes as
 * they are on disk, with submodules as plain folders, and needs nothing of the user's own repository.
 */
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sha256 } from "../../../shared/base/hash.js";
import type { ByteString } from "../../../shared/checkpoint/tree.js";
import { CommandError } from "../../exit.js";
import { stateFolder } from "../folder-state.js";
import { type Merge, mergeInScratch } from "./older-merge.js";
import { Git, joined, lines, NO_SETTINGS } from "./run-git.js";
import type { Staged } from "./staged.js";
import { examiner, type Listing, leadsOutside } from "./working-tree.js";

/** More new files than this go into one pack, which is quicker than a file for each. */
const MAX_LOOSE_FILES = 100;
const UNKNOWN_OPTION = 129;
const IDENTITY = {
  GIT_AUTHOR_NAME: "Turnkeep",
  GIT_AUTHOR_EMAIL: "turnkeep@localhost",
  GIT_COMMITTER_NAME: "Turnkeep",
  GIT_COMMITTER_EMAIL: "turnkeep@localhost",
};
const SETTINGS = "[core]\nbare = false\nprotectHFS = true\ncompression = 1\nattributesFile = /dev/null\n";

/** The state of the user's repository that a session has been told of. */
export interface SentHistory {
  readonly head?: string;
  readonly branch?: ByteString;
  readonly refs: Readonly<Record<ByteString, string>>;
  readonly staged?: Staged;
}

/** What an import run was given. */
export interface Sent {
  readonly snapshot: string;
  /** `unsteady` is the whole folder too, but it changed while it was read, so the run may not hold the snapshot. */
  readonly kind: "whole" | "unsteady" | "changes";
  readonly history?: SentHistory;
  /** The ignore rules from outside the folder. */
  readonly rules?: ByteString;
}

export interface Snapshot {
  readonly commit: string;
  /** Links that lead outside the folder. */
  readonly leftOut: ByteString[];
}

export class SyncRepository {
  readonly path: string;
  readonly git: Git;

  constructor(readonly root: string) {
    this.path = join(stateFolder(), `${sha256(root)}.git`);
    this.git = new Git(root, { ...NO_SETTINGS, ...IDENTITY, GIT_DIR: this.path, GIT_WORK_TREE: root });
  }

  static async open(root: string): Promise<SyncRepository> {
    const repository = new SyncRepository(root);
    if (existsSync(repository.path)) return repository;
    mkdirSync(stateFolder(), { recursive: true, mode: 0o700 });
    const made = mkdtempSync(`${repository.path}.`);
    await new Git(made, { ...NO_SETTINGS, GIT_DEFAULT_HASH: "sha1" }).run(["init", "-q", "--bare", "--template="]);
    for (const name of ["info", "sent"]) mkdirSync(join(made, name));
    writeFileSync(join(made, "config"), SETTINGS, { flag: "a" });
    writeFileSync(join(made, "info/attributes"), "* -text -filter -ident -working-tree-encoding\n");
    if (existsSync(repository.path)) rmSync(made, { recursive: true });
    else renameSync(made, repository.path);
    return repository;
  }

  sent(runId: string): Sent | undefined {
    const file = join(this.path, "sent", sha256(runId));
    return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;
  }

  noteSent(runId: string, sent: Sent): void {
    const file = join(this.path, "sent", sha256(runId));
    writeFileSync(`${file}.new`, JSON.stringify(sent));
    renameSync(`${file}.new`, file);
  }

  /**
   * Commits the folder as it is. A file that is still there but is now ignored counts as unchanged, so that it is
   * neither sent nor deleted, unless `onlyListed` asks for exactly what an import would send.
   */
  async snapshot(listed: Listing | Promise<Listing>, { onlyListed = false } = {}): Promise<Snapshot> {
    const { git, root } = this;
    const [listing, indexed, touched, head] = await Promise.all([
      listed,
      git.run(["ls-files", "-z"]),
      git.run(["diff-files", "-z", "--name-only"]),
      git.ask(["rev-parse", "HEAD", "HEAD^{tree}"]),
    ]);
    const known = new Set(lines(indexed, "\0"));
    const suspects = new Set(lines(touched, "\0"));
    for (const path of listing.files) if (!known.has(path)) suspects.add(path);
    if (onlyListed) for (const path of known) suspects.add(path);

    const examine = examiner(root);
    const [added, removed, leftOut]: [ByteString[], ByteString[], ByteString[]] = [[], [], []];
    for (const path of suspects) {
      const stats = examine(path);
      const isThere = stats !== undefined && (stats.isFile() || stats.isSymbolicLink());
      const isListed = isThere && listing.files.has(path);
      if (isListed && stats.isSymbolicLink() && leadsOutside(root, path)) leftOut.push(path);
      else if (isListed) {
        added.push(path);
        continue;
      }
      if (known.has(path) && (onlyListed || !(isThere || listing.skipped.has(path)))) removed.push(path);
    }
    if (removed.length > 0) await git.run(["update-index", "--force-remove", "-z", "--stdin"], joined(removed, "\0"));
    const packing = added.length > MAX_LOOSE_FILES ? ["-c", "core.bigFileThreshold=1"] : [];
    if (added.length > 0)
      await git.run([...packing, "update-index", "--add", "--replace", "-z", "--stdin"], joined(added, "\0"));

    const tree = await git.run(["write-tree"]);
    const [parent, parentTree] = lines(head ?? "");
    return { commit: parent && tree === parentTree ? parent : await this.advance(parent, tree), leftOut };
  }

  /** Moves HEAD on from `head`, and fails if another command has moved it meanwhile. */
  async advance(head: string | undefined, tree: string, merged?: string): Promise<string> {
    const parents = [head, merged].flatMap((parent) => (parent ? ["-p", parent] : []));
    const commit = await this.git.run(["commit-tree", ...parents, "-m", "The folder", tree]);
    await this.git.run(["update-ref", "HEAD", commit, head ?? ""]);
    return commit;
  }

  /** Records that the folder has taken in a commit, with no change to its files. */
  absorb(head: string, commit: string): Promise<string> {
    return this.advance(head, `${head}^{tree}`, commit);
  }

  async isRelated(one: string, other: string): Promise<boolean> {
    return (await this.git.ask(["merge-base", one, other])) !== undefined;
  }

  /** Touches no file. The tree holds conflict markers, which are labelled with the names that are given here. */
  async merge(ours: string, theirs: string, settings: string[] = []): Promise<Merge> {
    const args = ["merge-tree", "--write-tree", "--allow-unrelated-histories", "--name-only", "--no-messages", "-z"];
    const { status, out, errors } = await this.git.attempt([...settings, ...args, ours, theirs]);
    if (status === UNKNOWN_OPTION) return mergeInScratch(this.git, ours, theirs, settings);
    const [tree, ...conflicts] = lines(out, "\0");
    if (status > 1 || !tree) throw new CommandError(`Git could not merge: ${errors}`);
    // Git can report a conflict that belongs to no one file, such as a folder that was renamed two ways.
    return { tree, conflicts: status === 1 && conflicts.length === 0 ? ["(a renamed folder)"] : conflicts };
  }
}
