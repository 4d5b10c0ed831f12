// Processor time so far, in milliseconds. Linux counts it in steps of ten.
import { readFileSync } from "node:fs";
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
