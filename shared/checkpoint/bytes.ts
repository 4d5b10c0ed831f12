import { MessageChannel, type MessagePort } from "node:worker_threads";
import { TurnFailure } from "../base/errors.js";

/** Stored or uploaded bytes are not what the format, or their hash, says that they must be. */
export class DamagedError extends TurnFailure {
  constructor(message: string) {
    super("checkpoint_damaged", message);
  }
}

/** A copy to keep for long. `Buffer.from` would place a small one in a shared slab, and keep all of that alive. */
export function ownCopy(bytes: Buffer): Buffer {
  const copy = Buffer.allocUnsafeSlow(bytes.length);
  bytes.copy(copy);
  return copy;
}

let nowhere: MessagePort | undefined;

/**
 * Frees a large buffer that shares its memory with nothing, by sending it to a closed port. Left to the collector, each
 * next one would be fresh pages, whose faults are a fifth of a large restore.
 */
export function release({ buffer, length }: Buffer): void {
  if (length < Buffer.poolSize) return;
  if (!nowhere) {
    nowhere = new MessageChannel().port1;
    nowhere.close();
  }
  nowhere.postMessage(null, [buffer as ArrayBuffer]);
}

/** Reads big-endian fields, and throws where the bytes run out. */
export class ByteReader {
  offset = 0;

  constructor(
    private readonly buffer: Buffer,
    private readonly what: string,
  ) {}

  get remaining(): number {
    return this.buffer.length - this.offset;
  }

  uint(bytes: 1 | 2 | 4 | 6): number {
    return this.buffer.readUIntBE(this.take(bytes), bytes);
  }

  int64(): bigint {
    return this.buffer.readBigInt64BE(this.take(8));
  }

  text(bytes: number, encoding: "latin1" | "hex"): string {
    const start = this.take(bytes);
    return this.buffer.toString(encoding, start, start + bytes);
  }

  skip(bytes: number): void {
    this.take(bytes);
  }

  expect(condition: boolean, problem: string): void {
    if (!condition) throw new DamagedError(`${this.what} ${problem}.`);
  }

  private take(bytes: number): number {
    this.expect(bytes <= this.remaining, "is cut short");
    this.offset += bytes;
    return this.offset - bytes;
  }
}

/** Writes the same fields into a buffer that grows. */
export class ByteWriter {
  private buffer = Buffer.allocUnsafe(256);
  length = 0;

  uint(value: number, bytes: 1 | 2 | 4 | 6): this {
    const at = this.reserve(bytes);
    this.buffer.writeUIntBE(value, at, bytes);
    return this;
  }

  int64(value: bigint): this {
    const at = this.reserve(8);
    this.buffer.writeBigInt64BE(value, at);
    return this;
  }

  text(value: string, encoding: "latin1" | "hex"): this {
    const at = this.reserve(encoding === "hex" ? value.length / 2 : value.length);
    this.buffer.write(value, at, encoding);
    return this;
  }

  bytes(value: Uint8Array): this {
    const at = this.reserve(value.length);
    this.buffer.set(value, at);
    return this;
  }

  finish(): Buffer {
    return this.buffer.subarray(0, this.length);
  }

  private reserve(bytes: number): number {
    if (this.length + bytes > this.buffer.length) {
      const larger = Buffer.allocUnsafe(Math.max(this.buffer.length * 2, this.length + bytes));
      this.buffer.copy(larger, 0, 0, this.length);
      this.buffer = larger;
    }
    this.length += bytes;
    return this.length - bytes;
  }
}
