/** Hash tables over typed arrays. A `Map` of hex strings takes three times the memory, and all of it on the heap. */
import { randomInt } from "node:crypto";

export const HASH_BYTES = 32;
/** Chosen for each process, so that nobody can prepare hashes that share a slot. */
const MULTIPLIER = randomInt(2 ** 31) * 2 + 1;
const wanted = Buffer.alloc(HASH_BYTES);

/** Finds hashes that lie in a buffer. It holds their numbers only. */
export class HashSlots {
  private readonly slots: Uint32Array;
  private readonly shift: number;

  constructor(
    private readonly hashes: Buffer,
    private readonly positionOf: (ordinal: number) => number,
    capacity: number,
  ) {
    this.shift = Math.clz32(Math.max(capacity, 2) * 2 - 1);
    this.slots = new Uint32Array(2 ** (32 - this.shift));
  }

  /** Of equal hashes, the last one stays. */
  insert(ordinal: number): void {
    this.slots[this.slotOf(this.hashes, this.positionOf(ordinal))] = ordinal + 1;
  }

  /** The hash's number, or -1. */
  find(hash: string): number {
    if (wanted.write(hash, "hex") !== HASH_BYTES) return -1;
    return (this.slots[this.slotOf(wanted, 0)] as number) - 1;
  }

  private slotOf(source: Buffer, at: number): number {
    for (
      let slot = Math.imul(source.readInt32LE(at), MULTIPLIER) >>> this.shift;
      ;
      slot = (slot + 1) % this.slots.length
    ) {
      const held = this.slots[slot] as number;
      if (held === 0) return slot;
      const position = this.positionOf(held - 1);
      let same = 0;
      while (same < HASH_BYTES && source[at + same] === this.hashes[position + same]) same++;
      if (same === HASH_BYTES) return slot;
    }
  }
}

const sideBySide = (ordinal: number): number => ordinal * HASH_BYTES;

/** A count for each hash, which is zero until it is raised. */
export class ChunkCounts {
  private hashes: Buffer;
  private counts: Uint32Array;
  private slots: HashSlots;
  private used = 0;

  /** It grows past `expected` as it must. */
  constructor(expected = 0) {
    this.hashes = Buffer.alloc(expected * HASH_BYTES);
    this.counts = new Uint32Array(expected);
    this.slots = new HashSlots(this.hashes, sideBySide, expected);
  }

  get(hash: string): number {
    return this.counts[this.slots.find(hash)] ?? 0;
  }

  /** Returns the count as it was before. */
  add(hash: string, amount: number): number {
    let ordinal = this.slots.find(hash);
    if (ordinal < 0) {
      if (this.used === this.counts.length) this.rebuild();
      ordinal = this.used++;
      this.hashes.write(hash, sideBySide(ordinal), "hex");
      this.slots.insert(ordinal);
    }
    const before = this.counts[ordinal] as number;
    this.counts[ordinal] = Math.max(0, before + amount);
    return before;
  }

  /** Makes room, and forgets the hashes whose count has fallen to zero. */
  private rebuild(): void {
    const { hashes, counts } = this;
    const capacity = 64 + Math.ceil(1.5 * counts.reduce((alive, count) => alive + Math.sign(count), 0));
    this.hashes = Buffer.alloc(capacity * HASH_BYTES);
    this.counts = new Uint32Array(capacity);
    this.slots = new HashSlots(this.hashes, sideBySide, capacity);
    this.used = 0;
    counts.forEach((count, ordinal) => {
      if (count === 0) return;
      hashes.copy(this.hashes, sideBySide(this.used), sideBySide(ordinal), sideBySide(ordinal + 1));
      this.counts[this.used] = count;
      this.slots.insert(this.used++);
    });
  }
}
