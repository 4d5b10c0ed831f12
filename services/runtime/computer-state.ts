/** The state of this computer across turns: its trees, and the harness that is kept alive between them. */

import { statfsSync } from "node:fs";
import { relative } from "node:path";
import type { Duplex } from "node:stream";
import {
  type CaptureMessage,
  type CaptureSummary,
  computerPaths,
  type Prepare,
  type StartHarness,
  type TakeCapture,
  type TakeTurn,
} from "../../schemas/frames.js";
import type { TerminalOrder } from "../../schemas/interactive.js";
import { describeError, TurnFailure } from "../../shared/base/errors.js";
import { fingerprint } from "../../shared/base/hash.js";
import { head } from "../../shared/base/text.js";
import type { EncodedBlock } from "../../shared/checkpoint/pack.js";
import type { ReadPack } from "../../shared/checkpoint/pack-source.js";
import { displayPath } from "../../shared/checkpoint/tree.js";
import { AgentServices, problemsNotice } from "./agent-services.js";
import { freezeAtCut, letWrite } from "./cut.js";
import { noteEndOf } from "./files/appended.js";
import { boundSavedOutputs, dropConversations } from "./files/conversation-room.js";
import { type CapturedTrees, conversationFolder, Trees } from "./files/trees.js";
import { doGitWork } from "./forge/index.js";
import { type Environment, toolEnvironment } from "./harness/environment.js";
import { withHandedOffConversation } from "./harness/handoff.js";
import type { Harness, TurnIo, TurnOutcome, TurnPrompt } from "./harness/harness.js";
import { mayStartAhead, openHarness, preloadHarness } from "./harness/open.js";
import { runScript } from "./harness/shell.js";
import { describeShellFiles, emptyScratchFolders, holdsOnlyItsOwn, Leftovers } from "./leftovers.js";
import { loopbackTargets, setUpNetwork } from "./network.js";
import { freeze, outOfMemoryKills, quiesce, thaw } from "./processes.js";
import { Terminal } from "./terminal.js";
import type { Tunnel } from "./tunnel.js";

interface Taken {
  readonly request: TakeTurn;
  readonly harness: Harness;
  readonly io: TurnIo;
  spoke?: TurnOutcome["spoke"];
}

type Emit = (block: EncodedBlock) => Promise<void>;

export class ComputerState {
  private readonly trees = new Trees();
  private leftovers: Leftovers | undefined;
  /** With all that shaped it. A turn that differs in any of that gets a new process. */
  private live: { harness: Harness; name: string; shape: string; nativeId: string | undefined } | undefined;
  /** The latest turn, if a harness took it. `spoke` is set once it has ended well. */
  private taken: Taken | undefined;
  /** What the latest turn has running beside its harness, until its capture. */
  private beside: { services: AgentServices; environment: Environment; terminal?: Terminal } | undefined;

  constructor(
    private readonly tunnel: Tunnel,
    private readonly readPack: ReadPack,
  ) {}

  async prepare({ restore, agent_id, harness, conversation }: Prepare): Promise<void> {
    if (this.leftovers) await this.makeAsNew(this.leftovers);
    else this.leftovers = new Leftovers();
    // While the restore waits for its packs.
    if (harness && !this.live) preloadHarness(harness);
    if (restore) await this.trees.restore(restore, this.readPack);
    const isUntouched = await this.trees.isConversationUntouched(agent_id);
    const found = conversation && this.trees.transcript(agent_id, conversation.path);
    if (isUntouched && found?.bytes === conversation?.bytes && found?.digest === conversation?.digest) return;
    throw new TurnFailure(
      "native_state_missing",
      `The conversation of agent ${agent_id} is missing or altered, so the model was not called. ` +
        "Rewind to an earlier run, or send new_conversation to start afresh on the same files.",
    );
  }

  /** It then waits, stopped, as one does between turns. */
  async startHarness(order: StartHarness): Promise<void> {
    if (this.live || !mayStartAhead(order.agent)) return;
    const request: TakeTurn = {
      ...order,
      op: "turn",
      run_id: "ahead",
      message: "",
      as_script: false,
      stdin_bytes: 0,
      attachments: [],
      output_schema: order.agent.output_schema ?? null,
    };
    const undoNotes = noteEndOf(`${conversationFolder(order.agent_id)}/${order.conversation.path}`);
    this.trees.noteThaw();
    try {
      const harness = await this.harnessFor(request, toolEnvironment(setUpNetwork(request)));
      await harness.started?.();
    } catch {
      this.live = undefined;
    }
    await quiesce((all) => this.live?.harness.ownProcesses(all) ?? new Set());
    // As Claude Code resumes, it touches the transcript and may add notes. The next turn must find the checkpoint's.
    await undoNotes();
  }

  async turn(request: TakeTurn, prompt: TurnPrompt, io: TurnIo): Promise<TurnOutcome> {
    const killsBefore = outOfMemoryKills();
    this.taken = undefined;
    try {
      await this.tunnel.mirror(loopbackTargets(request));
      const environment = toolEnvironment(setUpNetwork(request));
      if (request.git) return await doGitWork(request.git, request.agent.exclude, prompt, io, environment);
      const isScript = request.as_script || request.agent.harness === "shell";
      if (!isScript && !request.conversation) dropConversations(request.agent_id);
      const resolved = isScript ? request : withHandedOffConversation(request);
      if (!isScript) await this.endUnfitHarness(resolved);
      const services = new AgentServices(io.reportService);
      this.beside = { services, environment };
      const problems = await services.start(request.agent.services ?? {}, environment);
      if (isScript) return await runScript(prompt, io, environment);
      const harness = await this.harnessFor(resolved, environment);
      const message = problems.length > 0 ? `${prompt.message}\n\n${problemsNotice(problems)}` : prompt.message;
      const taken: Taken = { request, io, harness };
      this.taken = taken;
      const emit: TurnIo["emit"] = (output) => {
        if (output.event === "ToolCallCompleted") boundSavedOutputs(request.agent_id, "in a turn");
        return io.emit(output);
      };
      const outcome = await taken.harness.turn({ ...prompt, message }, { ...io, emit });
      taken.spoke = outcome.spoke;
      if (this.live) this.live.nativeId = outcome.spoke?.nativeId;
      return outcome;
    } catch (error) {
      throw explain(error, outOfMemoryKills() > killsBefore);
    }
  }

  /** In the latest turn's surroundings. Resolves once the shell has ended. */
  openTerminal(order: TerminalOrder, stream: Duplex): Promise<void> {
    if (!this.beside || this.beside.terminal) throw new Error("No run is waiting for a terminal.");
    this.beside.terminal = new Terminal();
    return this.beside.terminal.run(order, this.beside.environment, stream);
  }

  /** Call this before the turn writes anything. */
  beginTurn(): void {
    this.trees.noteThaw();
  }

  capture(request: TakeCapture, emit: Emit): Promise<CaptureMessage> {
    if (!request.mid_turn) return this.captureEnd(request, emit);
    return this.beside?.terminal ? this.saveTerminal(request, this.beside.services, emit) : this.save(request, emit);
  }

  /** Only the services are frozen. A shell would take its stopped child for a Ctrl-Z, and an editor would flicker. */
  private async saveTerminal(request: TakeCapture, services: AgentServices, emit: Emit): Promise<CaptureMessage> {
    const order = { ...request, agentId: undefined, mapped: new Set<string>() };
    const frozen = !this.trees.isStillTooLarge(order) && (await freeze(services.pids));
    if (!frozen) return { kind: "passed" };
    const releaseLogs = services.holdLogs();
    try {
      const trees = await this.trees.captureInUse({ ...order, mapped: frozen.mapped }, emit);
      return trees ? this.summary(trees, undefined, []) : { kind: "passed" };
    } finally {
      releaseLogs();
      frozen.thaw();
    }
  }

  private async save(request: TakeCapture, emit: Emit): Promise<CaptureMessage> {
    const { taken } = this;
    const { watch, hidesCall } = taken?.harness.conversation() ?? {};
    const order = { ...request, agentId: taken?.request.agent_id, mapped: new Set<string>() };
    const frozen = watch && !this.trees.isStillTooLarge(order) && (await freezeAtCut(watch));
    if (!taken || !frozen) return { kind: "passed" };
    const releaseLogs = this.beside?.services.holdLogs();
    try {
      if (hidesCall?.()) return { kind: "passed" };
      const trees = await this.trees.capture({ ...order, mapped: frozen.mapped }, emit);
      taken.io.markCut(watch?.steered ?? 0).catch(() => {});
      return this.summary(trees, unfinished(taken), []);
    } finally {
      this.trees.noteThaw();
      releaseLogs?.();
      frozen.thaw();
    }
  }

  private async captureEnd(request: TakeCapture, emit: Emit): Promise<CaptureSummary> {
    const { taken, beside } = this;
    this.beside = undefined;
    const toSalvage = request.stopped && !request.files_only ? taken?.harness.conversation()?.watch : undefined;
    // A folder may go away under its search, which is no reason to give up the work.
    if (toSalvage) await letWrite(toSalvage).catch(() => {});
    await beside?.terminal?.hangUp();
    await beside?.services.stop(request.stopped);
    const { killed, mapped } = await quiesce(
      (all) => (!request.stopped && this.live?.harness.ownProcesses(all)) || new Set(),
    );
    this.tunnel.closeConnections();
    emptyScratchFolders();
    if (taken) boundSavedOutputs(taken.request.agent_id, "between turns");
    const isSalvaged = toSalvage?.salvage();
    const spoke = request.stopped ? (isSalvaged && taken ? unfinished(taken) : undefined) : taken?.spoke;
    const trees = await this.trees.capture({ ...request, mapped, agentId: spoke && taken?.request.agent_id }, emit);
    return this.summary(trees, spoke, killed);
  }

  private summary(trees: CapturedTrees, spoke: TurnOutcome["spoke"], killed: readonly string[]): CaptureSummary {
    let conversation: CaptureSummary["conversation"] = null;
    if (spoke && this.taken) {
      const { agent_id, agent } = this.taken.request;
      const { version, nativeId, path, marks } = spoke;
      const transcript = this.trees.transcript(agent_id, path);
      if (!transcript)
        throw new TurnFailure("native_state_missing", "The harness left no transcript, so the turn was not kept.");
      conversation = { record: { harness: agent.harness, version, native_id: nativeId, path, ...transcript }, marks };
    }
    return {
      kind: "summary",
      ...trees,
      conversation,
      killed: killed.slice(0, 32).map((command) => head(displayPath(command), 256)),
    };
  }

  /** Throws if a warm computer cannot be made as a new one would be. */
  private async makeAsNew(leftovers: Leftovers): Promise<void> {
    if (this.live && !holdsOnlyItsOwn(this.live.name)) {
      this.live = undefined;
      await quiesce(() => new Set());
    }
    leftovers.remove(this.live?.name);
    await this.trees.checkConversations();
  }

  /** It ends every process, so it comes before the services start. */
  private async endUnfitHarness(request: TakeTurn): Promise<void> {
    const { live } = this;
    if (!live) return;
    const isSame = live.shape === shapeOf(request) && live.nativeId === request.conversation?.native_id;
    if (isSame && live.harness.canContinue()) return;
    this.live = undefined;
    await quiesce(() => new Set());
  }

  private async harnessFor(request: TakeTurn, environment: Environment): Promise<Harness> {
    if (this.live) thaw();
    this.live ??= {
      harness: await openHarness(request, environment),
      name: request.agent.harness,
      shape: shapeOf(request),
      nativeId: request.conversation?.native_id,
    };
    return this.live.harness;
  }
}

function shapeOf(request: TakeTurn): string {
  return fingerprint([
    request.agent_id,
    request.agent,
    request.output_schema,
    request.network,
    request.questions ?? false,
    request.plan ?? false,
    describeShellFiles(),
  ]);
}

/** Where a turn that has not ended is written down. It has no last words to be found. */
function unfinished({ harness, request }: Taken): TurnOutcome["spoke"] {
  const open = harness.conversation();
  const main = open?.watch.findMain();
  if (!open || !main) return undefined;
  const path = relative(conversationFolder(request.agent_id), main);
  return { version: open.version, nativeId: open.nativeId, path, marks: [] };
}

/** A turn that fails in a computer with no memory or no room left has, most likely, failed of that. */
function explain(error: unknown, ranOutOfMemory: boolean): unknown {
  if (ranOutOfMemory) {
    return new TurnFailure(
      "out_of_memory",
      `The computer ran out of memory. Raise the agent's limits.memory_mb. ${describeError(error)}`,
    );
  }
  const { bavail, ffree, files } = statfsSync(computerPaths.workspace);
  if (bavail > 0 && (ffree > 0 || files === 0)) return error;
  return new TurnFailure(
    "workspace_full",
    `The workspace is full. Raise the agent's limits.workspace_mb. ${describeError(error)}`,
  );
}
