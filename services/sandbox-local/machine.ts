/** What this machine's Linux lets bubblewrap do, and how to change that. */
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";

export interface LinuxFacts {
  readonly platform: string;
  /** As `bwrap --version` prints it. Undefined if it is not installed. */
  readonly bubblewrap: string | undefined;
  /** A kernel setting, by its path below /proc/sys. */
  setting(path: string): string | undefined;
}

export function linuxFacts(): LinuxFacts {
  return {
    platform: process.platform,
    bubblewrap: spawnSync("bwrap", ["--version"], { encoding: "utf8" }).stdout?.trim() || undefined,
    setting: (path) => (existsSync(`/proc/sys/${path}`) ? readFileSync(`/proc/sys/${path}`, "utf8").trim() : undefined),
  };
}

const CLOSE_ON_EXEC = 0o2000000;

/** What the program that started this one has left open. Neither Node nor bubblewrap closes these for a child. */
export function inheritedDescriptors(): number[] {
  const isInherited = (descriptor: number): boolean => {
    try {
      const [, flags = ""] = /^flags:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${descriptor}`, "utf8")) ?? [];
      return (Number.parseInt(flags, 8) & CLOSE_ON_EXEC) === 0;
    } catch {
      return false;
    }
  };
  return readdirSync("/proc/self/fdinfo").map(Number).filter(isInherited);
}

function isOlderThan({ bubblewrap = "" }: LinuxFacts, minor: number): boolean {
  return Number(/ 0\.(\d+)/.exec(bubblewrap)?.[1]) < minor;
}

/** Ubuntu 22.04's bubblewrap cannot, so each folder may then take half of the machine's memory. */
export function canSizeFolders(facts: LinuxFacts): boolean {
  return !isOlderThan(facts, 7);
}

const APPARMOR_PROFILE = "abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }";

/** The cause and the remedy, once a computer has failed to start. */
export function adviseOnFailure(facts: LinuxFacts): string {
  const { platform, bubblewrap, setting } = facts;
  if (platform !== "linux") return "It needs Linux. Start Docker Desktop or Colima, and use the docker provider.";
  if (!bubblewrap) return "Install bubblewrap (sudo apt-get install bubblewrap), or use Docker.";
  if (isOlderThan(facts, 5))
    return `It needs bubblewrap 0.5 or later, and this is ${bubblewrap}. Upgrade it, or use Docker.`;
  if (setting("kernel/apparmor_restrict_unprivileged_userns") === "1") {
    return `AppArmor forbids user namespaces here, as on Ubuntu 24.04. Use Docker, or allow them for bubblewrap:
  echo '${APPARMOR_PROFILE}' | sudo tee /etc/apparmor.d/bwrap
  sudo apparmor_parser --replace /etc/apparmor.d/bwrap`;
  }
  const turnOn = (assignment: string): string =>
    `User namespaces are turned off here. Use Docker, or turn them on: sudo sysctl ${assignment}`;
  if (setting("kernel/unprivileged_userns_clone") === "0") return turnOn("kernel.unprivileged_userns_clone=1");
  if (setting("user/max_user_namespaces") === "0") return turnOn("user.max_user_namespaces=15000");
  return "It needs user namespaces, which a container usually forbids. Run Turnkeep outside the container, or use Docker.";
}
