/** Where bytes are kept. Keys are made by Turnkeep alone, of `[A-Za-z0-9_~.-]` parts with `/` between them. */
export interface Store {
  /** For messages. It holds no secret. */
  readonly description: string;
  /** Resolves once the object is whole and durable. A reader never sees part of one. */
  put(key: string, bytes: Uint8Array): Promise<void>;
  /** As `put`, but an object that exists is left alone. Of any number of racers, one gets true. */
  putIfAbsent(key: string, bytes: Uint8Array): Promise<boolean>;
  /** Throws `MissingObjectError`. A range that passes the end is cut there. */
  get(key: string, range?: Range): Promise<Buffer>;
  /** Succeeds where the object is gone already. */
  delete(key: string): Promise<void>;
  /** The objects below a prefix that ends in `/`, in no order. */
  list(prefix: string): AsyncIterable<StoredObject>;
  close(): void;
}

export interface Range {
  readonly offset: number;
  readonly length: number;
}

export interface StoredObject {
  readonly key: string;
  readonly size: number;
  readonly modifiedAt: number;
}

export class MissingObjectError extends Error {
  constructor(readonly key: string) {
    super(`The store has no object ${key}.`);
  }
}
