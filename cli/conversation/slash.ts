/** The slash commands. */

import { homedir } from "node:os";
import { resolve } from "node:path";
import type { RunPreview } from "../../schemas/http/runs.js";
import type { SessionRow } from "../../schemas/http/sessions.js";
import { hasEnded } from "../../schemas/run-events.js";
import type { Turnkeep } from "../../shared/client/index.js";
import { type Attached, readAttachment } from "../user/attachments.js";
import { sessionPath } from "../user/connection.js";
import { oneLine, plain } from "../user/terminal.js";
import type { Follower } from "./follower.js";
import { type ChatFlags, findRunnable, listRunnable, type Place } from "./place.js";
import type { Screen } from "./screen.js";
import { diffLines, wrapped } from "./style.js";
import { type Outcome, runSubcommand, type Surroundings } from "./subcommand.js";
import type { Transcript } from "./transcript.js";

/** What a command may use of its conversation. */
interface Conversation {
  readonly client: Turnkeep;
  readonly place: Place;
  readonly follower: Follower;
  readonly screen: Screen;
  readonly transcript: Transcript;
  readonly surroundings: Surroundings;
  readonly attachments: Attached[];
  isPlanning: boolean;
  sendFolder(): Promise<void>;
  takeTurn(message: string): Promise<void>;
  moveTo(wanted: Pick<ChatFlags, "session" | "new" | "agent">): Promise<void>;
  onLeave(): void;
}

interface Slash {
  readonly argumentHint?: string;
  readonly description: string;
  run(conversation: Conversation, rest: string): Promise<void> | void;
}

const LISTED_RUNS = 100;
const LISTED_SESSIONS = 10;

const KEYS = `Enter sends. While the agent works, it steers the turn.
Escape interrupts, and keeps the work so far. With a message typed, it stops the present command and sends that.
For a new line: Shift-Enter, Alt-Enter, Ctrl-J, or \\ and Enter. ↑ and ↓ go through what you typed before.
Ctrl-O unfolds tool calls. Shift-Tab turns plan mode on and off. !COMMAND runs in the session's computer.
Ctrl-D leaves. A turn that is under way goes on without you.`;

function wordsOf(text: string): string[] {
  return [...text.matchAll(/"([^"]*)"|'([^']*)'|(\S+)/g)].map(
    ([, double, single, bare]) => double ?? single ?? bare ?? "",
  );
}

/** A new session exists only once something has been sent. */
async function mustHaveBegun({ follower }: Conversation): Promise<void> {
  if (!follower.session) await follower.refresh();
  if (!follower.session && !follower.problem) throw new Error("This session has no runs yet. Send a message first.");
}

/** Its advice names the commands as a shell has them. */
function reworded(advice: string): string {
  return advice.replace(/^turnkeep: /gm, "").replace(/turnkeep (?=(apply|diff|keep|log|rewind|fork)\b)/g, "/");
}

async function subcommand(conversation: Conversation, name: string, rest: string): Promise<Outcome> {
  await mustHaveBegun(conversation);
  const outcome = await runSubcommand([name, ...wordsOf(rest)], conversation.surroundings);
  await conversation.follower.refresh();
  return { ...outcome, stderr: reworded(outcome.stderr) };
}

async function openShell(conversation: Conversation, rest: string): Promise<void> {
  const { follower, screen, transcript } = conversation;
  // An import would wait behind the run, while the terminal offers a copy at once.
  if (follower.ahead.every(({ status }) => hasEnded(status))) await conversation.sendFolder();
  const agent = conversation.place.agent.type === "agent" ? ["--agent", conversation.place.agent.id] : [];
  const { stderr, hasFailed } = await screen.lend(() =>
    runSubcommand(["shell", ...agent, ...wordsOf(rest)], conversation.surroundings, { hasTerminal: true }),
  );
  await follower.refresh();
  // Its last line says how it ended, and the conversation has been drawn over that.
  const ending = stderr.split("\n").at(-1) ?? "";
  if (hasFailed || ending.startsWith("Committed")) transcript.say(reworded(ending), hasFailed ? "red" : "dim");
}

async function listSessions({ client, place, transcript }: Conversation): Promise<void> {
  const { data } = await client.http.json<{ data: SessionRow[] }>(
    `/sessions?sort_by=updated_at&limit=${LISTED_SESSIONS}`,
  );
  const rows = data.map(({ session_id, session_name }) => `${plain(session_id)}  ${oneLine(session_name, 200)}`);
  transcript.add(() => rows);
  transcript.say(`This is ${place.sessionId}. To go on in another: /session ID`, "dim");
}

function asInShell(name: string, description: string, argumentHint?: string): Slash {
  const run = async (conversation: Conversation, rest: string): Promise<void> => {
    const { transcript } = conversation;
    const { stdout, stderr, hasFailed } = await subcommand(conversation, name, rest);
    if (stdout) transcript.add((width) => (name === "diff" ? diffLines : wrapped)(stdout, width));
    if (stderr) transcript.say(stderr, hasFailed ? "red" : "dim");
    if (name === "diff" && !stdout && !hasFailed) transcript.say("Nothing has changed.", "dim");
  };
  return { description, argumentHint, run };
}

/** These would wait in the session's queue, and keep all that is typed after them from reaching the turn. */
function betweenTurns(command: Slash): Slash {
  return {
    ...command,
    run: (conversation, rest) => {
      if (conversation.follower.turn) throw new Error("A turn is under way. Wait for it, or interrupt it with Escape.");
      return command.run(conversation, rest);
    },
  };
}

export const slashCommands: Readonly<Record<string, Slash>> = {
  diff: asInShell("diff", "Show what the agent has changed", "[FROM] [TO]"),
  apply: asInShell("apply", "Bring the agent's work into this folder", "[--merge]"),
  log: {
    description: "List this session's runs",
    run: async (conversation) => {
      const { client, place, transcript } = conversation;
      await mustHaveBegun(conversation);
      const path = `${sessionPath(place.sessionId)}/run-previews?sort_order=desc&limit=${LISTED_RUNS}`;
      const { data } = await client.http.json<{ data: RunPreview[] }>(path);
      const rows = data.map(
        (run) => `${`#${run.run_index}`.padEnd(5)}${run.status.toLowerCase().padEnd(10)}${oneLine(run.run_input, 200)}`,
      );
      transcript.add(() => rows.toReversed());
    },
  },
  rewind: betweenTurns(asInShell("rewind", "Go back to a run's files and conversation", "RUN")),
  keep: betweenTurns(asInShell("keep", "Go on from the work of a run that failed", "[RUN]")),
  publish: betweenTurns(asInShell("publish", "Open or update a pull request")),
  fork: {
    argumentHint: "[RUN]",
    description: "Go on in a copy of this session",
    run: async (conversation, rest) => {
      const { stdout, stderr, hasFailed } = await subcommand(conversation, "fork", rest);
      if (hasFailed) return conversation.transcript.say(stderr, "red");
      await conversation.moveTo({ session: stdout, agent: conversation.place.agent.id });
    },
  },
  agent: {
    argumentHint: "[ID]",
    description: "List the agents, or choose one for the next turn",
    run: async ({ client, place, transcript }, id) => {
      if (id === "") return transcript.say(`Agents: ${(await listRunnable(client)).map((each) => each.id).join(", ")}`);
      place.agent = await findRunnable(client, id, true);
      transcript.say(`The next turn goes to ${id}. It has the same files, and a conversation of its own.`, "dim");
    },
  },
  plan: {
    argumentHint: "[MESSAGE]",
    description: "Have the agent propose a plan first",
    run: async (conversation, message) => {
      conversation.isPlanning = message !== "" || !conversation.isPlanning;
      if (message !== "") await conversation.takeTurn(message);
    },
  },
  attach: {
    argumentHint: "[FILE]",
    description: "Attach a file to the next turn; alone, take all back",
    run: ({ attachments, place, transcript }, rest) => {
      // As Tab completes them: from the conversation's folder, or from the home folder.
      const paths = wordsOf(rest).map((word) => resolve(place.folder, word.replace(/^~(?=\/)/, homedir)));
      attachments.push(...paths.map(readAttachment));
      if (paths.length > 0) return;
      attachments.length = 0;
      transcript.say("Nothing is attached. To attach a file: /attach FILE", "dim");
    },
  },
  shell: { description: "Open a terminal in the session's computer", run: openShell },
  new: { description: "Start a new session", run: (conversation) => conversation.moveTo({ new: true }) },
  session: {
    argumentHint: "[ID]",
    description: "List the latest sessions, or go on in another",
    run: (conversation, id) => (id ? conversation.moveTo({ session: id }) : listSessions(conversation)),
  },
  help: {
    description: "List the keys and commands",
    run: ({ transcript }) => {
      const rows = Object.entries(slashCommands).map(
        ([name, { argumentHint = "", description }]) => `/${name} ${argumentHint}`.padEnd(20) + description,
      );
      transcript.say(`${KEYS}\n\n${rows.join("\n")}`);
    },
  },
  quit: { description: "Leave", run: (conversation) => conversation.onLeave() },
};
