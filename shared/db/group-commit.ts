/**
 * Decisions about different sessions that come while a transaction is under way share the next one. So an idle service
 * adds no wait, and a busy one spends its round trips and its sync on many turns at once.
 *
 * A transaction costs far more processor time than one more member does. So if others are waiting when a group ends,
 * they wait for as long again as it took. That is little on a quiet machine, and gathers more the busier it is.
 */
const MAX_GROUP = 32;
/** A group that takes longer than this no longer holds up the next. */
const PATIENCE_MS = 20;

export interface Member {
  readonly key: string;
  readonly isAlone: boolean;
}

export class Groups<Item extends Member> {
  /** Both are bounded by the messages that a service handles at once. */
  private waiting: Item[] = [];
  private readonly loners: Item[] = [];
  private readonly running = { groups: 0, loners: 0 };
  private leading: object | undefined;
  private isStartDue = false;

  /** `run` must not fail. No two members of a group have one key. */
  constructor(
    private readonly maxAtOnce: number,
    private readonly run: (group: readonly Item[]) => Promise<void>,
  ) {}

  add(item: Item): void {
    (item.isAlone ? this.loners : this.waiting).push(item);
    this.startSoon();
  }

  private get hasRoom(): boolean {
    return this.running.groups + this.running.loners < this.maxAtOnce;
  }

  private startSoon(): void {
    if (this.isStartDue) return;
    this.isStartDue = true;
    process.nextTick(() => {
      this.isStartDue = false;
      // Where there are several places, loners leave one free, or a few slow ones would stop all others.
      while (this.loners.length > 0 && this.hasRoom && this.running.loners < Math.max(1, this.maxAtOnce - 1))
        void this.count("loners", this.run(this.loners.splice(0, 1)));
      if (this.waiting.length > 0 && this.hasRoom && !this.leading) this.startGroup();
    });
  }

  private startGroup(): void {
    const group = new Map<string, Item>();
    this.waiting = this.waiting.filter((item) => {
      const joins = group.size < MAX_GROUP && !group.has(item.key);
      if (joins) group.set(item.key, item);
      return !joins;
    });
    this.leading = group;
    const makeWay = (): void => {
      clearTimeout(patience);
      if (this.leading === group) this.leading = undefined;
      this.startSoon();
    };
    const patience = setTimeout(makeWay, PATIENCE_MS);
    const startedAt = performance.now();
    void this.count("groups", this.run([...group.values()])).then(() => {
      const hasCompany = this.waiting.some(({ key }) => !group.has(key));
      if (!hasCompany || this.leading !== group || this.waiting.length >= MAX_GROUP) return makeWay();
      clearTimeout(patience);
      setTimeout(makeWay, Math.min(performance.now() - startedAt, PATIENCE_MS));
    });
  }

  private async count(kind: "groups" | "loners", transaction: Promise<void>): Promise<void> {
    this.running[kind]++;
    await transaction;
    this.running[kind]--;
    this.startSoon();
  }
}
