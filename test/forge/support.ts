// A repository on the real Gitea, with a bot for Turnkeep, a maintainer who may write and a visitor who may not.

import { execFile } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, vi } from "vitest";
import { serve } from "../agents/servers.js";
import { startGitea } from "../support/gitea.js";
import { newId } from "../support/http.js";

export const SECRET = "a-made-up-webhook-secret";
export const lines = (...parts) => parts.join("\n");

/** As `expect.poll`, which tests that run side by side cannot use. */
export const until = (check) => vi.waitFor(check, { timeout: 170_000, interval: 200 });

export async function startForge() {
  const gitea = await startGitea();
  const [bot, maintainer, visitor] = await Promise.all(["bot", "maintainer", "visitor"].map(gitea.makeUser));
  // It stands before Gitea's API. Each rule runs once Gitea has answered, and may answer in its place.
  const rules = new Set();
  let writes = 0;
  const pass = async (request) => {
    const { method, path, body, headers } = request;
    const sent = { authorization: headers.authorization, "content-type": "application/json" };
    const answer = await fetch(gitea.url + path, { method, headers: sent, body: body.length > 0 ? body : undefined });
    const passed = {
      status: answer.status,
      headers: { link: answer.headers.get("link") ?? "" },
      body: await answer.text(),
    };
    if (method !== "GET") writes++;
    const rule = [...rules].find(({ pattern }) => pattern.test(`${method} ${path}`));
    rules.delete(rule);
    return (await rule?.act()) ?? passed;
  };
  const relay = await serve((request) => pass(request).catch(() => ({ status: 502 })));
  /** Acts after the next request that matches. Resolves once it has. */
  const after = (pattern, action) =>
    new Promise((resolve) => rules.add({ pattern, act: () => Promise.resolve(action()).finally(resolve) }));
  const upstream = { kind: "git", forge: "gitea", url: gitea.url, api_url: `${relay.url}/api/v1`, token: bot.token };

  /** Public, with a README on `main`. With `hook`, its events go to that address. */
  const project = async (folder, hook = undefined, content_type = "json") => {
    const { full_name, clone_url } = await gitea.makeRepository("maintainer", newId("app"), { private: false });
    const api = (method, path, body = undefined, user = "maintainer") =>
      gitea.api(method, `/repos/${full_name}${path}`, body, user);
    await api("PUT", "/collaborators/bot", { permission: "write" });
    const config = { url: hook, content_type, secret: SECRET };
    const events = ["issues", "issue_comment", "pull_request", "status"];
    if (hook) await api("POST", "/hooks", { type: "gitea", active: true, config, events });

    /** Runs a script in a person's fresh clone. */
    const inClone = async (script, { user = maintainer, url = clone_url } = {}) => {
      const cwd = mkdtempSync(join(folder, "clone-"));
      const address = url.replace("://", `://${user.name}:${user.token}@`);
      const identity = `git config user.name ${user.name}; git config user.email ${user.name}@example.com`;
      const whole = `git clone -q ${address} .; ${identity}; ${script}`;
      const env = { PATH: process.env.PATH, HOME: cwd };
      return (await promisify(execFile)("sh", ["-ec", whole], { cwd, env })).stdout;
    };
    const comments = async (number) =>
      (await api("GET", `/issues/${number}/comments`))
        .filter(({ user }) => user.login === "bot")
        .map(({ body }) => body);
    return {
      full_name,
      clone_url,
      api,
      inClone,
      pulls: () => api("GET", "/pulls?state=all"),
      /** The bot's, oldest first. */
      comments,
      /** Waits for a comment of the bot's that matches, and returns it. */
      hears: (number, pattern) => {
        // Reading them at every look would keep Gitea busier than all else does.
        let [all, readAt] = [[], -1];
        return until(async () => {
          const now = writes;
          if (readAt !== now) [all, readAt] = [await comments(number), now];
          expect(all).toContainEqual(expect.stringMatching(pattern));
          return all.find((body) => pattern.test(body));
        });
      },
      say: (number, body, user = "maintainer") => api("POST", `/issues/${number}/comments`, { body }, user),
      file: async (branch, path) =>
        Buffer.from((await api("GET", `/contents/${path}?ref=${branch}`)).content, "base64").toString(),
      tip: async (branch) => (await api("GET", `/branches/${branch}`)).commit.id,
    };
  };
  return {
    gitea,
    bot,
    maintainer,
    visitor,
    upstream,
    project,
    after,
    stop: () => Promise.all([relay.stop(), gitea.stop()]),
  };
}
