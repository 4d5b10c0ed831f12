/** Gets a pod made and running. A full cluster is waited for, and then the turn goes back to the queue to wait there. */
import type { V1Pod } from "@kubernetes/client-node";
import { sleep } from "../../shared/base/async.js";
import { TurnFailure } from "../../shared/base/errors.js";
import { type Cluster, ClusterError } from "./cluster.js";
import { labels } from "./pod.js";
import { isRunning, whyStuck, whyUnscheduled } from "./pod-status.js";

const LOOK_AGAIN_MS = 2000;
const CREATE_TRIES = 3;

export interface Patience {
  readonly signal: AbortSignal;
  /** For room in the cluster. */
  readonly waitMs: number;
  /** Called every few seconds while there is none. */
  onFull(why: string): Promise<void>;
}

export async function place(
  cluster: Cluster,
  pod: V1Pod & { metadata: { name: string } },
  patience: Patience,
): Promise<void> {
  const { name } = pod.metadata;
  const { signal, waitMs, onFull } = patience;
  const giveUpAt = performance.now() + waitMs;
  const endure = async (why: string): Promise<void> => {
    // With this code the turn is queued again at no cost.
    if (performance.now() > giveUpAt) throw new TurnFailure("worker_stopped", `The cluster is full. ${why}`);
    await onFull(why);
    await sleep(LOOK_AGAIN_MS, signal);
    signal.throwIfAborted();
  };

  for (let why = await create(cluster, pod); why; why = await create(cluster, pod)) await endure(why);
  try {
    for (;;) {
      const look = (now: V1Pod | undefined) =>
        (now ? whyStuck(now) : DELETED) ?? (isRunning(now) || whyUnscheduled(now));
      const found = await cluster.until(name, look, signal);
      if (found === true) return;
      if (typeof found !== "string") throw new TurnFailure(found.code, found.message);
      await endure(found);
    }
  } catch (error) {
    await cluster.delete(name).catch(() => {});
    throw error;
  }
}

const DELETED = { code: "computer_lost", message: "The pod was deleted before it started." } as const;

/** Gives the reason if a quota is spent. The name settles it: if a reply is lost, the pod that was made is found by it. */
async function create(cluster: Cluster, pod: V1Pod & { metadata: { name: string } }): Promise<string | undefined> {
  for (let tries = 1; ; tries++) {
    try {
      await cluster.create(pod);
      return undefined;
    } catch (error) {
      if (!(error instanceof ClusterError)) throw error;
      const { status, message } = error;
      if (status === 403 && message.includes("exceeded quota")) return `The namespace's quota is spent: ${message}`;
      if (status === 403 && message.includes("status unknown for quota"))
        return `The namespace's quota has not been counted yet: ${message}`;
      if (
        status === 422 ||
        (status === 403 && /^pods "[^"]+" is forbidden/.test(message) && !/serviceaccount/.test(message))
      )
        throw new TurnFailure("agent_unavailable", `The cluster refuses this agent's pod: ${message}`);
      const found = status === 409 ? await cluster.read(pod.metadata.name) : undefined;
      // One that another worker made, or that was there before the first try, may hold anything.
      if (tries > 1 && found?.metadata?.labels?.[labels.worker] === pod.metadata.labels?.[labels.worker])
        return undefined;
      if (found || tries === CREATE_TRIES || (status && status < 500 && status !== 409 && status !== 429)) throw error;
      await sleep(500 * tries);
    }
  }
}
