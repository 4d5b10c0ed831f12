/** The one interface behind which Claude Code and Codex sit. */

import type { z } from "zod";
import type { ServiceProblem } from "../../../schemas/agent-services.js";
import type { TakeTurn } from "../../../schemas/frames.js";
import type { HarnessOutput, ToolCall } from "../../../schemas/output.js";
import type { Answer } from "../../../schemas/requests.js";
import type { AttachedFile } from "../attachments.js";
import type { Process } from "../processes.js";
import type { Environment } from "./environment.js";
import type { Inbox } from "./inbox.js";
import type { TranscriptWatch } from "./transcript-watch.js";

export interface TurnPrompt {
  readonly message: string;
  readonly attachments: readonly AttachedFile[];
  /** A script's standard input, unless that is empty. */
  readonly stdin?: AsyncIterable<Uint8Array>;
  /** The model has been called in this turn before, in another computer. */
  readonly goesOn?: boolean;
}

export interface TurnIo {
  /** Resolves once the worker can take more. */
  emit(output: HarnessOutput): Promise<void>;
  /** Pauses the run until a person has answered. */
  approve(tool: ToolCall): Promise<Answer>;
  /** Says that the save point which is being taken holds all output up to here, and so many steering messages. */
  markCut(steered: number): Promise<void>;
  readonly inbox: Inbox;
  reportService(problem: ServiceProblem): Promise<void>;
}

export interface TurnOutcome {
  readonly structuredOutput?: z.core.util.JSONType;
  /** Where the turn was written down. */
  readonly spoke?: {
    readonly version: string;
    readonly nativeId: string;
    /** The transcript, relative to the agent's conversation folder. */
    readonly path: string;
    /** Text that this turn has added to it, at its start and at its end. */
    readonly marks: string[];
  };
}

/** A turn's conversation while it is being written. */
export interface OpenConversation {
  readonly version: string;
  readonly nativeId: string;
  readonly watch: TranscriptWatch;
  /** Whether a call is neither reported as open nor has its result in the transcript. A save point would hide it. */
  hidesCall?(): boolean;
}

export interface Harness {
  /** Resolves once the process waits for its first prompt. */
  started?(): Promise<unknown>;
  /** That of the latest turn, from its start on. */
  conversation(): OpenConversation | undefined;
  /** Resolves once the harness is idle and its transcript holds the whole turn. Throws where the turn failed. */
  turn(prompt: TurnPrompt, io: TurnIo): Promise<TurnOutcome>;
  /** False where the process has ended, or would not act as a new one would. */
  canContinue(): boolean;
  /** The harness and its helpers, which are stopped between turns. Every other process is killed. */
  ownProcesses(all: readonly Process[]): ReadonlySet<number>;
}

/** What a harness's folder exports. */
export interface HarnessDriver {
  /** Loads what `open` will need, and runs nothing. */
  preload?(): Promise<unknown>;
  /** Whether `open` would run nothing of the workspace's or the agent's, and so may come before a turn. */
  startsQuietly?(agent: TakeTurn["agent"]): boolean;
  open(request: TakeTurn, environment: Environment): Promise<Harness>;
}
