/** `takeover` and `handoff`: a conversation and its files move between a session and this machine. */
import { mkdirSync, readdirSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import type { Command } from "commander";
import { Conversation } from "../../schemas/checkpoint.js";
import { harnesses } from "../../schemas/harnesses.js";
import type { LineageRun } from "../../schemas/http/workspace.js";
import { MiB } from "../../schemas/limits.js";
import { repositoryNotes } from "../../schemas/repository-notes.js";
import { fileMember } from "../../services/gateway/archive/change-members.js";
import { shellQuote } from "../../shared/base/text.js";
import type { Turnkeep } from "../../shared/client/index.js";
import { at } from "../../shared/client/requests.js";
import { CommandError, exitCodes } from "../exit.js";
import { openClient, openSession, runsOf, sessionCommand, type UserFlags, userCommand } from "../user/connection.js";
import { existingFolder, readFolderState, writeFolderState } from "../user/folder-state.js";
import { fetchCommits } from "../user/git/branch.js";
import { innerPath, readHead, readLineage, readMembers, routeOf } from "../user/git/downloads.js";
import { Git } from "../user/git/run-git.js";
import { sendFolder } from "../user/git/send.js";
import { SyncRepository } from "../user/git/sync-repository.js";
import {
  findConversation,
  type LocalHarness,
  type NativeConversation,
  readConversation,
  writeConversation,
} from "../user/local-conversations.js";
import { mustHaveChosen } from "../user/naming.js";
import { note, print, printJson } from "../user/terminal.js";
import { newSessionId } from "../user/turn-setup.js";
import { applyTo } from "./apply.js";

const MAX_CONVERSATION_BYTES = 256 * MiB;
const LOCAL_HARNESSES = ["claude", "codex"] as const;
const RESUME = { claude: "claude --resume", codex: "codex resume" } as const;

interface Flags extends UserFlags {
  readonly dir?: string;
  readonly agent?: string;
  readonly merge?: boolean;
  readonly conversation?: string;
  readonly history?: boolean;
}

export function addLaptopCommands(program: Command): void {
  sessionCommand(
    program,
    "takeover",
    "bring a session's files and conversation here, and print the command that resumes it",
  )
    .option("--dir <dir>", "the folder; a new or empty one gets all files (default: this one)")
    .option("-a, --agent <id>", "whose conversation (default: the agent that spoke last)")
    .option("--merge", "on a conflict, leave conflict markers in place of changing nothing")
    .action(takeOver);

  userCommand(
    program,
    "handoff [message...]",
    "send this folder and its newest Claude Code or Codex conversation to a new session",
  )
    .option("--dir <dir>", "the folder (default: this one)")
    .option("-a, --agent <id>", "the agent that carries on (default: claude or codex, as the conversation is)")
    .option("--conversation <id>", "which conversation (default: the newest in the folder)")
    .option("--no-history", "send the files without the repository")
    .action(handOff);
}

async function takeOver(flags: Flags): Promise<void> {
  if (flags.session === undefined) mustHaveChosen(readFolderState("."), "takeover");
  const open = await openSession(flags);
  const { client, session } = open;
  const lineage = await readLineage(client, session.id);
  const conversation = await downloadConversation(client, session.id, lineage.at(-1)?.run_id, flags.agent);
  if (flags.dir !== undefined) mkdirSync(flags.dir, { recursive: true });
  const here = existingFolder(flags.dir ?? ".");
  const isEmpty = readdirSync(here).length === 0;
  const state = flags.dir === undefined && !isEmpty ? readFolderState(here) : undefined;
  const folder = state?.synced_run_id ? state.folder : here;

  await applyTo(folder, open, lineage, { json: flags.json, merge: flags.merge, whole: isEmpty, quiet: true });
  if (isEmpty) await startRepository(client, folder, lineage);
  const id = writeConversation(conversation, folder);
  const command = `${folder === existingFolder(".") ? "" : `cd ${shellQuote(folder)} && `}${RESUME[conversation.harness]} ${id}`;
  for await (const { run_id } of runsOf(open, ["PENDING", "RUNNING", "PAUSED"]))
    note(`Run ${run_id} has not ended, so its work is not here. To stop it: turnkeep cancel ${run_id}`, "yellow");
  if (flags.json)
    return printJson({ session_id: session.id, folder, harness: conversation.harness, conversation_id: id, command });
  note("Carry on here with:");
  print(command);
}

async function downloadConversation(
  client: Turnkeep,
  sessionId: string,
  run_id: string | undefined,
  agent_id: string | undefined,
): Promise<NativeConversation> {
  const files = new Map<string, Buffer>();
  let [record, bytes]: [Conversation | undefined, number] = [undefined, 0];
  for await (const { path, size, content } of readMembers(
    client,
    routeOf(sessionId, "conversation", { run_id, agent_id }),
  )) {
    bytes += size;
    if (bytes > MAX_CONVERSATION_BYTES)
      throw new CommandError('The conversation has over 256 MiB. "turnkeep apply" brings the files.');
    const whole = await buffer(content as AsyncIterable<Buffer>);
    if (record) files.set(innerPath(path), whole);
    else record = Conversation.parse(JSON.parse(whole.toString()));
  }
  const harness = LOCAL_HARNESSES.find((name) => name === record?.harness);
  if (!record || !harness) throw new CommandError("Only a conversation of Claude Code or Codex can be taken over.");
  return { harness, native_id: record.native_id, path: record.path, files };
}

/** Gives a folder that was empty the session's commits, below the files that it now has. */
async function startRepository(client: Turnkeep, folder: string, lineage: LineageRun[]): Promise<void> {
  const { commit, branch } = await readHead(client, lineage.at(-1) as LineageRun);
  if (!commit) return;
  const git = new Git(folder);
  const isValid = (await git.ask(["check-ref-format", `refs/heads/${branch}`])) !== undefined;
  const format = `--object-format=${commit.length === 64 ? "sha256" : "sha1"}`;
  await git.run(["init", "-q", format, `--initial-branch=${branch && isValid ? branch : "main"}`]);
  await fetchCommits(await SyncRepository.open(folder), client, lineage);
  await git.run(["update-ref", "HEAD", commit]);
  await git.run(["read-tree", commit]);
}

async function handOff(words: string[], flags: Flags): Promise<void> {
  const folder = existingFolder(flags.dir ?? ".");
  const client = await openClient(flags);
  const wanted = flags.agent === undefined ? LOCAL_HARNESSES : [await harnessOf(client, flags.agent)];
  const candidates = await Promise.all(wanted.map((harness) => findConversation(harness, folder, flags.conversation)));
  const [found] = candidates.flatMap((each) => each ?? []).sort((a, b) => b.modifiedMs - a.modifiedMs);
  if (!found) {
    const what = `${wanted.join(" or ")} conversation ${flags.conversation ?? "yet"}`;
    throw new CommandError(`${folder} has no ${what}. To send the folder alone: turnkeep run --dir .`, exitCodes.usage);
  }
  const agent_id = flags.agent ?? found.harness;
  if (flags.agent === undefined && (await harnessOf(client, agent_id)) !== found.harness)
    throw new CommandError(
      `Agent ${agent_id} does not use ${found.harness}. Name one that does with --agent.`,
      exitCodes.usage,
    );
  const { conversation, hidden } = readConversation(found);
  if (hidden > 0) note(`The conversation holds keys. They are left out, in ${hidden} places.`, "yellow");

  const { harness, native_id, path, files } = conversation;
  const place = `${repositoryNotes.handoff}/${harness}`;
  const extra = [
    fileMember(`${place}/conversation.json`, Buffer.from(JSON.stringify({ native_id, path }))),
    ...[...files].map(([name, bytes]) => fileMember(`${place}/files/${name}`, bytes)),
  ];
  const session_id = newSessionId();
  if (!flags.json) note(`Session ${session_id}, from ${harness} conversation ${native_id}`, "dim");
  const order = { folder, withHistory: flags.history !== false, extra };
  const { root, run_id: synced_run_id } = await sendFolder({ client, session_id, agent_id }, order);
  writeFolderState({ folder, root, session_id, agent_id, synced_run_id });

  const run = words.length > 0 ? client.run({ agent_id, session_id, message: words.join(" ") }) : undefined;
  const { warning } = (await run?.accepted) ?? {};
  if (warning) note(warning, "yellow");
  if (flags.json) return printJson({ session_id, agent_id, conversation_id: native_id, run_id: run?.run_id });
  print(session_id);
  if (run) note('The turn is accepted, and needs this machine no more. Watch it with "turnkeep tail".');
  else note('Give it its next turn with "turnkeep run -c MESSAGE", or in the console.');
}

/** Another harness would pass the conversation by, and start with none. */
async function harnessOf(client: Turnkeep, agentId: string): Promise<LocalHarness> {
  const { metadata } = await client.http.json<{ metadata?: { framework?: string } }>(at`/agents/${agentId}`);
  const harness = LOCAL_HARNESSES.find((name) => harnesses[name].framework === metadata?.framework);
  if (harness) return harness;
  throw new CommandError(
    `Agent ${agentId} is neither Claude Code nor Codex. Name another with --agent.`,
    exitCodes.usage,
  );
}
