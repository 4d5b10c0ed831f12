/**
 * How services talk. Any message may be lost, repeated or late, and every handler must be safe under that.
 * NATS implements this; a simulation can do the same.
 */
import type { z } from "zod";
import type { Encoding } from "../../schemas/ids.js";
import type { Call, Kept, Subject } from "../../schemas/subjects.js";
import type { Loop } from "../base/async.js";
import { token } from "../base/hash.js";

/** The ids in a subject's pattern. One that is left out matches any. */
export type Ids = Readonly<Partial<Record<"session" | "run" | "provider" | "worker" | "link", string>>>;

export type MessageOf<S extends Subject> = z.output<S["message"]>;
export type InputOf<S extends Subject> = z.input<S["message"]>;
export type ReplyOf<S extends Call> = z.output<S["reply"]>;

export function subjectName(namespace: string, subject: Subject, ids: Ids): string {
  const rest = subject.pattern.replace(/<(\w+)>/g, (_, name: keyof Ids) => {
    const id = ids[name];
    return id === undefined ? "*" : token(id);
  });
  return `turnkeep.${namespace}.${rest}`;
}

/** Nobody answered, or the one who did could not finish. The request may still have taken effect. */
export class UnansweredError extends Error {
  constructor(
    message: string,
    /** True where nobody was listening, so that it surely had no effect. */
    readonly nobodyListens: boolean,
  ) {
    super(message);
  }
}

/** A request as its stream holds it, not yet read. */
export interface StoredRequest {
  readonly subject: string;
  readonly seq: number;
  readonly data: Uint8Array;
}

export interface RequestQueue {
  /** Calls `wake` for each new request, and again later where it throws. */
  watch(concurrency: number, wake: (request: StoredRequest) => Promise<void>): Loop;
  /** The oldest request that is still on a subject. */
  first(subject: string): Promise<StoredRequest | undefined>;
  remove(request: StoredRequest): Promise<void>;
}

export interface Delivery<Message> {
  readonly message: Message;
  done(): void;
  /** Gives the message back, for this or another consumer. */
  later(delayMs?: number): void;
}

export interface Bus {
  readonly namespace: string;
  readonly requests: RequestQueue;
  /** Sends without waiting, to whoever listens now. */
  publish<S extends Subject>(subject: S, ids: Ids, message: InputOf<S>, encoding?: Encoding): void;
  /**
   * Resolves once the subject's stream has the message, and throws `DiskFullError` if it has no room. Messages with one
   * `id` are stored once.
   */
  store<S extends Kept>(subject: S, ids: Ids, message: InputOf<S>, options?: { id?: string }): Promise<void>;
  call<S extends Call>(subject: S, ids: Ids, message: InputOf<S>, timeoutMs?: number): Promise<ReplyOf<S>>;
  /** Answers calls. Each goes to one of those who serve the subject. */
  serve<S extends Call>(subject: S, ids: Ids, answer: (message: MessageOf<S>) => Promise<ReplyOf<S>>): Loop;
  subscribe<S extends Subject>(subject: S, ids: Ids, hear: (message: MessageOf<S>, bytes: number) => void): () => void;
  /** Works through a stream's messages. One whose handler throws comes again. */
  consume<S extends Kept>(subject: S, concurrency: number, handle: (message: MessageOf<S>) => Promise<void>): Loop;
  /** Takes one message, or returns undefined after a few seconds without one. */
  pull<S extends Kept>(subject: S, ids: Ids, signal: AbortSignal): Promise<Delivery<MessageOf<S>> | undefined>;
  /** Removes all that the streams hold of a session. */
  purge(sessionId: string): Promise<void>;
  /** Resolves once the server has seen all that was sent. */
  flush(): Promise<void>;
  /** Throws unless the streams answer. */
  checkStreams(): Promise<void>;
  /** Makes a queue that has lost its files deliver again. Clients and the sweep repeat what it held. */
  mendStreams(): Promise<void>;
  close(): Promise<void>;
}
