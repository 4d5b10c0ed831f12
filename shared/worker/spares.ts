/**
 * Computers that are started before any session asks for one: one for each kind that turns have used lately. A spare
 * has run nothing, holds nothing but an agent's base, and goes to one session for good.
 */
import type { AgentSettings } from "../../schemas/agent.js";
import { ComputerSettings } from "../../schemas/agent-computer.js";
import type { CheckpointLocation } from "../../schemas/checkpoint.js";
import { READY_AHEAD_MS } from "../../schemas/ready-ahead.js";
import type { WorkerSettings } from "../../schemas/settings/queue.js";
import { within } from "../base/async.js";
import { describeError } from "../base/errors.js";
import { fingerprint } from "../base/hash.js";
import { readFromStore } from "../checkpoint/pack-source.js";
import type { Log } from "../service/service.js";
import type { Store } from "../store/store.js";
import type { Computer } from "./computer.js";

/** By then the turn that took the last spare has started its harness, and waits for the model. */
const REFILL_AFTER_MS = 1000;
/** A spare must outlive the warm computers, since it is for the sessions that have lost theirs. */
const WARM_LIVES = 12;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface Demand {
  readonly agent: AgentSettings;
  /** The agent's `setup` base, if the turn began on it. */
  readonly base: CheckpointLocation | null;
  readonly store: Pick<Store, "get">;
}

export interface SpareMaker {
  make(agent: AgentSettings, signal: AbortSignal): Promise<Computer>;
  destroy(computer: Computer): Promise<void>;
}

export class Spare {
  /** The id of the base that it restores. */
  readonly holds: string | null;
  /** It may still be starting, which is further along than a new computer would be. */
  readonly ready: Promise<Computer>;
  private readonly discarded = new AbortController();
  private computer: Computer | undefined;

  constructor(
    private readonly maker: SpareMaker,
    demand: Demand,
  ) {
    this.holds = demand.base?.id ?? null;
    this.ready = within(READY_AHEAD_MS, this.start(demand), () => new Error("It took too long."));
    this.ready.catch(() => this.discard());
  }

  get isLost(): boolean {
    return this.discarded.signal.aborted || this.computer?.closed.aborted === true;
  }

  async discard(): Promise<void> {
    this.discarded.abort(new Error("The spare was discarded."));
    if (this.computer) await this.maker.destroy(this.computer);
  }

  private async start({ agent, base, store }: Demand): Promise<Computer> {
    const computer = await this.maker.make(agent, this.discarded.signal);
    this.computer = computer;
    await computer.checkProtocol();
    const request = { restore: base, agent_id: "spare", harness: agent.harness, conversation: null };
    await computer.prepare(request, readFromStore(store));
    return computer;
  }
}

interface Kind {
  demand: Demand;
  spare?: Spare;
  refill?: NodeJS.Timeout;
  readonly expiry: NodeJS.Timeout;
}

/** A newer base of the same `setup` takes the older one's place. */
function kindOf(agent: AgentSettings, isOnBase: boolean): string {
  return fingerprint([ComputerSettings.parse(agent), isOnBase ? (agent.setup ?? null) : null]);
}

export class Spares {
  /** The kind that was used longest ago comes first. */
  private readonly kinds = new Map<string, Kind>();
  private readonly keepMs: number;
  private limit: number;

  constructor(
    private readonly maker: SpareMaker,
    { max_spare_computers, max_warm_computers, warm_computer_seconds }: WorkerSettings,
    private readonly log: Log,
  ) {
    const keepsIdleComputers = max_warm_computers > 0 && warm_computer_seconds > 0;
    this.limit = keepsIdleComputers ? max_spare_computers : 0;
    this.keepMs = Math.min(WARM_LIVES * warm_computer_seconds * 1000, LONGEST_TIMER_MS);
  }

  /** A spare that holds this checkpoint already, or else an empty one. */
  take(agent: AgentSettings, checkpoint: string | null): Spare | undefined {
    for (const holds of new Set([checkpoint, null])) {
      const kind = this.kinds.get(kindOf(agent, holds !== null));
      const spare = kind?.spare;
      if (!kind || spare?.holds !== holds || spare.isLost) continue;
      kind.spare = undefined;
      return spare;
    }
    return undefined;
  }

  /** Notes that a turn has used such a computer, so that the next one finds a spare. */
  expect(demand: Demand): void {
    if (this.limit === 0) return;
    // A turn on a base takes the empty spare if none holds that base.
    const empty = this.kinds.get(kindOf(demand.agent, false));
    if (demand.base && empty && !empty.spare) this.replace(empty);
    const key = kindOf(demand.agent, demand.base !== null);
    const kind = this.kinds.get(key) ?? { demand, expiry: setTimeout(() => this.drop(key), this.keepMs) };
    // A script has no harness to load, and is as well served by a spare that has loaded one.
    kind.demand = demand.agent.harness === "shell" ? { ...demand, agent: kind.demand.agent } : demand;
    kind.expiry.refresh();
    this.kinds.delete(key);
    this.kinds.set(key, kind);
    const [oldest] = this.kinds.keys();
    if (oldest !== undefined && this.kinds.size > this.limit) this.drop(oldest);
    if (kind.spare?.holds === (demand.base?.id ?? null) && !kind.spare.isLost) return;
    this.replace(kind);
  }

  close(): void {
    this.limit = 0;
    for (const key of this.kinds.keys()) this.drop(key);
  }

  /** Nothing depends on a spare, so one that fails is tried again only after the next turn. */
  private replace(kind: Kind): void {
    void kind.spare?.discard();
    kind.spare = undefined;
    kind.refill ??= setTimeout(() => {
      kind.refill = undefined;
      kind.spare = new Spare(this.maker, kind.demand);
      kind.spare.ready.catch((error: unknown) =>
        this.log.debug({ reason: describeError(error) }, "could not start a spare computer"),
      );
    }, REFILL_AFTER_MS);
  }

  private drop(key: string): void {
    const kind = this.kinds.get(key);
    if (!kind) return;
    this.kinds.delete(key);
    clearTimeout(kind.expiry);
    clearTimeout(kind.refill);
    void kind.spare?.discard();
  }
}
