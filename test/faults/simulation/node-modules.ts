// Takes the place of node:crypto and node:timers/promises in the simulation's bundle.
import { world } from "./world.js";

export * from "node:crypto";

export function randomBytes(length: number) {
  return Buffer.from(Array.from({ length }, () => world.random() * 256));
}

export function randomUUID() {
  return randomBytes(16).toString("hex");
}

export function setTimeout(ms: number, value?: unknown, { signal }: { signal?: AbortSignal } = {}) {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal?.aborted) return abort();
    signal?.addEventListener("abort", abort);
    world.after(ms, () => {
      signal?.removeEventListener("abort", abort);
      resolve(value);
    });
  });
}

export const setImmediate = () => setTimeout(0);
