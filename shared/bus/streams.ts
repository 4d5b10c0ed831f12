/** The streams and consumers. They hold nothing that Postgres cannot supply again, so they are made whenever missing. */
import {
  AckPolicy,
  type Consumer,
  DiscardPolicy,
  type JetStreamClient,
  type JetStreamManager,
  type NatsError,
  nanos,
  RetentionPolicy,
  type StreamConfig,
} from "nats";
import { MiB } from "../../schemas/limits.js";
import type { NatsSettings } from "../../schemas/settings/connections.js";
import type { Kept } from "../../schemas/subjects.js";

export type StreamKind = Kept["stream"];

export const ACK_WAIT_MS = 5000;
export const QUEUES = ["REQUESTS", "OFFERS", "WORK"] as const;
const KINDS = [...QUEUES, "EVENTS"] as const;
const HOUR_MS = 3_600_000;
const STREAM_NOT_FOUND = 10059;
export const NO_MESSAGE = 10037;

export function apiErrorCode(error: unknown): number | undefined {
  return (error as NatsError | undefined)?.api_error?.err_code;
}

export class Streams {
  constructor(
    private readonly manager: JetStreamManager,
    private readonly client: JetStreamClient,
    private readonly namespace: string,
    private readonly settings: NatsSettings,
  ) {}

  name(kind: StreamKind): string {
    return `TURNKEEP_${this.namespace}_${kind}`;
  }

  async ensureAll(): Promise<void> {
    await Promise.all(KINDS.map((kind) => this.ensure(kind)));
  }

  async deleteAll(): Promise<void> {
    for (const kind of KINDS) {
      await this.manager.streams.delete(this.name(kind)).catch((error: unknown) => {
        if (apiErrorCode(error) !== STREAM_NOT_FOUND) throw error;
      });
    }
  }

  /** A stream that exists is left as it is, with whatever an operator has changed. */
  async ensure(kind: StreamKind): Promise<void> {
    try {
      await this.manager.streams.info(this.name(kind));
    } catch (error) {
      if (apiErrorCode(error) !== STREAM_NOT_FOUND) throw error;
      const config = { name: this.name(kind), num_replicas: this.settings.replicas, ...this.config(kind) };
      // Services race to make it. Whoever lost finds it there.
      await this.manager.streams
        .add(config)
        .catch((lost) => this.manager.streams.info(config.name).catch(() => Promise.reject(lost)));
    }
  }

  /**
   * Such a stream takes messages and counts them, but delivers none. NATS leaves one if its folder is removed, or if
   * it is made again while it is being deleted. One whose files it cannot open for the moment looks the same.
   */
  async hasLostItsFiles(kind: StreamKind): Promise<boolean> {
    const { streams } = this.manager;
    const name = this.name(kind);
    try {
      const before = await streams.info(name);
      if (before.state.messages === 0 || (await this.canRead(name, before.state.first_seq))) return false;
      // A healthy stream has moved past a message that was taken in the meantime.
      const { created, state } = await streams.info(name);
      return created === before.created && state.messages > 0 && state.first_seq === before.state.first_seq;
    } catch (error) {
      if (apiErrorCode(error) === STREAM_NOT_FOUND) return false;
      throw error;
    }
  }

  /** The durable consumer that all readers of one filter share. */
  async consumer(kind: StreamKind, filter: string): Promise<Consumer> {
    await this.ensure(kind);
    const durable_name = filter.split(".").slice(2, -1).join("_");
    await this.manager.consumers.add(this.name(kind), {
      durable_name,
      filter_subject: filter,
      ack_policy: AckPolicy.Explicit,
      ack_wait: nanos(ACK_WAIT_MS),
      max_ack_pending: 4096,
      max_waiting: 4096,
    });
    return this.client.consumers.get(this.name(kind), durable_name);
  }

  private async canRead(stream: string, seq: number): Promise<boolean> {
    try {
      await this.manager.streams.getMessage(stream, { seq });
      return true;
    } catch (error) {
      if (apiErrorCode(error) === NO_MESSAGE) return false;
      throw error;
    }
  }

  private config(kind: StreamKind): Partial<StreamConfig> {
    const prefix = `turnkeep.${this.namespace}`;
    const queue = { retention: RetentionPolicy.Workqueue, max_age: nanos(HOUR_MS), max_bytes: 64 * MiB };
    switch (kind) {
      case "REQUESTS":
        return { ...queue, subjects: [`${prefix}.turn.>`], max_bytes: 256 * MiB, discard: DiscardPolicy.New };
      case "OFFERS":
        // A session needs one offer at most, so the sweep's repeats do not pile up.
        return { ...queue, subjects: [`${prefix}.offer.>`], max_msgs_per_subject: 1 };
      case "WORK":
        return { ...queue, subjects: [`${prefix}.work.>`] };
      case "EVENTS": {
        const keepMs = this.settings.event_retention_hours * HOUR_MS;
        return {
          subjects: [`${prefix}.event.>`, `${prefix}.aside.>`],
          max_age: nanos(keepMs),
          duplicate_window: nanos(Math.min(keepMs, 30_000)),
          max_bytes: 512 * MiB,
        };
      }
    }
  }
}
