// A stand-in for GitHub. Each request and each answer is checked against GitHub's own description of its API.
import { createHmac, generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Ajv } from "ajv";
import { jwtVerify } from "jose";
import { sha256 } from "../../../shared/base/hash.js";
import { json } from "../../agents/servers.js";
import { SECRET } from "../support.js";
import { BOT, MAINTAINER, matchRoute, REPOSITORY, startStandIn } from "./stand-in.js";

const TOKEN = "made-up-github-token";
const REPO = "/repos/{owner}/{repo}";
const { operations } = JSON.parse(readFileSync(new URL("generated/github-api.json", import.meta.url), "utf8"));
const [strict, coercing] = [new Ajv({ strict: false }), new Ajv({ strict: false, coerceTypes: true })];

/** GitHub's published examples, by the name of their event. */
export const examples = Object.fromEntries(
  createRequire(import.meta.url)("@octokit/webhooks-examples").map(({ name, examples }) => [name, examples]),
);

function routesOf(forge, permissions) {
  const repository = { id: 7, full_name: REPOSITORY };
  const written = ({ id, author, body, at }) => ({ id, user: author, body, created_at: at });
  const topic = (item, kind) => ({
    ...written(item),
    number: item.number,
    title: item.title,
    state: "open",
    html_url: `${forge.url}/${REPOSITORY}/${kind}/${item.number}`,
  });
  const side = (ref) => ({ ref, sha: forge.tip(ref), repo: repository });
  const pull = (item) => ({
    ...topic(item, "pull"),
    merged_at: null,
    draft: item.draft,
    head: side(item.head),
    base: side(item.base),
  });
  const numbered = (list, number) => list.find((item) => item.number === Number(number));
  const kindOf = (number) => (numbered(forge.pulls, number) ? "pull" : "issue");
  const notes = (number) => forge.notesOn(kindOf(number), number);
  return {
    "GET /app": () => ({ slug: "turnkeep" }),
    "GET /app/installations": () => ["other", "third", "Acme"].map((login, id) => ({ id, account: { login } })),
    "POST /app/installations/{installation_id}/access_tokens": ({ installation_id }) =>
      installation_id === "2" ? { token: TOKEN, permissions } : undefined,
    "GET /installation/repositories": () => ({ repositories: [repository] }),
    "GET /user": () => BOT,
    "GET /user/repos": () => [repository],
    "GET /users/{username}": ({ username }) => (username === "turnkeep[bot]" ? BOT : undefined),
    [`GET ${REPO}`]: () => ({ ...repository, permissions: { push: true } }),
    [`GET ${REPO}/collaborators/{username}/permission`]: ({ username }) => ({
      permission: username === MAINTAINER.login ? "write" : "read",
    }),
    [`GET ${REPO}/commits/{ref}/check-runs`]: ({ ref }) => ({
      check_runs: forge.checks
        .filter(({ sha }) => sha === ref)
        .map(({ id, name, isCancelled }) => ({
          id,
          name,
          conclusion: isCancelled ? "cancelled" : "failure",
          html_url: null,
          app: { slug: "github-actions" },
          output: { title: null, summary: null, text: null },
        })),
    }),
    [`GET ${REPO}/commits/{ref}/status`]: () => ({
      statuses: [{ context: "lint", state: "success", description: null, target_url: null }],
    }),
    [`GET ${REPO}/issues/{issue_number}`]: ({ issue_number }) => topic(numbered(forge.issues, issue_number), "issues"),
    [`GET ${REPO}/issues/{issue_number}/comments`]: ({ issue_number }) =>
      notes(issue_number)
        .filter(({ label, path }) => !label && !path)
        .map(written),
    [`POST ${REPO}/issues/{issue_number}/comments`]: ({ issue_number }, { body }) =>
      written(forge.add(forge.notes, { kind: kindOf(issue_number), number: Number(issue_number), author: BOT, body })),
    [`PATCH ${REPO}/issues/comments/{comment_id}`]: ({ comment_id }, changes) =>
      written(
        Object.assign(
          forge.notes.find(({ id }) => id === Number(comment_id)),
          changes,
        ),
      ),
    [`GET ${REPO}/issues/{issue_number}/events`]: ({ issue_number }) =>
      notes(issue_number)
        .filter(({ label }) => label)
        .map(({ id, author, at, label }) => ({
          id,
          actor: author,
          event: "labeled",
          created_at: at,
          label: { name: label },
        })),
    [`GET ${REPO}/pulls`]: (_, __, query) =>
      forge.pulls.filter(({ head }) => `acme:${head}` === query.get("head")).map(pull),
    [`POST ${REPO}/pulls`]: (_, body) =>
      pull(forge.add(forge.pulls, { ...body, author: BOT, number: 50 + forge.pulls.length })),
    [`GET ${REPO}/pulls/{pull_number}`]: ({ pull_number }) => pull(numbered(forge.pulls, pull_number)),
    [`PATCH ${REPO}/pulls/{pull_number}`]: ({ pull_number }, changes) =>
      pull(Object.assign(numbered(forge.pulls, pull_number), changes)),
    [`GET ${REPO}/pulls/{pull_number}/reviews`]: ({ pull_number }) =>
      notes(pull_number)
        .filter(({ path }) => path)
        .slice(0, 1)
        .map(({ author, at }) => ({ id: 1, user: author, body: "", state: "CHANGES_REQUESTED", submitted_at: at })),
    [`GET ${REPO}/pulls/{pull_number}/comments`]: ({ pull_number }) =>
      notes(pull_number)
        .filter(({ path }) => path)
        .map((note) => ({
          ...written(note),
          path: note.path,
          line: 1,
          diff_hunk: "@@ -0,0 +1 @@",
          pull_request_review_id: 1,
        })),
  };
}

export async function startGitHub({ asApp }) {
  const keys = asApp && generateKeyPairSync("rsa", { modulusLength: 2048 });
  const permissions = { contents: "write", pull_requests: "write", issues: "write", checks: "read" };
  const isApp = async (token) => {
    const { payload } = await jwtVerify(token, keys.publicKey, { issuer: "42" }).catch(() => ({}));
    return payload?.exp - Date.now() / 1000 <= 600;
  };
  const api = (forge) => {
    const routes = routesOf(forge, permissions);
    const hold = (ajv, schema, value, what) => {
      if (schema && !ajv.validate(schema, value)) forge.violations.push(`${what}: ${JSON.stringify(ajv.errors)}`);
    };
    return async ({ method, path, headers, body }) => {
      const { pathname, searchParams } = new URL(path.replace("/api/v3", ""), forge.url);
      if (pathname.startsWith("/logs/")) {
        if (headers.authorization) forge.violations.push("The token followed a redirect.");
        const { log } = forge.checks.find(({ id }) => pathname.endsWith(`/${id}`));
        const whole = `${log}\n##[error]Process completed with exit code 1.\n${"Post job cleanup.\n".repeat(600)}`;
        return { body: whole.replace(/^/gm, "2026-01-02T03:04:05.6789012Z ") };
      }
      const { name, values } =
        matchRoute(
          operations.map((each) => each.name),
          method,
          pathname,
        ) ?? {};
      const operation = operations.find((each) => each.name === name);
      if (!operation) return json({ message: forge.violations.push(`There is no ${method} ${pathname}.`) }, 404);
      const token = headers.authorization?.replace("Bearer ", "");
      const isAllowed = pathname.startsWith("/app")
        ? await isApp(token)
        : token === TOKEN && (!asApp || operation.for_installations);
      if (!isAllowed || !headers["user-agent"])
        return json({ message: forge.violations.push(`${name} was refused.`) }, 401);
      if (forge.limitedUntil > Date.now()) {
        forge.refusals++;
        const reset = `${Math.ceil(forge.limitedUntil / 1000)}`;
        return { status: 403, headers: { "x-ratelimit-remaining": "0", "x-ratelimit-reset": reset }, body: "{}" };
      }
      if (operation.status === 302) return { status: 302, headers: { location: `${forge.url}/logs/${values.job_id}` } };

      const sent = body.length > 0 ? JSON.parse(body) : {};
      hold(coercing, operation.query, Object.fromEntries(searchParams), `The query of ${name}`);
      hold(strict, operation.request, sent, `The body of ${name}`);
      const whole = routes[name](values, sent, searchParams);
      if (!whole) return json({ message: "Not Found" }, 404);
      hold(strict, operation.response, whole, `The answer to ${name}`);
      const { items, next } = Array.isArray(whole) ? forge.pageOf(whole, searchParams) : { items: whole };
      const link = next ? `<${forge.url}/elsewhere?page=${next}>; rel="next"` : "";
      const etag = `"${sha256(JSON.stringify([items, next]))}"`;
      if (headers["if-none-match"] === etag) return { status: 304 };
      return { status: operation.status, headers: { link, etag }, body: JSON.stringify(items) };
    };
  };
  const forge = await startStandIn(api, (token) => token === TOKEN);
  const app = asApp && { id: 42, private_key: keys.privateKey.export({ type: "pkcs1", format: "pem" }) };

  /** A published example, about our repository. */
  const delivery = (event, action, changes) => {
    const example = examples[event].find((each) => each.action === action);
    const parts = Object.entries({ repository: { full_name: REPOSITORY }, ...changes });
    const body = JSON.stringify({
      ...example,
      ...Object.fromEntries(parts.map(([key, part]) => [key, { ...example[key], ...part }])),
    });
    const signature = `sha256=${createHmac("sha256", SECRET).update(body).digest("hex")}`;
    return {
      body,
      headers: { "content-type": "application/json", "x-github-event": event, "x-hub-signature-256": signature },
    };
  };
  return Object.assign(forge, {
    upstream: { kind: "git", forge: "github", url: `${forge.url}/acme`, ...(app ? { app } : { token: TOKEN }) },
    labelled: ({ number, at, label }) =>
      delivery("issues", "labeled", { issue: { number, updated_at: at }, label: { name: label } }),
    failed: ({ sha }) => delivery("check_run", "completed", { check_run: { head_sha: sha } }),
    reviewed: ({ number, at }) =>
      delivery("pull_request_review", "submitted", { pull_request: { number }, review: { submitted_at: at } }),
  });
}
