// The workspace routes as a user calls them, and the real git and tar to judge what they return.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect } from "vitest";

export const COMMIT = "git add -A && git -c user.name=test -c user.email=test@example.invalid commit -qm commit";
/** Prints the id of the tree that git sees in a working folder. */
export const TREE_ID = "git add -A && git write-tree";

export function useScratch() {
  const root = mkdtempSync(join(tmpdir(), "turnkeep-workspace-"));
  afterAll(() => {
    execFileSync("chmod", ["-R", "u+rwX", root]);
    rmSync(root, { recursive: true, force: true });
  });
  const env = { PATH: process.env.PATH, HOME: root, GIT_CONFIG_NOSYSTEM: "1", LC_ALL: "C" };
  /** A new folder. `bash` runs a script in it and returns the bytes that it printed. */
  return () => {
    const path = mkdtempSync(join(root, "f"));
    const bash = (script, input = undefined) =>
      execFileSync("bash", ["-ec", script], { cwd: path, env, input, maxBuffer: 2 ** 28, stdio: "pipe" });
    return { path, bash };
  };
}

export function workspaceUser(deployment) {
  const path = (session, action, query = {}) =>
    `/sessions/${encodeURIComponent(session)}/${action}?${new URLSearchParams(query)}`;
  const ok = async (response) => {
    if (!response.ok) expect.fail(`${response.status}: ${await response.text()}`);
    return response;
  };
  const user = {
    get: (session, action, query = {}, headers = {}) => deployment.request(path(session, action, query), { headers }),
    json: async (...given) => (await ok(await user.get(...given))).json(),
    bytes: async (...given) => Buffer.from(await (await ok(await user.get(...given))).arrayBuffer()),
    text: async (...given) => (await user.bytes(...given)).toString(),
    names: async (session, query = {}) => (await user.json(session, "files", query)).entries.map(({ name }) => name),
    post: (session, action, body, headers = {}) =>
      deployment.request(path(session, action), {
        method: "POST",
        headers: { "content-type": "application/json", ...headers },
        body: JSON.stringify(body),
      }),
    upload: (session, body, query = {}, headers = {}) =>
      deployment.request(path(session, "import", query), { method: "POST", body, headers }),
    /** The run of a response, which must have completed. */
    completed: async (response) => {
      const run = await (await ok(await response)).json();
      expect(run.status, `${run.error_type}: ${run.content}`).toBe("COMPLETED");
      return run;
    },
    task: (...given) => user.completed(user.post(...given)),
    shell: (session, script) => deployment.complete("shell", session, `set -e\n${script}`),
  };
  return user;
}
