/**
 * A conversation in the terminal. It keeps nothing of its own: all that it shows is read from the session, so leaving
 * loses nothing. What the person asks for is carried out in the order in which it was typed.
 */

import { hasEnded, isContinuation } from "../../schemas/run-events.js";
import { deferred, within } from "../../shared/base/async.js";
import { describeError } from "../../shared/base/errors.js";
import {
  finalStatus,
  type GivenAnswer,
  isPause,
  PLAN_TOOL,
  RefusedError,
  type RunEvent,
  type SessionHandle,
  type Turnkeep,
} from "../../shared/client/index.js";
import { answerOf } from "../user/answering.js";
import type { Attached } from "../user/attachments.js";
import { gatewayUrl, openClient } from "../user/connection.js";
import { steerIfListening } from "../user/steering.js";
import { note, redirectNotes } from "../user/terminal.js";
import { type Followed, Follower } from "./follower.js";
import { type ChatFlags, Place } from "./place.js";
import { spoken } from "./run-view.js";
import { type Controls, Screen } from "./screen.js";
import { slashCommands } from "./slash.js";
import { dollars, statusLines } from "./status.js";
import { wrapped } from "./style.js";
import type { Surroundings } from "./subcommand.js";
import type { Transcript } from "./transcript.js";

/** How long leaving waits for what was typed to be accepted. */
const LEAVING_MS = 5000;

export async function converse(flags: ChatFlags): Promise<void> {
  const client = await openClient(flags);
  const conversation = new Conversation(client, flags, await Place.find(client, flags));
  await conversation.hold();
}

export class Conversation implements Controls {
  readonly screen = new Screen(this);
  readonly transcript: Transcript = this.screen.transcript;
  readonly attachments: Attached[] = [];
  follower: Follower;
  isPlanning: boolean;
  private readonly leaving = deferred();
  private work = Promise.resolve();
  private readonly unsent = new Set<{ readonly text: string }>();
  private hasAskedForComputer = false;
  private activity: string | undefined;
  private stopping = new AbortController();
  /** The pause that the person is being asked about. */
  private pause: RunEvent | undefined;
  /** The steering messages that were typed here, which go back into the editor if the agent never reads them. */
  private readonly steered = new Set<string>();
  /** By session. One that is come back to is sent its folder again, though it is no longer the folder's last. */
  private readonly foldersLeft = new Map<string, string>();

  constructor(
    readonly client: Turnkeep,
    private readonly flags: ChatFlags,
    public place: Place,
  ) {
    this.isPlanning = flags.plan ?? false;
    this.follower = this.follow();
  }

  get surroundings(): Surroundings {
    const { sessionId, folder } = this.place;
    return { url: gatewayUrl(this.flags), sessionId, folder, signal: this.stopping.signal };
  }

  private get session(): SessionHandle {
    const { agent_id, component_type, user_id } = this.place.address;
    const options = { user_id, agent_id: component_type === "agent" ? agent_id : undefined };
    return this.client.session(this.place.sessionId, options);
  }

  async hold(): Promise<void> {
    const commands = Object.entries(slashCommands).map(([name, command]) => ({ name, ...command }));
    this.screen.complete(commands, this.place.folder);
    redirectNotes((line, style) => {
      // Dim notes tell of progress, which would come before every turn and is of no use afterwards.
      if (style !== "dim") this.transcript.say(line, style);
      else if (this.activity) this.activity = line.trim();
    });
    for (const signal of ["SIGTERM", "SIGHUP"]) process.once(signal, () => this.onLeave());
    this.enqueue(() => this.follower.refresh());
    this.screen.open();
    await this.leaving.promise;
    await within(LEAVING_MS, this.work, () => new Error()).catch(() => this.stopWork());
    await this.screen.close();
    redirectNotes(undefined);
    for (const { text } of this.unsent) note(`This may not have been sent: ${text}`, "yellow");
    if (this.follower.turn) note(`The turn goes on. To come back to it: turnkeep -s ${this.place.sessionId}`);
  }

  async moveTo(wanted: Pick<ChatFlags, "session" | "new" | "agent">): Promise<void> {
    const { agent, sendsFolder, folder } = this.place;
    const dir = wanted.new ? (sendsFolder ? folder : undefined) : this.foldersLeft.get(wanted.session ?? "");
    const place = await Place.find(this.client, { ...wanted, dir, ...(wanted.new && { agent: agent.id }) });
    if (place.isNew && !wanted.new)
      throw new Error(`There is no session ${wanted.session}. "turnkeep sessions" lists them.`);
    if (this.follower.newest >= 0) this.transcript.say(`To come back: /session ${this.place.sessionId}`, "dim");
    this.follower.close();
    this.withdraw();
    if (sendsFolder) this.foldersLeft.set(this.place.sessionId, folder);
    this.place = place;
    if (!place.isNew) place.remember();
    this.follower = this.follow();
    await this.follower.refresh();
  }

  /** Before anything runs in the session's computer. */
  async sendFolder(): Promise<void> {
    const { place } = this;
    this.activity = "Sending";
    await place.sendFolder().catch((error: unknown) => {
      // With its files there, a session can go on without this folder's news.
      if (this.stopping.signal.aborted || !place.hasSentFolder) throw error;
      this.transcript.say(`${describeError(error)}\nIt goes on without this folder's changes.`, "yellow");
    });
    if (this.stopping.signal.aborted) throw new Error("Cancelled.");
  }

  async takeTurn(message: string): Promise<void> {
    const { place, follower } = this;
    await this.sendFolder();
    const plan = this.isPlanning || undefined;
    const request = { ...place.address, message, plan, questions: true, attachments: [...this.attachments] };
    await this.client.run(request).accepted;
    this.attachments.length = 0;
    place.remember();
    await follower.refresh();
  }

  status(width: number): string[] {
    const unsent = [...this.unsent].map(({ text }) => text);
    return statusLines(this.follower, { activity: this.activity, isAsking: this.pause !== undefined, unsent }, width);
  }

  footer(width: number): string[] {
    const { place, follower, attachments, isPlanning } = this;
    const attached = attachments.map(({ name }) => `+${name}`);
    const cost = dollars(follower.session?.metrics.cost);
    const facts = [place.agent.id, isPlanning && "plan mode", ...attached, place.sessionId, cost, "/help"];
    return wrapped(facts.filter(Boolean).join(" · "), width, { style: "dim" });
  }

  /** A cold computer starts while the person writes. The turn needs no such help, so a failure says nothing. */
  onEdit(draft: string): void {
    if (this.hasAskedForComputer || /^(\s*$|\/)/.test(draft) || this.follower.ahead.length > 0) return;
    this.hasAskedForComputer = true;
    this.session.readyComputer({ questions: true }).catch(() => {});
  }

  onSubmit(text: string): void {
    this.hasAskedForComputer = false;
    const [, name, rest = ""] = /^\/([a-z]+)(?:\s+([\s\S]*))?$/.exec(text.trim()) ?? [];
    if (name === "quit" || name === "exit") this.onLeave();
    else if (name !== undefined)
      this.enqueue(() => this.runSlash(name, rest), name === "plan" && rest ? text : undefined);
    else if (text.startsWith("!")) this.enqueue(() => this.runScript(text.slice(1)), text);
    else this.enqueue(() => this.send(text, false), text);
  }

  onEscape(draft: string): boolean {
    const isSteering = draft !== "" && this.follower.turn !== undefined && !/^[/!]/.test(draft);
    if (isSteering) this.enqueue(() => this.send(draft, true), draft);
    else if (this.activity) this.stopWork();
    else this.enqueue(() => this.interrupt());
    return isSteering;
  }

  onCtrlC(): void {
    if (this.activity || this.follower.ahead.length > 0) this.onEscape("");
    else this.onLeave();
  }

  onLeave(): void {
    this.leaving.resolve();
  }

  onTogglePlan(): void {
    this.isPlanning = !this.isPlanning;
  }

  /** If the work fails, `text` goes back into the editor. */
  private enqueue(work: () => Promise<void>, text?: string): void {
    const entry = text === undefined ? undefined : { text };
    if (entry) this.unsent.add(entry);
    this.work = this.work.then(async () => {
      this.stopping = new AbortController();
      await work().catch((error: unknown) => {
        this.transcript.say(describeError(error), "red");
        if (text) this.screen.giveBack(text);
      });
      this.activity = undefined;
      if (entry) this.unsent.delete(entry);
    });
  }

  /** The terminal is raw, so the key has sent no signal to the upload or the command that is under way. */
  private stopWork(): void {
    this.stopping.abort();
    process.emit("SIGINT");
  }

  private async send(message: string, interrupt: boolean): Promise<void> {
    const { turn } = this.follower;
    if (!turn) return this.takeTurn(message);
    this.activity = "Sending";
    const steered = await steerIfListening(this.follower.attach(turn), message, interrupt).catch((error: unknown) => {
      // A script or a workflow cannot be steered, and a turn takes only so much.
      if (error instanceof RefusedError && ["invalid_request", "request_too_large"].includes(error.code))
        return undefined;
      throw error;
    });
    if (!steered) return this.takeTurn(message);
    this.steered.add(`${turn.run_id} ${steered.number}`);
  }

  /** A cancelled turn's work is set aside. Keeping it gives what an interrupt gives on a laptop. */
  private async interrupt(): Promise<void> {
    const row = this.follower.ahead.find(({ status }) => !hasEnded(status));
    if (!row) return;
    this.activity = "Interrupting";
    const run = this.follower.attach(row);
    await run.cancel();
    const { status, metadata } = await run;
    await this.follower.refresh();
    if (status !== "CANCELLED" || !metadata.sandbox?.stopped_work) return;
    // A keep would wait behind the later run, and hold up all that is typed until that has ended.
    if (this.follower.newest > row.number) {
      const advice = `/fork ${row.number} goes on from it in a copy.`;
      return this.transcript.say(`Another run was waiting, so the stopped work is set aside. ${advice}`, "yellow");
    }
    await this.client.session(run.session_id).keep(run.run_id);
    await this.follower.refresh();
  }

  private async runScript(command: string): Promise<void> {
    await this.sendFolder();
    this.session.exec(command).catch((error: unknown) => this.transcript.say(describeError(error), "red"));
    this.place.remember();
  }

  private async runSlash(name: string, rest: string): Promise<void> {
    const command = Object.hasOwn(slashCommands, name) ? slashCommands[name] : undefined;
    if (!command) throw new Error(`There is no /${name}. /help lists the commands.`);
    if (name !== "plan") this.transcript.add(spoken(`/${name} ${rest}`));
    this.activity = `/${name}`;
    await command.run(this, rest);
  }

  private follow(): Follower {
    const { sessionId, isNew, sendsFolder, folder } = this.place;
    const withoutFolder = isNew
      ? "It starts with no files, since this is no git repository. To send this folder: turnkeep --new --dir ."
      : "This folder's changes are not sent to it.";
    const files = sendsFolder
      ? `Each turn first sends what has changed in ${folder}. /apply brings the agent's work back.`
      : withoutFolder;
    this.transcript.say(`${isNew ? "New session" : "Session"} ${sessionId}. ${files}`, "dim");
    return new Follower(this.client, sessionId, {
      transcript: this.transcript,
      onEvent: (...heard) => this.hear(...heard),
    });
  }

  private hear(followed: Followed, event: RunEvent): void {
    const { run, view } = followed;
    if (isPause(event)) void this.answer(followed, event);
    if (isContinuation(event) || finalStatus(event)) this.withdraw();
    const isApproval = event.tools?.some(({ tool_name, confirmed }) => tool_name === PLAN_TOOL && confirmed);
    if (isApproval && this.follower.turn?.run_id === run.run_id) this.isPlanning = false;
    if (!finalStatus(event)) return;
    for (const { number, message } of view.unread)
      if (this.steered.delete(`${run.run_id} ${number}`)) this.screen.giveBack(message);
    void this.follower.refresh();
  }

  private withdraw(): void {
    this.pause = undefined;
    this.screen.withdrawQuestion();
  }

  private async answer(followed: Followed, pause: RunEvent): Promise<void> {
    this.pause = pause;
    const answers: GivenAnswer[] = [];
    for (const tool of pause.tools ?? []) answers.push(await answerOf(tool, (prompt) => this.screen.ask(prompt)));
    try {
      await followed.run.continue(answers);
      if (this.pause === pause) this.pause = undefined;
    } catch (error) {
      this.transcript.say(describeError(error), "red");
      const isOver = error instanceof RefusedError && error.code === "not_paused";
      if (this.pause !== pause) return;
      if (isOver) this.withdraw();
      else await this.answer(followed, pause);
    }
  }
}
