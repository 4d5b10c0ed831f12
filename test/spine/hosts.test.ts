// What `up` and the local provider do on other systems. An answer with an address beside it is what somebody reported
// there from a real machine. The others are written from the systems' documentation, and were never seen on one.
import { dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { Host, thisMachine } from "../../cli/private/host.js";
import { adviseOnFailure, canSizeFolders } from "../../services/sandbox-local/machine.js";

function hostWith({ platform = "darwin", isRoot = false, path = "/usr/bin:/bin", programs = [], ps = "" }) {
  return new Host({
    platform,
    isRoot,
    path,
    read: () => undefined,
    list: (folder) => [
      ...new Set(
        programs.filter((it) => it.startsWith(`${folder}/`)).map((it) => it.slice(folder.length).split("/")[1]),
      ),
    ],
    executable: (file) => (programs.includes(file) ? file : undefined),
    output: () => ps,
  });
}
const postgresIn = (...folders) => folders.flatMap((folder) => [`${folder}/postgres`, `${folder}/initdb`]);

test.each([
  // https://github.com/machupicchubeta/dotfiles/pull/433
  ["Homebrew on Apple silicon", ["/opt/homebrew/opt/postgresql@16/bin"]],
  // https://github.com/Homebrew/homebrew-core/issues/62930 and https://github.com/petere/homebrew-postgresql/issues/40
  ["Homebrew on Intel", ["/usr/local/opt/postgresql@12/bin", "/usr/local/opt/postgresql@9.6/bin"]],
  ["Postgres.app", ["/Applications/Postgres.app/Contents/Versions/17/bin"]],
  ["MacPorts", ["/opt/local/lib/postgresql17/bin"]],
  ["Ubuntu", ["/usr/lib/postgresql/16/bin", "/usr/lib/postgresql/14/bin"]],
  ["PGDG on Red Hat", ["/usr/pgsql-17/bin"]],
])("the Postgres of %s is found off the PATH, newest first, and a client alone is not", (_, folders) => {
  const programs = [...postgresIn(...folders.toReversed()), `${dirname(dirname(folders[0]))}/postgresql@99/bin/initdb`];
  expect(hostWith({ programs }).postgresFolders()).toEqual(folders);
});

test.each([
  [{ programs: ["/opt/homebrew/bin/brew"], path: "/opt/homebrew/bin" }, "brew install postgresql@17 nats-server"],
  [{ programs: ["/opt/homebrew/bin/brew"] }, "/opt/homebrew/bin/brew install postgresql@17 nats-server"],
  [
    { platform: "linux", programs: ["/usr/bin/apt-get"] },
    "sudo apt-get update && sudo apt-get install -y --no-install-recommends postgresql nats-server",
  ],
  [{ platform: "linux", isRoot: true, programs: ["/usr/bin/dnf"] }, "dnf install -y postgresql-server nats-server"],
  [{}, undefined],
])("on %j, the servers are installed with %s", (machine, expected) => {
  const commands = hostWith(machine).installCommands(["postgres", "nats-server"]);
  expect(commands?.map((command) => command.join(" ")).join(" && ")).toBe(expected);
});

describe("with no /proc", () => {
  test("a process is known by when it began, in whatever state, until it has ended", () => {
    const [asleep, running, zombie, none] = ["Ss   ", "R+   ", "Z    ", undefined].map((state) =>
      hostWith({ ps: state ? `${state}Mon Dec  7 09:14:02 2026    \n` : "" }).identify(512),
    );
    expect([asleep, running, zombie, none]).toEqual(["512 Mon Dec 7 09:14:02 2026", asleep, undefined, undefined]);
  });

  test("a real ps tells this process from its parent and from none", () => {
    const host = new Host({ ...thisMachine, platform: "darwin" });
    expect(host.identify(process.pid)).toMatch(new RegExp(`^${process.pid} \\w{3} \\w{3} \\d+ [\\d:]{8} \\d{4}$`));
    expect(host.identify(process.pid)).not.toBe(host.identify(process.ppid));
    expect(host.identify(2 ** 22 + 1)).toBeUndefined();
  });

  test("root is told to start without sudo", () => {
    expect([hostWith({ isRoot: true }).objection(), hostWith({}).objection()]).toEqual([
      expect.stringContaining("without sudo"),
      undefined,
    ]);
  });
});

const linux = (bubblewrap, settings = {}) => ({ platform: "linux", bubblewrap, setting: (path) => settings[path] });

test.each([
  ["macOS", { ...linux(undefined), platform: "darwin" }, "Start Docker Desktop"],
  ["no bubblewrap", linux(undefined), "apt-get install bubblewrap"],
  ["Ubuntu 20.04", linux("bubblewrap 0.4.0"), "0.5 or later"],
  [
    // https://github.com/openai/codex/issues/29908
    "Ubuntu 24.04",
    linux("bubblewrap 0.9.0", {
      "kernel/unprivileged_userns_clone": "1",
      "user/max_user_namespaces": "255645",
      "kernel/apparmor_restrict_unprivileged_userns": "1",
    }),
    // As in https://github.com/anthropic-experimental/sandbox-runtime/issues/74
    /profile bwrap \/usr\/bin\/bwrap flags=\(unconfined\) { userns, }.*apparmor_parser --replace/s,
  ],
  ["a hardened kernel", linux("bubblewrap 0.11.0", { "kernel/unprivileged_userns_clone": "0" }), "userns_clone=1"],
  ["no namespaces", linux("bubblewrap 0.8.0", { "user/max_user_namespaces": "0" }), "max_user_namespaces=15000"],
  ["a container", linux("bubblewrap 0.8.0"), "outside the container"],
])("a local computer that fails on %s is given its remedy", (_, facts, remedy) => {
  expect(adviseOnFailure(facts)).toMatch(remedy);
});

test("only a bubblewrap that has --size is given it", () => {
  const versions = ["0.6.1", "0.7.0", "0.11.0", "1.0.0"];
  expect(versions.map((version) => canSizeFolders(linux(`bubblewrap ${version}`)))).toEqual([false, true, true, true]);
});
