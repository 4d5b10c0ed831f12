import { existsSync, writeFileSync } from "node:fs";

const ways = {
  behave: () => {},
  throw: () => {
    throw new Error("No luck.");
  },
  request: (context) => context.request.headers,
  exit: () => process.exit(3),
  crash: () => new Promise(() => setTimeout(() => null.late)),
  hoard: () => {
    for (const kept = []; ; ) kept.push(new Array(10_000).fill(0.5));
  },
  hang: () => new Promise(() => {}),
  spin: () => {
    for (;;);
  },
  block: ({ input: { gate } }) => {
    writeFileSync(`${gate}.reached`, "");
    while (!existsSync(gate)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
  },
};

export default async (context) => {
  await ways[context.input.way]?.(context);
  return { harness: context.input.way === "nonsense" ? "abacus" : "shell" };
};
