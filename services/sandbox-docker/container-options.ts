import type Docker from "dockerode";
import { computerPaths, RUNTIME_ARGUMENTS } from "../../schemas/frames.js";
import { MiB } from "../../schemas/limits.js";
import type { DockerSettings } from "../../schemas/settings/providers.js";
import { token } from "../../shared/base/hash.js";
import { type ComputerSpec, computerName, type Owner } from "../../shared/worker/provider.js";
import type { EngineInfo } from "./abilities.js";

export const labels = {
  deployment: "turnkeep.deployment",
  namespace: "turnkeep.namespace",
  worker: "turnkeep.worker",
  session: "turnkeep.session",
  generation: "turnkeep.generation",
} as const;

export interface Placement {
  readonly image: string;
  readonly network: string;
  /** The engine refuses a limit above what it has, and one that it cannot set. */
  readonly engine: EngineInfo;
}

/** All that isolates a container is decided here. */
export function containerOptions(
  settings: DockerSettings,
  owner: Owner,
  spec: ComputerSpec,
  { image, network, engine }: Placement,
): Docker.ContainerCreateOptions & { name: string } {
  const { limits, workspace_storage } = spec.agent;
  const memory = engine.MemoryLimit === false ? undefined : limits.memory_mb * MiB;
  const isOnDisk = workspace_storage === "disk";
  // The kernel's default follows the machine's memory, so files that fit on one worker might not on the next.
  // The margin is for what checkpoints leave out.
  const inodes = 2 * limits.files + 65_536;
  // Under strictatime, mapping a file moves its atime, which is how a capture sees writes that tmpfs does not record.
  const tmpfs = (megabytes: number): string =>
    `rw,exec,nosuid,nodev,strictatime,size=${megabytes}m,nr_inodes=${inodes},uid=1000,gid=1000,mode=0755`;
  return {
    name: computerName(owner, spec),
    Image: image,
    Entrypoint: ["node", ...RUNTIME_ARGUMENTS],
    Cmd: [],
    User: "1000:1000",
    WorkingDir: "/",
    Hostname: "computer",
    Env: Object.entries({ ...settings.environment, TURNKEEP_COMPUTER: "1" }).map(([name, value]) => `${name}=${value}`),
    // The runtime ends when its input does, so a container does not keep running behind a worker that has died.
    OpenStdin: true,
    StdinOnce: true,
    AttachStdin: true,
    AttachStdout: true,
    AttachStderr: true,
    Tty: false,
    Healthcheck: { Test: ["NONE"] },
    Labels: {
      [labels.deployment]: owner.deployment_id,
      [labels.namespace]: owner.namespace,
      [labels.worker]: owner.worker_id,
      [labels.session]: token(spec.session_id),
      [labels.generation]: String(spec.generation),
    },
    HostConfig: {
      Runtime: settings.runtime,
      ReadonlyRootfs: true,
      CapDrop: ["ALL"],
      SecurityOpt: ["no-new-privileges"],
      Init: true,
      IpcMode: "private",
      NetworkMode: network,
      NanoCpus: engine.CpuCfsQuota === false ? undefined : Math.round(Math.min(limits.cpus, engine.NCPU) * 1e9),
      Memory: memory,
      MemorySwap: engine.SwapLimit === false ? undefined : memory,
      PidsLimit: engine.PidsLimit === false ? undefined : limits.pids,
      Ulimits: [{ Name: "core", Soft: 0, Hard: 0 }],
      // Any other driver would write the whole channel, files and prompts included, to the engine's log.
      LogConfig: { Type: "none", Config: {} },
      // A volume with no name goes with its container. It takes its owner from the image's folder.
      Mounts: isOnDisk ? [{ Type: "volume", Source: "", Target: computerPaths.workspace }] : [],
      Tmpfs: {
        ...(isOnDisk ? {} : { [computerPaths.workspace]: tmpfs(limits.workspace_mb) }),
        [computerPaths.home]: tmpfs(limits.home_mb),
        [computerPaths.runtime]: tmpfs(limits.runtime_mb),
        [computerPaths.tmp]: tmpfs(limits.tmp_mb),
      },
    },
  };
}
