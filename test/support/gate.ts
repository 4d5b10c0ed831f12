// Holds a turn at a known point until the test lets it go. It works on the local provider, whose processes we can see.
import { spawnSync } from "node:child_process";
import { expect } from "vitest";
import { newId } from "./http.js";

export function gate() {
  const name = newId("gate");
  const pids = () =>
    spawnSync("pgrep", ["-f", `^${name} `], { encoding: "utf8" })
      .stdout.split("\n")
      .filter(Boolean)
      .map(Number);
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
