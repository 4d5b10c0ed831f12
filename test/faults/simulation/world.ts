// Virtual time, seeded chance, and processes that can die or freeze. One event runs at a time, with all the promise
// callbacks that it sets off, and whatever those schedule belongs to the same process.
import { createHash } from "node:crypto";

const EVENTS_PER_LOOP = 256;
const DATABASE_EPOCH = 1e9;

export class Process {
  isDead = false;
  frozenUntil = 0;
  constructor(readonly name: string) {}
}

interface Timer {
  at: number;
  owner: Process;
  run: (() => void) | undefined;
}

export class World {
  now = 0;
  /** How far the database's clock has stepped back. */
  stepped = 0;
  /** Clients, servers and the faults themselves. It never dies. */
  readonly outside = new Process("outside");
  current = this.outside;
  /** How often each fault has fired. */
  readonly fired: Record<string, number> = {};
  /** The chance of each fault, where it can happen. */
  readonly rates = new Map<string, number>();
  /** Called before each thing that a service does to the world. */
  onStep = () => {};
  /** Every note so far. */
  private readonly trace: Array<string | number> = [];
  /** Latest first. */
  private readonly timers: Timer[] = [];
  private state: number;

  constructor(
    seed: number,
    private readonly print?: (line: string) => void,
  ) {
    this.state = Math.imul(seed, 0x9e3779b1);
  }

  get databaseNow() {
    return DATABASE_EPOCH + this.now - this.stepped;
  }

  /** Mulberry32. */
  random() {
    this.state = (this.state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(this.state ^ (this.state >>> 15), 1 | this.state);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  }

  between(low: number, high: number) {
    return low + this.random() * (high - low);
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[Math.floor(this.random() * items.length)];
  }

  strikes(fault: string) {
    const rate = this.rates.get(fault);
    if (!rate || this.random() >= rate) return false;
    this.fire(fault);
    return true;
  }

  fire(fault: string) {
    this.fired[fault] = (this.fired[fault] ?? 0) + 1;
    this.note(`FAULT ${fault}`);
  }

  note(what: string) {
    this.trace.push(this.now, this.current.name, what);
    this.print?.(`${this.now.toFixed(1)} ${this.current.name} ${what}`);
  }

  digest() {
    return createHash("sha256").update(this.trace.join()).digest("hex");
  }

  /** False where the process is dead, perhaps since this very step. It then has no effect on anything. */
  step(what: string) {
    if (this.current.isDead) return false;
    this.note(what);
    if (this.current !== this.outside) this.onStep();
    return !this.current.isDead;
  }

  after(ms: number, run: () => void, owner = this.current): Timer {
    return this.insert({ at: this.now + Math.max(0, ms), owner, run });
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** Node empties its queues of callbacks between two immediates, which is what keeps events apart. */
  async runUntil(isOver: () => boolean) {
    let over = false;
    const next = () => {
      over ||= isOver() || !this.runNext();
    };
    while (!over) {
      for (let count = 0; count < EVENTS_PER_LOOP; count++) setImmediate(next);
      await new Promise(setImmediate);
    }
  }

  private runNext() {
    for (let timer = this.timers.pop(); timer; timer = this.timers.pop()) {
      if (!timer.run || timer.owner.isDead) continue;
      if (timer.owner.frozenUntil > timer.at) {
        this.insert(Object.assign(timer, { at: timer.owner.frozenUntil }));
        continue;
      }
      this.now = timer.at;
      this.current = timer.owner;
      timer.run();
      return true;
    }
    return false;
  }

  private insert(timer: Timer) {
    let at = this.timers.length;
    while (at > 0 && this.timers[at - 1].at <= timer.at) at--;
    this.timers.splice(at, 0, timer);
    return timer;
  }
}

/** What a dead process waits for. */
export const never = () => new Promise<never>(() => {});

export let world = new World(0);

/** What Node's `setTimeout` returns. */
class Timeout {
  private timer: Timer;

  constructor(
    private readonly run: () => void,
    private readonly ms: number,
  ) {
    this.timer = world.after(ms, run);
  }

  clear() {
    this.timer.run = undefined;
  }

  refresh() {
    this.clear();
    this.timer = world.after(this.ms, this.run);
    return this;
  }

  unref() {
    return this;
  }
}

/** From now on this process's timers and clocks are the new world's. */
export function enterWorld(seed: number, print?: (line: string) => void) {
  world = new World(seed, print);
  const clear = (timeout) => timeout?.clear();
  Object.assign(globalThis, {
    setTimeout: (run, ms = 0) => new Timeout(run, ms),
    setInterval: (run, ms) => {
      const interval = new Timeout(() => {
        interval.refresh();
        run();
      }, ms);
      return interval;
    },
    clearTimeout: clear,
    clearInterval: clear,
  });
  performance.now = () => world.now;
  Date.now = () => world.now;
  return world;
}
