/**
 * Every computer that this worker has. One is warm only while it carries a tag, which says what it holds: the tag is
 * taken off before anything touches the computer, and put on only after a capture, or a restore with no turn.
 */

import type { AgentSettings } from "../../schemas/agent.js";
import { ComputerSettings } from "../../schemas/agent-computer.js";
import type { RemovedReply } from "../../schemas/internal.js";
import type { WorkerSettings } from "../../schemas/settings/queue.js";
import { InFlight, KeyedQueue } from "../base/async.js";
import { describeError } from "../base/errors.js";
import { fingerprint } from "../base/hash.js";
import type { Log } from "../service/service.js";
import { Computer } from "./computer.js";
import { type ComputerSpec, computerName, type Owner, type Provider } from "./provider.js";
import { Spares } from "./spares.js";

/** A checkpoint's id is its capture's alone, so a recovery point with this id and run proves that this attempt committed. */
export function tagOf(
  { run, checkpoint }: { run: string | null; checkpoint: string | null },
  agent: AgentSettings,
): string {
  return fingerprint([run, checkpoint, ComputerSettings.parse(agent)]);
}

interface Warm {
  readonly computer: Computer;
  readonly tag: string;
  readonly timers: NodeJS.Timeout[];
  pausing?: Promise<void>;
}

interface Held {
  session_id: string;
  /** A spare gets a second, and a list that was made meanwhile may show either. */
  readonly names: string[];
  destroying?: Promise<void>;
}

export class ComputerPool {
  readonly spares: Spares;
  private readonly held = new Map<Computer, Held>();
  /** Their sessions, by their names. */
  private readonly beingMade = new Map<string, string>();
  private readonly sparesBeingMade = new InFlight();
  private readonly readying = new KeyedQueue();
  /** By session, oldest first. */
  private readonly warm = new Map<string, Warm>();
  private isClosed = false;

  constructor(
    private readonly provider: Provider,
    private readonly owner: Owner,
    private readonly settings: WorkerSettings,
    private readonly log: Log,
  ) {
    let generation = 0;
    const session_id = `spare of ${owner.worker_id}`;
    this.spares = new Spares(
      {
        make: (agent, signal) => {
          const making = this.create({ session_id, generation: ++generation, agent }, signal);
          this.sparesBeingMade.add(making.catch(() => {}));
          return making;
        },
        destroy: (computer) => this.destroy(computer),
      },
      provider.keepsSpares ? settings : { ...settings, max_spare_computers: 0 },
      log,
    );
  }

  get warmCount(): number {
    return this.warm.size;
  }

  /** A turn that arrives meanwhile waits for `work`, and so finds the computer that it makes. */
  aheadOfTurns<Result>(sessionId: string, work: () => Promise<Result>): Promise<Result> {
    return this.readying.run(sessionId, work);
  }

  untilReadied(sessionId: string): Promise<void> {
    return this.readying.run(sessionId, async () => {});
  }

  isInUse(sessionId: string): boolean {
    const warm = this.warm.get(sessionId)?.computer;
    const isTaken = ([computer, held]: [Computer, Held]): boolean =>
      held.session_id === sessionId && !held.destroying && computer !== warm;
    return [...this.beingMade.values()].includes(sessionId) || [...this.held].some(isTaken);
  }

  async create(spec: ComputerSpec, signal: AbortSignal): Promise<Computer> {
    const name = computerName(this.owner, spec);
    this.beingMade.set(name, spec.session_id);
    try {
      const computer = new Computer(
        await this.provider.create(spec, signal, () => this.destroyOldestWarm()),
        spec.generation,
      );
      const held = { session_id: spec.session_id, names: [name] };
      this.held.set(computer, held);
      computer.provided.setBusy?.(true);
      computer.closed.addEventListener("abort", () => {
        if (this.warm.get(held.session_id)?.computer === computer) void this.destroy(computer);
      });
      if (signal.aborted) await this.destroy(computer);
      signal.throwIfAborted();
      return computer;
    } finally {
      this.beingMade.delete(name);
    }
  }

  /** Makes a spare the session's computer. */
  async assign(computer: Computer, spec: ComputerSpec): Promise<void> {
    const held = this.held.get(computer);
    if (!held) throw new Error("It has been destroyed.");
    held.session_id = spec.session_id;
    held.names.push(computerName(this.owner, spec));
    computer.generation = spec.generation;
    await computer.provided.assign?.(spec);
  }

  /** The session's warm computer, if it holds what `tag` says and will last `neededMs`. Any other is retired. */
  takeWarm(
    sessionId: string,
    tag: string | null,
    neededMs: number,
  ): { computer: Computer; awake: Promise<void> } | undefined {
    const warm = this.untag(sessionId);
    if (!warm) return undefined;
    const { computer, pausing } = warm;
    computer.provided.setBusy?.(true);
    if (warm.tag !== tag || (computer.provided.expiresAt?.() ?? Number.POSITIVE_INFINITY) < Date.now() + neededMs) {
      void this.destroy(computer);
      return undefined;
    }
    return { computer, awake: Promise.resolve(pausing?.then(() => computer.provided.resume?.())) };
  }

  /** False where the computer is not kept. The caller then destroys it. */
  keepWarm(sessionId: string, computer: Computer, tag: string): boolean {
    const { warm_computer_seconds, max_warm_computers, pause_after_seconds } = this.settings;
    if (this.isClosed || warm_computer_seconds === 0 || max_warm_computers === 0 || computer.closed.aborted)
      return false;
    const other =
      this.warm.get(sessionId) ?? (this.warm.size >= max_warm_computers ? this.warm.values().next().value : undefined);
    if (other) void this.destroy(other.computer);

    const { provided } = computer;
    provided.setBusy?.(false);
    const keepMs = Math.min(
      warm_computer_seconds * 1000,
      (provided.expiresAt?.() ?? Number.POSITIVE_INFINITY) - Date.now(),
    );
    const warm: Warm = { computer, tag, timers: [setTimeout(() => this.destroy(computer), keepMs)] };
    const pause = (): void => {
      warm.pausing = provided.pause?.();
      warm.pausing?.catch(() => (this.warm.get(sessionId) === warm ? this.destroy(computer) : undefined));
    };
    warm.timers.push(setTimeout(pause, pause_after_seconds * 1000));
    this.warm.set(sessionId, warm);
    return true;
  }

  /** Never fails. What the provider could not remove is a stray from then on, and is tried again as one. */
  destroy(computer: Computer): Promise<void> {
    const held = this.held.get(computer);
    if (!held) return Promise.resolve();
    if (this.warm.get(held.session_id)?.computer === computer) this.untag(held.session_id);
    held.destroying ??= computer
      .destroy()
      .catch((error) =>
        this.log.warn({ computer: held.names.at(-1), reason: describeError(error) }, "could not destroy a computer"),
      )
      .finally(() => this.held.delete(computer));
    return held.destroying;
  }

  /** Destroys a session's computers, apart from one that a turn is using. */
  async retire(sessionId: string): Promise<RemovedReply> {
    const own = [...this.held].filter(([, held]) => held.session_id === sessionId);
    const idle = own.filter(([computer, held]) => held.destroying || this.warm.get(sessionId)?.computer === computer);
    await Promise.all(idle.map(([computer]) => this.destroy(computer)));
    return { removed: idle.length, busy: idle.length < own.length };
  }

  /** Removes this deployment's computers that no living worker has. */
  async removeStrays(liveWorkers: () => Promise<string[]>): Promise<number> {
    const found = await this.provider.list();
    // Asked after the list: a worker is known to be alive before it makes its first computer.
    const alive = new Set(found.some(({ worker_id }) => worker_id !== this.owner.worker_id) ? await liveWorkers() : []);
    const mine = new Set([...this.beingMade.keys(), ...[...this.held.values()].flatMap((held) => held.names)]);
    const strays = found.filter(({ name, worker_id }) =>
      worker_id === this.owner.worker_id ? !mine.has(name) : !alive.has(worker_id),
    );
    for (const stray of strays) await stray.destroy();
    return strays.length;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.spares.close();
    await this.sparesBeingMade.idle();
    await Promise.all([...this.held.keys()].map((computer) => this.destroy(computer)));
  }

  private async destroyOldestWarm(): Promise<void> {
    const [oldest] = this.warm.values();
    if (oldest) await this.destroy(oldest.computer);
  }

  private untag(sessionId: string): Warm | undefined {
    const warm = this.warm.get(sessionId);
    this.warm.delete(sessionId);
    for (const timer of warm?.timers ?? []) clearTimeout(timer);
    return warm;
  }
}
