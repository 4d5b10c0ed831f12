// Processor time so far, in milliseconds. Linux counts it in steps of ten.
import { readdirSync, readFileSync } from "node:fs";
import { cpus } from "node:os";

export function machineCpuMs() {
  return cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0);
}

export function processCpuMs(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ").slice(11, 13);
  return (Number(user) + Number(system)) * 10;
}

/** Time that a virtual machine's cores were ready to run, but its host ran something else. */
export function stolenCpuMs() {
  return Number(readFileSync("/proc/stat", "utf8").split(/\s+/)[8]) * 10;
}

/** Of the living processes, by their names, with the children that they have waited for. */
export function cpuMsByProgram() {
  const totals = {};
  for (const pid of readdirSync("/proc").filter(Number)) {
    try {
      const [, name, rest] = /\((.*)\) (.*)/s.exec(readFileSync(`/proc/${pid}/stat`, "utf8"));
      const ticks = rest.split(" ").slice(11, 15);
      totals[name] = (totals[name] ?? 0) + 10 * ticks.reduce((sum, each) => sum + Number(each), 0);
    } catch {}
  }
  return totals;
}
