/** The command line that makes a local computer: the machine's programs, read-only, and nothing else of it. */
import { existsSync, lstatSync, readdirSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, join, normalize } from "node:path";
import type { ComputerLimits } from "../../schemas/agent-computer.js";
import { computerPaths, RUNTIME_ARGUMENTS } from "../../schemas/frames.js";
import { MiB } from "../../schemas/limits.js";
import type { LocalSettings } from "../../schemas/settings/providers.js";
import { SetupError } from "../../shared/base/errors.js";
import { harnessFolders, runtimeBundle } from "../../shared/base/programs.js";

const { programs } = computerPaths;
const SYSTEM_FOLDERS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];
/** What ordinary tools need of /etc. The rest may hold the machine's secrets. */
const ETC = [
  "alternatives",
  "ld.so.cache",
  "ld.so.conf",
  "ld.so.conf.d",
  "ssl/certs",
  "ssl/openssl.cnf",
  "ssl/cert.pem",
  // Where Arch's and Fedora's links to the authorities lead.
  "ca-certificates/extracted",
  "pki/ca-trust",
  "pki/tls/certs",
  "pki/tls/cert.pem",
  "pki/tls/openssl.cnf",
  "crypto-policies",
  "os-release",
  "debian_version",
  "terminfo",
  "fonts",
  "chromium.d",
  "mime.types",
  "protocols",
  "services",
];

/** Debian keeps these parts of Java, Python and ImageMagick in a folder for each version. */
const VERSIONED_ETC = /^(java-\d+-openjdk|python3[.\d]*|ImageMagick-\d)$/;

export interface LocalOptions extends LocalSettings {
  readonly sizesFolders: boolean;
}

/** Files that the provider writes itself. They arrive on descriptors 3 and up, in this order. */
export const WRITTEN_FILES = {
  "/etc/passwd": `agent:x:1000:1000:agent:${computerPaths.home}:/bin/bash\n`,
  "/etc/group": "agent:x:1000:\n",
  "/etc/hosts": "127.0.0.1 localhost computer\n::1 localhost\n",
} as const;

/** bubblewrap reports the computer's first process on this descriptor. */
export const INFO_FD = 3 + Object.keys(WRITTEN_FILES).length;

/** Turnkeep's own programs, by their path in the computer. */
function programMounts(): Map<string, string> {
  const harnesses = harnessFolders();
  if (!harnesses)
    throw new SetupError("The harnesses' Linux programs are not installed. Run npm install without --omit=optional.");
  const mounts = new Map([...harnesses].map(([name, folder]) => [`${programs}/node_modules/${name}`, folder]));
  const node = realpathSync(process.execPath);
  mounts.set(`${programs}/runtime.mjs`, runtimeBundle).set(`${programs}/node/bin/node`, node);
  const npm = join(dirname(node), "../lib/node_modules/npm");
  if (existsSync(npm)) mounts.set(`${programs}/node/lib/node_modules/npm`, npm);
  // A Node from conda looks for its libraries beside itself, and one from Nix or Homebrew where they were installed.
  for (const library of nodeLibraries())
    mounts.set(`${programs}/node/lib/${basename(library)}`, library).set(library, library);
  return mounts;
}

let ownLibraries: string[] | undefined;

/** Those that this Node has loaded from outside the system's folders. */
function nodeLibraries(): string[] {
  if (ownLibraries) return ownLibraries;
  // Or the report would look up the name of every open socket's peer.
  Object.assign(process.report, { excludeNetwork: true });
  const { sharedObjects } = process.report.getReport() as { sharedObjects: string[] };
  ownLibraries = sharedObjects
    .map((path) => normalize(path))
    .filter((path) => /^\/.*\.so[.\d]*$/.test(path) && !SYSTEM_FOLDERS.some((folder) => path.startsWith(`${folder}/`)));
  return ownLibraries;
}

export function bubblewrapCommand(settings: LocalOptions, limits: ComputerLimits): string[] {
  const mounts = [...programMounts()];
  if (process.getuid?.() !== 0) return isolate(settings, limits, mounts);
  // UID 1000 inside is the caller outside, so root must first become somebody else. That user may be unable to reach
  // our programs where they are, so an outer mount namespace moves them within reach.
  const moves = mounts.flatMap(([, source], at) => ["--ro-bind", source, `/tmp/${at}`]);
  return [
    "bwrap",
    "--die-with-parent",
    "--dev-bind",
    "/",
    "/",
    "--tmpfs",
    "/tmp",
    ...moves,
    "--chdir",
    "/",
    "setpriv",
    `--reuid=${settings.uid}`,
    `--regid=${settings.uid}`,
    "--clear-groups",
    "--pdeathsig=KILL",
    ...isolate(
      settings,
      limits,
      mounts.map(([target], at) => [target, `/tmp/${at}`]),
    ),
  ];
}

function isolate(settings: LocalOptions, limits: ComputerLimits, mounts: Array<[string, string]>): string[] {
  const tmpfs = (path: string, megabytes: number): string[] => [
    ...(settings.sizesFolders ? ["--size", String(megabytes * MiB)] : []),
    "--tmpfs",
    path,
  ];
  const etc = [...ETC, ...readdirSync("/etc").filter((name) => VERSIONED_ETC.test(name))];
  const environment = {
    PATH: `${programs}/node/bin:/usr/local/bin:/usr/bin:/bin`,
    ...settings.environment,
    TURNKEEP_COMPUTER: "1",
  };
  return [
    "bwrap",
    "--unshare-all",
    "--unshare-user",
    "--uid",
    "1000",
    "--gid",
    "1000",
    "--hostname",
    "computer",
    "--die-with-parent",
    "--new-session",
    "--cap-drop",
    "ALL",
    "--info-fd",
    String(INFO_FD),
    ...SYSTEM_FOLDERS.filter((path) => existsSync(path)).flatMap((path) =>
      lstatSync(path).isSymbolicLink() ? ["--symlink", readlinkSync(path), path] : ["--ro-bind", path, path],
    ),
    ...etc.flatMap((name) => ["--ro-bind-try", `/etc/${name}`, `/etc/${name}`]),
    ...Object.keys(WRITTEN_FILES).flatMap((path, at) => ["--perms", "0444", "--file", String(3 + at), path]),
    ...mounts.flatMap(([target, source]) => ["--ro-bind", source, target]),
    ...["npm", "npx"].flatMap((name) => [
      "--symlink",
      `../lib/node_modules/npm/bin/${name}-cli.js`,
      `${programs}/node/bin/${name}`,
    ]),
    "--proc",
    "/proc",
    "--dev",
    "/dev",
    ...tmpfs("/dev/shm", 64),
    "--remount-ro",
    "/dev",
    ...tmpfs(computerPaths.workspace, limits.workspace_mb),
    ...tmpfs(computerPaths.home, limits.home_mb),
    ...tmpfs(computerPaths.runtime, limits.runtime_mb),
    ...tmpfs(computerPaths.tmp, limits.tmp_mb),
    "--remount-ro",
    "/",
    "--chdir",
    "/",
    "--clearenv",
    ...Object.entries(environment).flatMap(([name, value]) => ["--setenv", name, value]),
    `${programs}/node/bin/node`,
    ...RUNTIME_ARGUMENTS,
  ];
}
