import type { Command } from "commander";
import type { LineageRun } from "../../schemas/http/workspace.js";
import { displayPath } from "../../shared/checkpoint/tree.js";
import { CommandError, exitCodes } from "../exit.js";
import { type OpenSession, openSession, sessionCommand, type UserFlags } from "../user/connection.js";
import { existingFolder, type FolderState, readFolderState, writeFolderState } from "../user/folder-state.js";
import { bringBranch } from "../user/git/branch.js";
import { type BringOptions, bringRun, summarise } from "../user/git/bring.js";
import { listPaths } from "../user/git/conflicts.js";
import { readLineage } from "../user/git/downloads.js";
import { importedRoot, rootFor } from "../user/git/kinship.js";
import { SyncRepository } from "../user/git/sync-repository.js";
import { findAnywhere, lastAgentOf, mustHaveChosen } from "../user/naming.js";
import { note, oneLine, print, printJson } from "../user/terminal.js";

const HARNESS_SETTINGS = /(^|\/)(\.mcp\.json|\.claude\/settings[^/]*\.json|\.codex\/[^/]*\.(toml|json))$/i;

export interface ApplyFlags extends UserFlags, BringOptions {
  readonly dir?: string;
  readonly branch?: string;
}

export function addApplyCommand(program: Command): void {
  sessionCommand(program, "apply [run]", "merge the work of a run, or of the session that is named, into its folder")
    .option("--dir <dir>", "the folder (default: the one that was imported)")
    .option("--check", "only say whether it would apply")
    .option("--merge", "on a conflict, leave conflict markers in place of changing nothing")
    .option("--branch <name>", "bring the agent's commits to a new branch, and leave the working tree alone")
    .action(async (given: string | undefined, flags: ApplyFlags) => {
      if (flags.branch !== undefined && (flags.merge || flags.check))
        throw new CommandError("--branch merges nothing. Leave out --merge and --check.", exitCodes.usage);
      const state = readFolderState(existingFolder(flags.dir ?? "."));
      const name = (flags.session === undefined && attemptNumbered(state, given)) || given;
      if (name === undefined && flags.session === undefined) mustHaveChosen(state, "apply");
      const { open, run_id } = await findAnywhere(
        await openSession({ ...flags, session: flags.session ?? state?.session_id ?? name }),
        name,
      );
      const lineage = await readLineage(open.client, open.session.id, run_id);
      if (lineage.length === 0)
        throw new CommandError(`Session ${open.session.id} has no files yet. See: turnkeep log`);
      const here = existingFolder(flags.dir ?? ".");
      const isKnown = state?.synced_run_id !== undefined || importedRoot(here, lineage) !== undefined;
      if (flags.dir === undefined && !isKnown)
        throw new CommandError(
          "This folder was not imported. Say where the change should go: --dir .",
          exitCodes.usage,
        );
      const folder = flags.dir === undefined ? (state?.folder ?? here) : here;
      if (flags.branch === undefined) await applyTo(folder, open, lineage, flags);
      else await makeBranch(folder, open, lineage, { ...flags, branch: flags.branch });
    });
}

function attemptNumbered(state: FolderState | undefined, given = ""): string | undefined {
  if (!(state?.is_choosing || state?.applied_attempt) || !/^\d{1,6}$/.test(given)) return undefined;
  const { attempts = [] } = state;
  const attempt = attempts[Number(given) - 1];
  if (attempt) return attempt;
  const remedy = `For a run, name its session too: turnkeep apply ${state.session_id}:${given}`;
  throw new CommandError(`The attempts here are 1 to ${attempts.length}. ${remedy}`, exitCodes.usage);
}

/** Also sets the exit code, if conflict markers were left. */
export async function applyTo(
  folder: string,
  open: OpenSession,
  lineage: LineageRun[],
  flags: ApplyFlags & { quiet?: boolean },
): Promise<void> {
  const { client, session } = open;
  const found = readFolderState(folder);
  const state = found?.folder === folder ? found : undefined;
  const root = await rootFor(client, folder, lineage);
  const sync = await SyncRepository.open(root);
  const { changes, conflicts } = await bringRun(sync, client, lineage, flags);
  const { run_id } = lineage.at(-1) as LineageRun;
  if (!flags.check) {
    const isSame = state?.session_id === session.id;
    const agent_id = isSame ? state.agent_id : ((await lastAgentOf(open)) ?? state?.agent_id ?? "claude");
    const next: FolderState = { ...state, folder, root, session_id: session.id, agent_id, synced_run_id: run_id };
    const isAttempt = (state?.is_choosing || state?.applied_attempt) && state.attempts?.includes(session.id);
    const applied_attempt = isAttempt ? session.id : undefined;
    writeFolderState({ ...next, is_choosing: undefined, applied_attempt, fork: undefined });
  }
  if (conflicts.length > 0) process.exitCode = exitCodes.badNews;

  const steering = changes.filter(({ path, after }) => after && HARNESS_SETTINGS.test(path)).map(({ path }) => path);
  if (steering.length > 0)
    note(
      `Read these before you start Claude Code or Codex here. They can name commands to run:\n${listPaths(steering)}`,
      "yellow",
    );

  const summary = await summarise(sync.git, changes);
  if (flags.json) {
    const range = { from: state?.synced_run_id ?? null, to: run_id };
    const outcome = {
      ...range,
      ...summary,
      folder: root,
      applied: !flags.check,
      conflicts: conflicts.map(displayPath),
    };
    return flags.quiet ? undefined : printJson(outcome);
  }
  for (const { change, path } of flags.quiet ? [] : summary.files)
    print(`${change[0]?.toUpperCase()} ${oneLine(path, 300)}`);
  if (changes.length === 0 && conflicts.length === 0) note("There is nothing new to apply.");
  else note(`${flags.check ? "This would apply" : "Applied"} to ${root}.`);
  if (conflicts.length > 0) note(`These have conflicts to settle:\n${listPaths(conflicts)}`, "yellow");
}

async function makeBranch(
  folder: string,
  { client }: OpenSession,
  lineage: LineageRun[],
  { branch, json }: ApplyFlags & { branch: string },
): Promise<void> {
  const sync = await SyncRepository.open(await rootFor(client, folder, lineage));
  const { commit, leftOut } = await bringBranch(sync, client, lineage, branch);
  if (json) return printJson({ branch, commit, folder: sync.root, left_out: leftOut.map(displayPath) });
  note(`The branch ${branch} is at ${commit.slice(0, 12)}. See it: git log HEAD..${branch}`);
  if (leftOut.length > 0)
    note(`It lacks these changes inside submodules, which "turnkeep apply" brings:\n${listPaths(leftOut)}`, "yellow");
}
