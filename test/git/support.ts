// A developer's machine: a home folder of its own, folders in it, and the commands that they type there.
import { execFileSync, fork } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect } from "vitest";
import { CLI } from "../support/deployment.js";
import { turnkeep } from "../support/up.js";

export const commit = (message) => `git add -A && git commit -qm '${message}'`;
/** Prints all that a command could have changed in a folder and its repository. */
export const EVERYTHING = String.raw`find . -path ./.git/objects -prune -o ! -type d -printf '%p %m %l ' \
  \( -type f -exec sha1sum {} \; -o -print \) | sort`;

const SETTINGS = `[user]
name = A Developer
email = developer@example.com
[init]
defaultBranch = main
[protocol "file"]
allow = always
`;

function inOwnProcess(args, options) {
  const started = turnkeep(args, options);
  started.child.stdin.end();
  return started.ended;
}

/** For `newMachine`, in a file that runs one command at a time, and none that leaves work under way. */
export function useResidentCli() {
  let child = null;
  afterAll(() => void child?.kill("SIGKILL"));
  return async (args, { cwd, env }) => {
    child ??= fork(join(import.meta.dirname, "resident-cli.mjs"), [CLI], {
      execArgv: [],
      env: {},
      stdio: ["ignore", "ignore", "inherit", "ipc"],
    });
    child.send({ args, cwd, env });
    return (await once(child, "message"))[0];
  };
}

export function newMachine(deployment, more = {}, run = inOwnProcess) {
  const home = mkdtempSync(join(deployment.folder, "home-"));
  writeFileSync(join(home, ".gitconfig"), SETTINGS);
  const env = { PATH: process.env.PATH, HOME: home, GIT_CONFIG_NOSYSTEM: "1", TURNKEEP_URL: deployment.url, ...more };

  /** Makes the folder if need be, and runs the script in it. */
  const folder = (name, script = "true") => {
    const cwd = join(home, name);
    mkdirSync(cwd, { recursive: true });
    const sh = (text, input = undefined) =>
      execFileSync("bash", ["-ec", text], { cwd, env, input, encoding: "utf8", stdio: "pipe" });
    const cli = async (code, ...args) => {
      const ended = await run(args, { cwd, env });
      expect(ended.code, ended.stdout + ended.stderr).toBe(code);
      return ended;
    };
    sh(script);
    return { cwd, sh, cli };
  };
  return { home, env, folder };
}
