// NATS in memory. Every hop may lose, repeat or delay its message, and so reorder it.
import { subjects } from "../../../schemas/subjects.js";
import { encode } from "../../../shared/base/codec.js";
import { RefusedError } from "../../../shared/base/errors.js";
import { type Bus, subjectName, UnansweredError } from "../../../shared/bus/bus.js";
import { ACK_WAIT_MS } from "../../../shared/bus/streams.js";
import { never, world } from "./world.js";

const TIMEOUT_MS = 5000;
const RETRY_MS = 500;
export const LATEST_MS = 6000;

const NAMESPACE = "simulated";
/** All seeds use the same few ids. */
const names = new Map();

function nameOf(subject, ids) {
  const key = `${subject.pattern} ${Object.entries(ids)}`;
  if (!names.has(key)) names.set(key, subjectName(NAMESPACE, subject, ids));
  return names.get(key);
}

function hop(to, arrive, heldMs = 0) {
  if (world.strikes("message lost")) return;
  for (let copies = world.strikes("message repeated") ? 2 : 1; copies > 0; copies--)
    world.after(heldMs + world.between(0.1, world.strikes("message late") ? LATEST_MS : 3), arrive, to);
}

/** `send` is given the way back. */
function exchange(what, timeoutMs, send) {
  if (!world.step(what)) return never();
  const asker = world.current;
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new UnansweredError(`No answer to ${what}.`, false)), timeoutMs);
    send((answer) =>
      hop(asker, () => {
        clearTimeout(timer);
        (answer instanceof Error ? reject : resolve)(answer);
      }),
    );
  });
}

const askServer = (what, work) => exchange(what, TIMEOUT_MS, (reply) => hop(world.outside, () => reply(work())));
const isAlive = ({ owner }) => !owner.isDead;

/** A work queue. A message that is not acknowledged comes again. */
class Queue {
  messages = [];
  takers = [];
  private lastSeq = 0;

  add(entry) {
    this.messages.push({ ...entry, seq: ++this.lastSeq, dueAt: 0 });
    this.deliver();
  }

  remove(isMeant) {
    this.messages = this.messages.filter((entry) => !isMeant(entry));
  }

  leave(taker) {
    this.takers = this.takers.filter((other) => other !== taker);
  }

  wipe() {
    this.messages = [];
    this.lastSeq = 0;
  }

  deliver() {
    this.takers = this.takers.filter(isAlive);
    for (const entry of this.messages) {
      const taker = entry.dueAt <= world.now && world.pick(this.takers);
      if (!taker) continue;
      const again = (ms) => {
        entry.dueAt = world.now + ms;
        world.after(ms, () => this.deliver(), world.outside);
      };
      again(ACK_WAIT_MS);
      const tell = (what, effect) => world.step(what) && hop(world.outside, effect);
      const done = () => tell("ack", () => this.remove((other) => other === entry));
      hop(taker.owner, () => taker.take(entry, done, (ms = 0) => tell("nak", () => again(ms))));
    }
  }
}

export class MemoryBus implements Bus {
  readonly namespace = NAMESPACE;
  /** Ids of the session events that have reached the server. */
  readonly published = new Set<string>();
  /** Sees each call as it arrives, and may return a function that sees its answer. */
  onCall = (_subject, _message) => undefined;
  /** Sees each call as it is sent, and says how long it is held up. */
  holdUp = (_subject) => 0;
  onRequest = (_request) => {};
  private readonly queues = new Map();
  private readonly listeners = new Map();

  readonly requests = {
    watch: (_concurrency, wake) =>
      this.work(subjects.request, ({ subject, seq, data }) => wake({ subject, seq, data })),
    first: (subject) =>
      askServer("first", () => this.queue(subjects.request).messages.find((entry) => entry.subject === subject)),
    remove: ({ seq }) => askServer("remove", () => this.queue(subjects.request).remove((entry) => entry.seq === seq)),
  };

  wipe() {
    for (const queue of this.queues.values()) queue.wipe();
  }

  publish(subject, ids, message) {
    if (!world.step(`publish ${message.type ?? message.event} ${message.run_id}`)) return;
    for (const { owner, hear } of this.listening(subject, ids))
      hop(owner, () => hear(subject.message.parse(message), 100));
  }

  store(subject, ids, message) {
    return askServer(`store ${message.type} ${message.run_id}`, () => {
      if (subject.stream === "EVENTS") return void this.published.add(message.id);
      const name = nameOf(subject, ids);
      const queue = this.queue(subject);
      if (subject === subjects.offer) queue.remove((entry) => entry.subject === name);
      if (subject === subjects.request) this.onRequest(message);
      queue.add({ subject: name, message, data: subject === subjects.request ? encode(message) : undefined });
    });
  }

  call(subject, ids, message, timeoutMs = TIMEOUT_MS) {
    return exchange(`call ${message.type} ${message.run_id} ${message.progress?.phase ?? ""}`, timeoutMs, (reply) => {
      const server = world.pick(this.listening(subject, { worker: ids.worker }));
      if (!server) return reply(new UnansweredError("No service listens.", true));
      const arrive = async () => {
        const seeAnswer = this.onCall(subject, message);
        const answer = await server.hear(subject.message.parse(message)).catch((error) => {
          if (error instanceof RefusedError) return { refused: error.refusal };
          return new UnansweredError(rethrowBug(error).message, false);
        });
        seeAnswer?.(answer);
        if (world.step(`answer ${message.type}`)) reply(answer);
      };
      hop(server.owner, arrive, this.holdUp(subject));
    });
  }

  serve(subject, ids, answer) {
    return { stop: this.subscribe(subject, ids, answer) };
  }

  subscribe(subject, ids, hear) {
    const name = nameOf(subject, ids);
    const listener = { owner: world.current, hear };
    this.listeners.set(name, (this.listeners.get(name) ?? new Set()).add(listener));
    return () => this.listeners.get(name).delete(listener);
  }

  consume(subject, _concurrency, handle) {
    return this.work(subject, ({ message }) => handle(subject.message.parse(message)));
  }

  pull(subject, _ids, signal) {
    const queue = this.queue(subject);
    return new Promise((resolve) => {
      const settle = (delivery) => {
        queue.leave(taker);
        signal.removeEventListener("abort", giveUp);
        resolve(delivery);
      };
      const giveUp = () => settle(undefined);
      const take = ({ message }, done, later) =>
        queue.takers.includes(taker) ? settle({ message, done, later }) : later();
      const taker = { owner: world.current, take };
      signal.addEventListener("abort", giveUp);
      queue.takers.push(taker);
      queue.deliver();
    });
  }

  async purge() {}
  async flush() {}
  async close() {}

  private work(subject, handle) {
    const take = (entry, done, later) =>
      handle(entry).then(done, (error) => {
        rethrowBug(error);
        later(RETRY_MS);
      });
    const queue = this.queue(subject);
    const taker = { owner: world.current, take };
    queue.takers.push(taker);
    queue.deliver();
    return { stop: async () => queue.leave(taker) };
  }

  private queue(subject): Queue {
    if (!this.queues.has(subject)) this.queues.set(subject, new Queue());
    return this.queues.get(subject);
  }

  private listening(subject, ids) {
    return [...(this.listeners.get(nameOf(subject, ids)) ?? [])].filter(isAlive);
  }
}

/** A service would log these and try again. Here they end the run, so that a bug cannot pass for a fault. */
export function rethrowBug(error) {
  if (error instanceof TypeError || error instanceof ReferenceError || error.name === "ZodError") throw error;
  return error;
}
