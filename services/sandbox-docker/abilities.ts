/** Which limits an engine can set. Rootless Docker has only the cgroup controllers that systemd hands to its user. */

export interface EngineInfo {
  readonly NCPU: number;
  readonly CpuCfsQuota?: boolean;
  readonly MemoryLimit?: boolean;
  readonly SwapLimit?: boolean;
  readonly PidsLimit?: boolean;
  /** With `none`, some engines claim limits that they ignore. */
  readonly CgroupDriver?: string;
  readonly SecurityOptions?: readonly string[] | null;
}

/** A sentence on the limits that computers will go without, if there are any. */
export function missingLimits(engine: EngineInfo): string | undefined {
  const abilities = { cpus: engine.CpuCfsQuota, memory_mb: engine.MemoryLimit, pids: engine.PidsLimit };
  const missing = Object.entries(abilities).flatMap(([name, has]) =>
    has === false || engine.CgroupDriver === "none" ? `limits.${name}` : [],
  );
  if (missing.length === 0) return undefined;
  const remedy = engine.SecurityOptions?.includes("name=rootless")
    ? 'Under cgroup v2, put "[Service]" and "Delegate=cpu cpuset io memory pids" in ' +
      "/etc/systemd/system/user@.service.d/delegate.conf, and log in again."
    : "Turn on those cgroup controllers in its kernel.";
  return `This Docker engine cannot set ${missing.join(", ")}, so computers run without. ${remedy}`;
}
