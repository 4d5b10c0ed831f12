import {
  type Consumer,
  type ConsumerMessages,
  ErrorCode,
  Events,
  type JetStreamClient,
  type JetStreamManager,
  type JsMsg,
  type Msg,
  type MsgRequest,
  type NatsConnection,
  type NatsError,
} from "nats";
import { z } from "zod";
import type { Encoding } from "../../schemas/ids.js";
import { type Call, type Kept, type Subject, subjects } from "../../schemas/subjects.js";
import { parseTolerantly } from "../../schemas/tolerance.js";
import { abortable, InFlight, type Loop, sleep, within } from "../base/async.js";
import { decode, encode, encodingOf } from "../base/codec.js";
import { DiskFullError, describeError, errorCode, RefusedError } from "../base/errors.js";
import type { Log } from "../service/service.js";
import {
  type Bus,
  type Delivery,
  type Ids,
  type InputOf,
  type MessageOf,
  type ReplyOf,
  type RequestQueue,
  type StoredRequest,
  subjectName,
  UnansweredError,
} from "./bus.js";
import { type BusSettings, connectNats, noJetStream } from "./connection.js";
import { ACK_WAIT_MS, apiErrorCode, NO_MESSAGE, QUEUES, type StreamKind, Streams } from "./streams.js";
import { readMessage } from "./versions.js";

const CALL_TIMEOUT_MS = 5000;
const PULL_MS = 3000;
const RETRY_MS = 500;
/** How long a message of an unknown version is left for a newer service before it is looked at again. */
const UNKNOWN_VERSION_WAIT_MS = 5000;
/** Calls that one service answers at once. More are told to try again. */
const MAX_CALLS = 2048;
/** How long the deletion of a session spends on overwriting its messages, oldest first. */
const ERASE_MS = 2000;
const ALREADY_REMOVED = new Set<number | undefined>([10043, 10057]);

const NO_ROOM = /insufficient resources|resource limits exceeded|maximum bytes exceeded|no space left/;
const FILE_GONE = /no such file or directory/;

const Fault = z.object({ fault: z.string() });

type BusLog = Pick<Log, "warn" | "debug">;

/** A service also makes the streams. */
export async function connectBus(
  settings: BusSettings,
  log: BusLog,
  as: "service" | "client" = "service",
): Promise<Bus> {
  const connection = await connectNats(settings, as);
  const manager = await connection.jetstreamManager({ checkAPI: false });
  const bus = new NatsBus(connection, manager, settings, log, as === "service");
  if (as === "service") {
    await bus.streams.ensureAll().catch(async (error: unknown) => {
      await connection.close();
      throw noJetStream(error);
    });
  }
  return bus;
}

class NatsBus implements Bus {
  readonly namespace: string;
  readonly streams: Streams;
  private readonly jetStream: JetStreamClient;
  private readonly pullers = new Map<string, Consumer>();
  /** Fires on each reconnection, after which the server may have lost every consumer and pull. */
  private reconnection = new AbortController();

  constructor(
    private readonly connection: NatsConnection,
    private readonly manager: JetStreamManager,
    settings: BusSettings,
    private readonly log: BusLog,
    private readonly ownsStreams: boolean,
  ) {
    this.namespace = settings.namespace;
    this.jetStream = connection.jetstream();
    this.streams = new Streams(manager, this.jetStream, settings.namespace, settings.nats);
    void this.watchConnection();
  }

  readonly requests: RequestQueue = {
    watch: (concurrency, wake) =>
      this.work("REQUESTS", `turnkeep.${this.namespace}.turn.>`, concurrency, async (delivery) => {
        await wake({ subject: delivery.subject, seq: delivery.seq, data: delivery.data });
        delivery.ack();
      }),
    first: (subject) => this.firstOn(this.streams.name("REQUESTS"), subject),
    remove: ({ seq }) => this.removeFrom(this.streams.name("REQUESTS"), seq, false),
  };

  publish<S extends Subject>(subject: S, ids: Ids, message: InputOf<S>, encoding?: Encoding): void {
    try {
      this.connection.publish(this.name(subject, ids), encode(message, encoding));
    } catch (error) {
      this.log.warn({ subject: subject.pattern, reason: describeError(error) }, "could not publish");
    }
  }

  async store<S extends Kept>(subject: S, ids: Ids, message: InputOf<S>, options: { id?: string } = {}): Promise<void> {
    const data = encode(message);
    const send = (): Promise<unknown> => this.jetStream.publish(this.name(subject, ids), data, { msgID: options.id });
    try {
      await send();
    } catch (error) {
      const reason = (error as NatsError).api_error?.description ?? "";
      const lack = NO_ROOM.exec(reason);
      if (lack) {
        throw new DiskFullError(
          `NATS has no room on its disk or in its stream (${lack[0]}). Try again later, or give it more.`,
        );
      }
      if (errorCode(error) !== ErrorCode.NoResponders || !this.ownsStreams) throw error;
      if (FILE_GONE.test(reason)) await this.emptyLostStream(subject.stream);
      else await this.streams.ensure(subject.stream);
      await send();
    }
  }

  async call<S extends Call>(
    subject: S,
    ids: Ids,
    message: InputOf<S>,
    timeout = CALL_TIMEOUT_MS,
  ): Promise<ReplyOf<S>> {
    const answer = await this.connection
      .request(this.name(subject, ids), encode(message), { timeout })
      .catch((error) => {
        const nobodyListens = errorCode(error) === ErrorCode.NoResponders;
        const reason = nobodyListens ? "no service listens" : describeError(error);
        throw new UnansweredError(`No answer on ${subject.pattern}: ${reason}.`, nobodyListens);
      });
    const reply = decode(answer.data);
    const failed = Fault.safeParse(reply);
    if (failed.success) throw new UnansweredError(`No answer on ${subject.pattern}: ${failed.data.fault}`, false);
    const { data, error } = parseTolerantly(subject.reply, reply);
    if (error) throw error;
    return data as ReplyOf<S>;
  }

  serve<S extends Call>(subject: S, ids: Ids, answer: (message: MessageOf<S>) => Promise<ReplyOf<S>>): Loop {
    const calls = new InFlight();
    const reply = async (request: Msg): Promise<unknown> => {
      if (calls.size >= MAX_CALLS) return { fault: "the service is overloaded" };
      try {
        const message = readMessage(subject, request.data);
        // Permissions are given by subject, so a message may speak only of the session that its subject names.
        const session = (message as { session_id?: string }).session_id;
        if (request.subject !== this.name(subject, { ...ids, session })) {
          throw new RefusedError("invalid_request", "The subject does not match the message's session_id.");
        }
        return await answer(message);
      } catch (error) {
        if (error instanceof RefusedError && subject.reply.safeParse({ refused: error.refusal }).success) {
          return { refused: error.refusal };
        }
        this.log.warn({ subject: subject.pattern, reason: describeError(error) }, "could not answer");
        return { fault: describeError(error) };
      }
    };
    const subscription = this.connection.subscribe(this.name(subject, ids), {
      queue: "turnkeep",
      callback: (error, request) => {
        if (error) return;
        calls.add(reply(request).then((result) => request.respond(encode(result, encodingOf(request.data)))));
      },
    });
    return {
      stop: () => {
        subscription.unsubscribe();
        return calls.idle();
      },
    };
  }

  subscribe<S extends Subject>(subject: S, ids: Ids, hear: (message: MessageOf<S>, bytes: number) => void): () => void {
    const subscription = this.connection.subscribe(this.name(subject, ids), {
      callback: (error, message) => {
        try {
          if (error) throw error;
          hear(readMessage(subject, message.data), message.data.length);
        } catch (unread) {
          this.log.debug({ subject: subject.pattern, reason: describeError(unread) }, "dropped a message");
        }
      },
    });
    return () => subscription.unsubscribe();
  }

  consume<S extends Kept>(subject: S, concurrency: number, handle: (message: MessageOf<S>) => Promise<void>): Loop {
    return this.work(subject.stream, this.name(subject, {}), concurrency, async (delivery) => {
      const message = this.readDelivery(subject, delivery);
      if (message === undefined) return;
      await handle(message);
      delivery.ack();
    });
  }

  async pull<S extends Kept>(subject: S, ids: Ids, signal: AbortSignal): Promise<Delivery<MessageOf<S>> | undefined> {
    const filter = this.name(subject, ids);
    let fetched: ConsumerMessages | undefined;
    try {
      const consumer = this.pullers.get(filter) ?? (await this.streams.consumer(subject.stream, filter));
      this.pullers.set(filter, consumer);
      fetched = await consumer.fetch({ max_messages: 1, expires: PULL_MS });
      const next = abortable(abortable(fetched[Symbol.asyncIterator]().next(), signal), this.reconnection.signal);
      const { value: delivery } = await within<IteratorResult<JsMsg, undefined>>(
        PULL_MS + 1000,
        next,
        () => new Error("the pull was lost"),
      );
      const message = delivery && this.readDelivery(subject, delivery);
      if (!delivery || message === undefined) return undefined;
      return { message, done: () => delivery.ack(), later: (delayMs) => delivery.nak(delayMs) };
    } catch (error) {
      this.pullers.delete(filter);
      this.log.debug({ filter, reason: describeError(error) }, "pulling again");
      await sleep(RETRY_MS, signal);
      return undefined;
    } finally {
      // A message that was on its way comes again once its acknowledgement is overdue.
      fetched?.stop();
    }
  }

  async purge(session: string): Promise<void> {
    const giveUpAt = performance.now() + ERASE_MS;
    for (const subject of [subjects.aside, subjects.sessionEvents]) {
      const [stream, filter] = [this.streams.name(subject.stream), this.name(subject, { session })];
      // A purge leaves the bytes in the stream's files. Each erasure overwrites them, at the cost of a sync.
      for (let next = await this.firstOn(stream, filter); next && performance.now() < giveUpAt; ) {
        await this.removeFrom(stream, next.seq, true);
        next = await this.firstOn(stream, filter, next.seq + 1);
      }
      await this.manager.streams.purge(stream, { filter });
    }
  }

  flush(): Promise<void> {
    return within(CALL_TIMEOUT_MS, this.connection.flush(), () => new Error("NATS does not answer."));
  }

  async checkStreams(): Promise<void> {
    await this.streams.ensure("REQUESTS").catch((error: unknown) => Promise.reject(noJetStream(error)));
  }

  async mendStreams(): Promise<void> {
    // Emptying a queue by mistake costs only a delay. Outside readers of the events would lose them.
    for (const kind of QUEUES) if (await this.streams.hasLostItsFiles(kind)) await this.emptyLostStream(kind);
  }

  async close(): Promise<void> {
    await within(1000, this.connection.flush(), () => new Error()).catch(() => {});
    await this.connection.close();
  }

  /** A purge gives it files for messages again. A deletion would race with those who make it anew. */
  private async emptyLostStream(kind: StreamKind): Promise<void> {
    const stream = this.streams.name(kind);
    this.log.warn({ stream }, "NATS has lost a stream's files; emptying it");
    await this.manager.streams.purge(stream);
  }

  private async firstOn(stream: string, subject: string, fromSeq = 1): Promise<StoredRequest | undefined> {
    // Not a direct get: a replica that lags could answer that, and hide an earlier request.
    const query = { seq: fromSeq, next_by_subj: subject } as MsgRequest;
    try {
      const { seq, data } = await this.manager.streams.getMessage(stream, query);
      return { subject, seq, data };
    } catch (error) {
      if (apiErrorCode(error) === NO_MESSAGE) return undefined;
      throw error;
    }
  }

  private async removeFrom(stream: string, seq: number, erase: boolean): Promise<void> {
    await this.manager.streams.deleteMessage(stream, seq, erase).catch((error: unknown) => {
      if (!ALREADY_REMOVED.has(apiErrorCode(error))) throw error;
    });
  }

  private name(subject: Subject, ids: Ids): string {
    return subjectName(this.namespace, subject, ids);
  }

  /** Undefined where the message cannot be read: it then waits for a newer service, or is dropped as garbage. */
  private readDelivery<S extends Kept>(subject: S, delivery: JsMsg): MessageOf<S> | undefined {
    try {
      return readMessage(subject, delivery.data);
    } catch (error) {
      this.log.warn({ subject: delivery.subject, reason: describeError(error) }, "cannot read a message");
      if (errorCode(error) === "unknown_version") delivery.nak(UNKNOWN_VERSION_WAIT_MS);
      else delivery.term();
      return undefined;
    }
  }

  private work(
    stream: StreamKind,
    filter: string,
    concurrency: number,
    handle: (delivery: JsMsg) => Promise<void>,
  ): Loop {
    const stopping = new AbortController();
    const inFlight = new InFlight();
    const handleOne = async (delivery: JsMsg): Promise<void> => {
      const stillWorking = setInterval(() => this.connection.isClosed() || delivery.working(), ACK_WAIT_MS / 3);
      try {
        await handle(delivery);
      } catch (error) {
        this.log.warn({ subject: delivery.subject, reason: describeError(error) }, "will handle a message again");
        delivery.nak(RETRY_MS);
      } finally {
        clearInterval(stillWorking);
      }
    };
    const drain = async (deliveries: ConsumerMessages, interruption: AbortSignal): Promise<void> => {
      const stop = (): void => deliveries.stop();
      if (interruption.aborted) stop();
      interruption.addEventListener("abort", stop);
      for await (const delivery of deliveries) {
        inFlight.add(handleOne(delivery));
        await inFlight.below(concurrency);
      }
    };
    const done = (async () => {
      while (!stopping.signal.aborted) {
        const interruption = AbortSignal.any([stopping.signal, this.reconnection.signal]);
        try {
          const consumer = await abortable(this.streams.consumer(stream, filter), interruption);
          const options = {
            max_messages: concurrency,
            expires: 5000,
            idle_heartbeat: 1000,
            abort_on_missing_resource: true,
          };
          await drain(await consumer.consume(options), interruption);
        } catch (error) {
          this.log.debug({ filter, reason: describeError(error) }, "consuming again");
          await sleep(RETRY_MS, interruption);
        }
      }
      await inFlight.idle();
    })();
    return {
      stop: () => {
        stopping.abort();
        return done;
      },
    };
  }

  private async watchConnection(): Promise<void> {
    for await (const { type } of this.connection.status()) {
      if (type === Events.Disconnect) this.log.warn("lost the connection to NATS");
      if (type !== Events.Reconnect) continue;
      const earlier = this.reconnection;
      this.reconnection = new AbortController();
      earlier.abort(new Error("reconnected"));
    }
  }
}
