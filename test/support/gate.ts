// Holds a turn at a known point until the test lets it go. It works on the local provider, whose processes we can see.
import { readdirSync, readFileSync } from "node:fs";
import { expect } from "vitest";
import { newId } from "./http.js";

/** Read from /proc, because starting a program for each look would starve the services in this process. */
export function processesStartingWith(...words) {
  const start = words.map((word) => `${word}\0`).join("");
  const matches = (pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "latin1").startsWith(start);
    } catch {
      return false;
    }
  };
  return readdirSync("/proc")
    .map(Number)
    .filter((pid) => pid > 0 && matches(pid));
}

export function gate() {
  const name = newId("gate");
  const pids = () => processesStartingWith(name);
  const reached = () => expect.poll(() => pids().length).toBeGreaterThan(0);
  return {
    /** A line of bash that waits. */
    wait: `(exec -a ${name} sleep 600) 2>/dev/null || true`,
    reached,
    isWaiting: () => pids().length > 0,
    open: async () => {
      await reached();
      for (const pid of pids()) process.kill(pid, "SIGKILL");
    },
  };
}
