/** What makes computers. All else is the same on every provider, and runs over the channel. */
import type { Duplex } from "node:stream";
import type { AgentSettings } from "../../schemas/agent.js";
import type { Failure } from "../../schemas/errors.js";
import { sha256 } from "../base/hash.js";

/** Whose computers a provider makes. */
export interface Owner {
  readonly namespace: string;
  readonly deployment_id: string;
  readonly worker_id: string;
}

export interface ComputerSpec {
  readonly session_id: string;
  readonly generation: number;
  readonly agent: AgentSettings;
}

export interface ProvidedComputer {
  /** One ordered byte channel to the runtime. When it closes, the computer is lost. */
  readonly channel: Duplex;
  /** When the provider will end the computer by itself, on this machine's clock. Asked again after each turn. */
  expiresAt?(): number;
  /** Called when a turn takes the computer, and when it has given it back. */
  setBusy?(isBusy: boolean): void;
  pause?(): Promise<void>;
  resume?(): Promise<void>;
  /** Gives a spare the name of a session's computer. Throws if it is no longer what `create` would make. */
  assign?(spec: ComputerSpec): Promise<void>;
  /** Why the channel closed, where the provider can tell. */
  explainLoss?(): Promise<Failure | undefined>;
  /** Resolves once no process of it is left. It may be repeated. */
  destroy(): Promise<void>;
}

/** A computer of this deployment, as the provider finds it. */
export interface FoundComputer {
  readonly name: string;
  readonly worker_id: string;
  destroy(): Promise<void>;
}

export interface Provider {
  /** Set if a computer may be made before its session is known, and an idle one costs only memory. */
  readonly keepsSpares?: boolean;
  /**
   * Makes the computer called `computerName(owner, spec)`. If this throws, nothing is left running. `makeRoom` gives up
   * the worker's oldest warm computer, if it has one.
   */
  create(spec: ComputerSpec, signal: AbortSignal, makeRoom?: () => Promise<void>): Promise<ProvidedComputer>;
  /** This deployment's computers, whoever made them, and no others. */
  list(): Promise<FoundComputer[]>;
  close?(): Promise<void>;
}

/** The same for every try at making one generation, and for nothing else. */
export function computerName(owner: Owner, { session_id, generation }: Omit<ComputerSpec, "agent">): string {
  return `turnkeep-${owner.namespace}-${sha256(`${owner.deployment_id}:${session_id}`).slice(0, 32)}-${generation}`;
}
