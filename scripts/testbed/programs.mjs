// Installs the programs that the tests run against: Debian's where it has them, else conda-forge's.

import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { run } from "../prepare.mjs";

export const cacheFolder = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "turnkeep");
export const isRoot = process.getuid?.() === 0;

export function succeeds(script) {
  return spawnSync("sh", ["-c", script], { stdio: "ignore" }).status === 0;
}

/** `checks` gives, for each Debian package, a shell command that succeeds where it is not needed. */
export function ensurePackages(checks) {
  const missing = Object.keys(checks).filter((name) => !succeeds(checks[name]));
  if (missing.length === 0) return;
  // A machine of CI is thrown away, so nothing needs to reach its disk.
  const unsynced = process.env.CI ? ["-o", "Dpkg::Options::=--force-unsafe-io"] : [];
  const install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", ...unsynced, ...missing];
  if (!succeeds("command -v apt-get") || !(isRoot || process.stdin.isTTY || succeeds("sudo -n true"))) {
    throw new Error(`The tests need more programs. On Debian or Ubuntu: sudo ${install.join(" ")}`);
  }
  console.log(`Installing ${missing.join(", ")}…`);
  for (const command of [["apt-get", "update", "-qq"], install]) {
    const [program, ...args] = [...(isRoot ? [] : ["sudo"]), "env", "DEBIAN_FRONTEND=noninteractive", ...command];
    run(program, args, { stdio: ["inherit", "ignore", "inherit"] });
  }
}

export function ensureEnginePrograms() {
  ensurePackages({
    "docker.io": "command -v dockerd",
    iproute2: "command -v ip",
    iptables: "command -v iptables",
    runsc: "ls /usr/bin/runsc",
  });
}

/** The default image's Node, whose `fetch` can use a proxy. It is not put on PATH. */
export const node22 = join(cacheFolder, "nodejs-22/bin/node");

function installFromConda(prefix, packages) {
  console.log(`Installing ${packages.join(", ")} from conda-forge…`);
  run("micromamba", ["create", "-y", "-q", "-p", prefix, "-c", "conda-forge", ...packages], {
    stdio: ["ignore", "ignore", "inherit"],
  });
}

/** Puts the program on PATH. Without micromamba it stays missing, and the suites that need it say so. */
export function ensureCondaProgram(program, condaPackage, packages = [condaPackage]) {
  const prefix = join(cacheFolder, condaPackage);
  if (!existsSync(join(prefix, "bin", program))) {
    if (succeeds(`command -v ${program}`)) return;
    if (!succeeds("command -v micromamba"))
      return console.warn(`${program} is missing, and so is micromamba, which would install it.`);
    installFromConda(prefix, packages);
  }
  process.env.PATH += delimiter + join(prefix, "bin");
}

export function ensureTestPrograms() {
  ensureDebianPrograms();
  ensureCondaPrograms();
}

export function ensureDebianPrograms() {
  process.env.PATH += `${delimiter}/usr/sbin`;
  ensurePackages({
    postgresql: "command -v initdb || ls /usr/lib/postgresql/*/bin/initdb",
    "nats-server": "command -v nats-server",
    pgbouncer: "command -v pgbouncer",
    bubblewrap: "command -v bwrap",
    git: "command -v git",
    "git-lfs": "command -v git-lfs",
    curl: "command -v curl",
    procps: "command -v ps",
    openssl: "command -v openssl",
    "python3-venv": "/usr/bin/python3 -c 'import ensurepip'",
    chromium: "command -v chromium || command -v google-chrome",
    "chromium-headless-shell": "command -v chromium-headless-shell || ! grep -qx ID=debian /etc/os-release",
    "fonts-dejavu-core": "fc-list | grep -q .",
  });
}

export function ensureCondaPrograms() {
  ensureCondaProgram("weed", "seaweedfs");
  ensureCondaProgram("docker-compose", "docker-compose");
  ensureCondaProgram("gitea", "gitea");
  if (!existsSync(node22) && succeeds("command -v micromamba")) installFromConda(join(node22, "../.."), ["nodejs=22"]);
  ensureCondaProgram("helm", "kubernetes-helm", ["kubernetes-helm", "kustomize"]);
}
