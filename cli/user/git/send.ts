/** `run --dir`: the first time the whole folder, and from then on what changed, merged with the session's own work. */
import { isDeepStrictEqual } from "node:util";
import type { LineageRun } from "../../../schemas/http/workspace.js";
import { fileMember } from "../../../services/gateway/archive/change-members.js";
import type { Member } from "../../../services/gateway/archive/tar-writer.js";
import { toByteString } from "../../../shared/checkpoint/tree.js";
import { CommandError, exitCodes } from "../../exit.js";
import { readFolderState } from "../folder-state.js";
import { note } from "../terminal.js";
import { mustComplete } from "../watch.js";
import { conflictError } from "./conflicts.js";
import { readLineage } from "./downloads.js";
import { changesBetween } from "./folder-update.js";
import { outerIgnoreRules } from "./ignore-rules.js";
import { type ImportOrder, importFolder } from "./import-folder.js";
import { adoptReleasedState, beganAsClone, importedRoot, lineageIfAny, rootFor } from "./kinship.js";
import { startAsCommitted } from "./other-sender.js";
import { type Destination, textMember, upload } from "./packing.js";
import { readHistory } from "./repository-copy.js";
import { commitRuns } from "./run-commits.js";
import { Git, joined } from "./run-git.js";
import { stagedObjects, stagedRecords } from "./staged.js";
import { type SentHistory, SyncRepository } from "./sync-repository.js";
import { absorbTakenBranches } from "./taken-branches.js";
import { correctFiles } from "./unseen-files.js";
import { listWorkingTree, repositoryTop } from "./working-tree.js";

/** A run that was ahead in the queue may have changed the files that the patch was made for, or one may have been unseen. */
const MAX_TRIES = 4;
const MAX_COMPARED_FILES = 10_000;
const REMEDY = 'Nothing was sent. Run "turnkeep apply --merge", settle the conflict here, and send again.';

export interface Sending {
  /** The folder that the workspace stands for. */
  readonly root: string;
  /** The run that holds what was sent. */
  readonly run_id: string;
}

export async function sendFolder(to: Destination, order: ImportOrder): Promise<Sending> {
  const { client, session_id } = to;
  const lineage = await lineageIfAny(client, session_id);
  const known = importedRoot(order.folder, lineage);
  if (known) return sendChanges(await SyncRepository.open(known), to, lineage);
  const joinedAt = lineage.length > 0 ? await joinIfRelated(to, order.folder, lineage) : undefined;
  if (joinedAt) return sendChanges(joinedAt, to, lineage);

  const top = order.withHistory ? await repositoryTop(order.folder) : undefined;
  const root = top ?? order.folder;
  if (root !== order.folder)
    note(`Sending the whole repository at ${root}. To send this folder alone, give --no-history.`, "dim");
  const [sync, listing] = await Promise.all([SyncRepository.open(root), listWorkingTree(root)]);
  if (lineage.length > 0) {
    const { files } = await client.session(session_id).changes({ limit: MAX_COMPARED_FILES });
    const lost = files.filter(({ change }) => change !== "deleted").map(({ path }) => toByteString(path));
    const overwritten = lost.filter((path) => listing.files.has(path));
    if (overwritten.length > 0) throw conflictError(root, overwritten, bringFirst(session_id));
  }
  const whole = { ...order, withHistory: top !== undefined, isFirst: lineage.length === 0 };
  return { root, run_id: await importFolder(sync, listing, to, whole) };
}

function bringFirst(sessionId: string): string {
  return `Nothing was sent. First bring the session's work here: turnkeep apply --merge --dir . -s ${sessionId}`;
}

/** For a session that this machine did not import into, but that holds the same work. */
async function joinIfRelated(
  { client, session_id }: Destination,
  folder: string,
  lineage: LineageRun[],
): Promise<SyncRepository | undefined> {
  const state = readFolderState(folder);
  const isClone = await beganAsClone(client, folder, lineage);
  if (!isClone && !state?.synced_run_id) return undefined;
  const root = isClone ? await repositoryTop(folder) : undefined;
  const sync = await SyncRepository.open(root ?? (await rootFor(client, folder, lineage)));
  const { commit } = await sync.snapshot(listWorkingTree(sync.root));
  const head = await adoptReleasedState(sync, client, commit);
  const runs = await commitRuns(sync, client, lineage);
  if (await sync.isRelated(head, runs.tip)) return sync;
  if (!isClone) return undefined;
  const start = await runs.start();
  if (await startAsCommitted(sync, client, lineage, start)) {
    const cause = "The session began with uncommitted work from another folder.";
    throw new CommandError(`${cause} ${bringFirst(session_id)}`, exitCodes.badNews);
  }
  await sync.absorb(head, start);
  return sync;
}

async function sendChanges(sync: SyncRepository, to: Destination, firstLineage: LineageRun[]): Promise<Sending> {
  const { root } = sync;
  const earlier = firstLineage.flatMap(({ run_id, cause }) => (cause === "import" && sync.sent(run_id)) || []);
  const told = earlier.findLast(({ history }) => history)?.history;
  const user = new Git(root);
  const [snapshot, history, rules, first] = await Promise.all([
    sync.snapshot(listWorkingTree(root)).then(({ commit }) => absorbTakenBranches(sync, commit)),
    told && readHistory(user).catch(() => undefined),
    outerIgnoreRules(user),
    commitRuns(sync, to.client, firstLineage),
  ]);
  const news = told && history ? await historyMembers(user, told, history) : [];
  if (rules !== earlier.at(-1)?.rules) news.push(textMember("exclude", rules));
  const hasCommits = history && (history.head !== told?.head || !isDeepStrictEqual(history.refs, told?.refs));

  let [last, { tip, ref }] = [firstLineage.at(-1) as LineageRun, first];
  let held = tip;
  for (let tries = 1; ; tries++) {
    const { tree, conflicts } = await sync.merge(tip, snapshot);
    if (conflicts.length > 0) throw conflictError(root, conflicts, REMEDY);
    const patch = await sync.git.bytes(["diff-tree", "-r", "--patch", "--binary", "--no-renames", held, tree]);
    // Even with nothing to patch, the session may not have heard that the folder has made the same change.
    const isKnown = patch.length === 0 && (await sync.git.ask(["merge-base", "--is-ancestor", snapshot, tip])) === "";
    if (isKnown && news.length === 0) {
      note("Nothing has changed here since it was last sent.", "dim");
      return { root, run_id: last.run_id };
    }
    const count = new Set(patch.toString("latin1").match(/^diff --git .*/gm)).size;
    note(`Sending ${count} changed ${count === 1 ? "file" : "files"}${hasCommits ? ", and new commits" : ""}…`, "dim");
    async function* members(): AsyncGenerator<Member> {
      yield* [fileMember("changes.patch", patch), ...news];
    }
    const result = await upload(to, "changes", members(), (runId) =>
      sync.noteSent(runId, { snapshot, kind: "changes", history, rules }),
    );
    if (result.status === "COMPLETED" && result.content) note(result.content.trim(), "yellow");
    if (result.error_type !== "command_failed" || tries === MAX_TRIES)
      return { root, run_id: mustComplete(result, "Sending the changes").run_id };

    const lineage = await readLineage(to.client, to.session_id);
    if (lineage.at(-1)?.run_id === last.run_id) {
      const changes = await changesBetween(sync.git, tip, tree);
      ({ commit: tip, tree: held } = await correctFiles(sync, to.client, { run: last, commit: tip, changes }));
      await sync.git.run(["update-ref", ref, tip]);
    } else {
      ({ tip, ref } = await commitRuns(sync, to.client, lineage));
      [last, held] = [lineage.at(-1) as LineageRun, tip];
    }
  }
}

/** The commits, the moves of branches and the staged files that the session has not been told of. */
async function historyMembers(user: Git, told: SentHistory, now: SentHistory): Promise<Member[]> {
  if (isDeepStrictEqual(told, JSON.parse(JSON.stringify(now)))) return [];
  const moved = Object.entries(now.refs).filter(([ref, id]) => told.refs[ref] !== id);
  const { staged = [] } = now;
  const tips = [...moved.map(([, id]) => id), ...(now.head ? [now.head] : []), ...stagedObjects(staged)];
  // A commit that was sent may have been pruned here since.
  const earlier = joined([...Object.values(told.refs), ...(told.head ? [told.head] : [])]);
  const present = await user.run(["cat-file", "--batch-check=^%(objectname)"], earlier);
  const revisions = [...tips, ...present.split("\n").filter((line) => line.startsWith("^"))];
  const args = ["pack-objects", "-q", "--revs", "--stdout", "--delta-base-offset", "--missing=allow-promisor"];
  // The session's own branches are the agent's. The user's appear beside them, as those of a remote.
  const refs = moved.map(([ref, id]) => `${id} ${ref.replace(/^refs\/heads\//, "refs/remotes/local/")}`);
  const hasMoved = now.head !== undefined && (now.head !== told.head || now.branch !== told.branch);
  return [
    fileMember("history.pack", await user.bytes(args, joined(revisions))),
    textMember("refs", joined(refs)),
    textMember("staged", stagedRecords(told.staged ?? [], staged)),
    ...(hasMoved ? [textMember("head", `${now.head} ${told.head ?? "-"} ${now.branch ?? ""}\n`)] : []),
  ];
}
