import { text } from "node:stream/consumers";
import type { Command } from "commander";
import type { Turnkeep } from "../../shared/client/index.js";
import { exitCodes } from "../exit.js";
import { readAttachment } from "../user/attachments.js";
import {
  findRun,
  openClient,
  openSession,
  parseCount,
  refOf,
  sessionCommand,
  type UserFlags,
  userCommand,
} from "../user/connection.js";
import { AT_A_TURN, existingFolder, writeFolderState } from "../user/folder-state.js";
import { DEFAULT_DEPTH } from "../user/git/repository-copy.js";
import { note, printJson } from "../user/terminal.js";
import { agentOfFork, chooseSession, putSource, readSessionRow, type SourceFlags } from "../user/turn-setup.js";
import { onInterrupt, sumUp, watch } from "../user/watch.js";
import { agentsOfAttempts, runAttempts } from "./attempts.js";

interface RunFlags extends SourceFlags {
  readonly agent?: string;
  readonly attempts?: number;
  readonly attach?: string[];
  readonly newConversation?: boolean;
  readonly plan?: boolean;
  readonly questions?: boolean;
  readonly yes?: boolean;
}

export function addRunCommands(program: Command): void {
  userCommand(program, "run <message...>", 'have an agent take a turn; "-" reads the message from standard input')
    .option("--dir <dir>", "first send this folder and its history; to a session that has it, what changed since")
    .option("--no-history", "send the folder's files without its repository")
    .option("--depth <commits>", `how much history to send (default: ${DEFAULT_DEPTH})`, parseCount)
    .option("--repo <url>", "first clone this repository in the session's computer")
    .option("--ref <ref>", "the branch, tag, commit or full ref to check out")
    .option("--attempts <count>", "run the message in so many forks at once; --agent may then list several", parseCount)
    .option("-a, --agent <id>", "the agent, team or workflow (default: the one used last here, then claude)")
    .option("-c, --continue", "go on in this folder's last session")
    .option("-s, --session <id>", "go on in this session, or start it")
    .option("--attach <file>", "attach a file; may be repeated", (file: string, files: string[] = []) => [
      ...files,
      file,
    ])
    .option("--new-conversation", "start a new conversation on the same files")
    .option("--plan", "have the agent propose a plan, and act once that is approved")
    .option("--questions", "let the agent ask questions (default: in a terminal, unless --yes is given)")
    .option("--no-questions", "do not let it")
    .option("-y, --yes", "approve all that the agent asks")
    .action(run);

  sessionCommand(program, "tail [run]", "show a run from its start and follow it (default: the newest)")
    .option("-y, --yes", "approve all that the agent asks")
    .action(async (name: string | undefined, flags: UserFlags & { yes?: boolean }) => {
      const open = await openSession(flags);
      const found = await findRun(open, name);
      const isPaused = async (): Promise<boolean> => (await findRun(open, found.run_id)).status === "PAUSED";
      sumUp(await watch(open.client.attach(refOf(found)), { ...flags, isPaused }), flags.json);
    });

  sessionCommand(program, "cancel [run]", "cancel a run (default: the newest that has not ended)").action(
    async (name: string | undefined, flags: UserFlags) => {
      const open = await openSession(flags);
      const handle = open.client.attach(refOf(await findRun(open, name, ["PENDING", "RUNNING", "PAUSED"])));
      await handle.cancel();
      const { run_id, status } = await handle;
      if (flags.json) printJson({ run_id, status });
      else note(status === "CANCELLED" ? `Cancelled run ${run_id}.` : `Run ${run_id} had already ended as ${status}.`);
      if (status !== "CANCELLED") process.exitCode = exitCodes.badNews;
    },
  );
}

async function run(words: string[], flags: RunFlags): Promise<void> {
  const message = words.join(" ") === "-" ? await text(process.stdin) : words.join(" ");
  const attachments = flags.attach?.map(readAttachment);
  const here = existingFolder(flags.dir ?? ".");
  const { session_id, known } = chooseSession(here, flags);

  const client = await openClient(flags);
  const row = flags.session || flags.continue ? await readSessionRow(client, session_id) : undefined;
  const user_id = row?.user_id;
  const named = flags.agent ?? known?.agent_id ?? (await agentOfFork(client, row)) ?? "claude";
  const agents = await agentsOfAttempts(client, named, flags.attempts);
  const agent_id = agents[0] as string;
  const component_type = await typeOf(client, agent_id);
  if (!flags.json) note(`Session ${session_id}`, "dim");
  const to = { client, session_id, user_id, agent_id: component_type === "agent" ? agent_id : undefined };
  const sent = await putSource(to, here, flags);
  const state = { folder: here, ...known, ...sent, session_id, agent_id, ...AT_A_TURN };
  writeFolderState(state);

  const isAttended = process.stdin.isTTY && !flags.yes && !flags.json && agents.length === 1;
  const questions = flags.questions ?? (isAttended || undefined);
  const turn = {
    agent_id,
    component_type,
    user_id,
    message,
    attachments,
    new_conversation: flags.newConversation,
    plan: flags.plan,
    questions,
  };
  if (agents.length > 1) {
    const turns = agents.map(async (id) => ({ ...turn, agent_id: id, component_type: await typeOf(client, id) }));
    return runAttempts(client, state, await Promise.all(turns), flags);
  }
  const handle = client.run({ ...turn, session_id });
  onInterrupt(() => handle.cancel());
  const { waiting_on, warning } = (await handle.accepted) ?? {};
  if (warning || waiting_on) note(warning ?? `Waiting for run ${waiting_on}…`, "yellow");
  const result = await watch(handle, flags);
  sumUp(result, flags.json);
  const canApply = result.status === "COMPLETED" && result.metadata.sandbox?.changes?.total && state.synced_run_id;
  if (canApply && !flags.json)
    note('See the change with "turnkeep diff", and bring it here with "turnkeep apply".', "dim");
}

/** A caller may be allowed to run what it may not list, so the gateway has the last word. */
async function typeOf(client: Turnkeep, id: string): Promise<"agent" | "team" | "workflow"> {
  for (const type of ["agent", "team", "workflow"] as const) {
    const listed = await client.http.json<Array<{ id: string }>>(`/${type}s`).catch(() => []);
    if (listed.some((component) => component.id === id)) return type;
  }
  return "agent";
}
