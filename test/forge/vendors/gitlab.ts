// A stand-in for GitLab. Each request, answer and delivery is checked against what GitLab publishes.
import { json } from "../../agents/servers.js";
import { SECRET } from "../support.js";
import { Payload, routes } from "./gitlab-description.js";
import { BOT, matchRoute, REPOSITORY, startStandIn, VISITOR } from "./stand-in.js";

const TOKEN = "made-up-gitlab-token";
const PROJECT = "/projects/{project}";
const KINDS = { issues: "issue", merge_requests: "pull" };

/** The commit that a pipeline for merged results runs on. Only its parents tell whose it is. */
const mergedResultOf = (sha) => [...sha].reverse().join("");

function answersOf(forge) {
  const user = ({ id, login }) => ({ id, username: login });
  const topic = ({ number, title, body, author, at }, list) => ({
    iid: number,
    title,
    description: body,
    state: "opened",
    author: user(author),
    created_at: at,
    web_url: `${forge.url}/${REPOSITORY}/-/${list}/${number}`,
  });
  const request = (item) => ({
    ...topic(item, "merge_requests"),
    draft: item.title.startsWith("Draft:"),
    sha: forge.tip(item.head),
    source_branch: item.head,
    target_branch: item.base,
    source_project_id: 7,
    target_project_id: 7,
  });
  const note = ({ id, body, author, at, path }) => ({
    id,
    body,
    author: user(author),
    created_at: at,
    system: false,
    position: path && { new_path: path, new_line: 1, old_line: null },
  });
  const numbered = (list, iid) => list.find(({ number }) => number === Number(iid));
  const obeyed = (text) => {
    if (/^\/\w+/m.test(text ?? "")) forge.violations.push(`A quick action would have run: ${text}`);
    return text;
  };
  const wholeRequest = (item) => {
    const last = forge.checks.at(-1);
    const pipeline = last && { sha: mergedResultOf(last.sha), ref: `refs/merge-requests/${item.number}/merge` };
    return { ...request(item), head_pipeline: pipeline ?? null };
  };
  const notesOf = ({ list, iid }) => forge.notesOn(KINDS[list], iid);
  return {
    "GET /user": () => user(BOT),
    "GET /personal_access_tokens/self": () => ({ scopes: ["read_api", "write_repository"] }),
    "GET /projects": () => [{ path_with_namespace: REPOSITORY }],
    [`GET ${PROJECT}/members/all/{id}`]: ({ id }) => ({
      state: "active",
      access_level: Number(id) === VISITOR.id ? 20 : 30,
    }),
    [`GET ${PROJECT}/issues/{iid}`]: ({ iid }) => topic(numbered(forge.issues, iid), "issues"),
    [`GET ${PROJECT}/issues/{iid}/resource_label_events`]: ({ iid }) =>
      forge
        .notesOn("issue", iid)
        .filter(({ label }) => label)
        .map(({ id, author, at, label }) => ({
          id,
          user: user(author),
          created_at: at,
          action: "add",
          label: { name: label },
        })),
    [`GET ${PROJECT}/{list}/{iid}/notes`]: (given) =>
      notesOf(given)
        .filter(({ label }) => !label)
        .map(note),
    [`POST ${PROJECT}/{list}/{iid}/notes`]: ({ list, iid, body }) =>
      note(forge.add(forge.notes, { kind: KINDS[list], number: Number(iid), author: BOT, body: obeyed(body) })),
    [`PUT ${PROJECT}/{list}/{iid}/notes/{id}`]: (given) => {
      const found = notesOf(given).find(({ id }) => id === Number(given.id));
      return note(Object.assign(found, { body: obeyed(given.body) }));
    },
    [`GET ${PROJECT}/merge_requests`]: ({ source_branch }) =>
      forge.pulls.filter(({ head }) => head === source_branch).map(request),
    [`POST ${PROJECT}/merge_requests`]: ({ source_branch: head, target_branch: base, title, description }) => {
      // Merge requests are numbered apart from issues.
      const number = forge.pulls.length + 1;
      return wholeRequest(
        forge.add(forge.pulls, { head, base, title, body: obeyed(description), author: BOT, number }),
      );
    },
    [`GET ${PROJECT}/merge_requests/{iid}`]: ({ iid }) => wholeRequest(numbered(forge.pulls, iid)),
    [`PUT ${PROJECT}/merge_requests/{iid}`]: ({ iid, description }) =>
      wholeRequest(Object.assign(numbered(forge.pulls, iid), { body: obeyed(description) })),
    [`GET ${PROJECT}/repository/commits/{sha}`]: ({ sha }) => ({
      parent_ids: [forge.tip("main"), mergedResultOf(sha)],
    }),
    [`GET ${PROJECT}/repository/commits/{sha}/statuses`]: ({ sha }) => {
      const status = { allow_failure: false, description: null, target_url: null };
      const jobs = forge.checks
        .filter((check) => mergedResultOf(check.sha) === sha)
        .map(({ id, name, isCancelled }) => ({ ...status, id, name, status: isCancelled ? "canceled" : "failed" }));
      const outside = { ...status, id: 1, name: "outside", status: "success" };
      return jobs.length > 0 ? jobs : [outside];
    },
    [`GET ${PROJECT}/jobs/{id}/trace`]: ({ id }) =>
      forge.checks.find((check) => check.id === Number(id)).log.replace(/^/gm, "\x1b[0K"),
  };
}

export async function startGitLab() {
  const api = (forge) => {
    const answers = answersOf(forge);
    const hold = (schema, value, what) => {
      const { error } = schema.safeParse(JSON.parse(JSON.stringify(value)));
      if (error) forge.violations.push(`${what}: ${error.message}`);
    };
    return ({ method, path, headers, body }) => {
      const { pathname, searchParams } = new URL(path.replace("/api/v4", ""), forge.url);
      const { name, values } = matchRoute(Object.keys(routes), method, pathname) ?? {};
      if (!name || (values.project ?? REPOSITORY) !== REPOSITORY)
        return json({ message: forge.violations.push(`There is no ${method} ${pathname}.`) }, 404);
      if (headers.authorization !== `Bearer ${TOKEN}`) return json({ message: "401 Unauthorized" }, 401);
      if (forge.limitedUntil > Date.now()) {
        forge.refusals++;
        return { status: 429, headers: { "retry-after": `${Math.ceil((forge.limitedUntil - Date.now()) / 1000)}` } };
      }
      const [parameters, answer] = routes[name];
      const sent = { ...Object.fromEntries(searchParams), ...(body.length > 0 && JSON.parse(body)) };
      hold(parameters, sent, `The parameters of ${name}`);
      const whole = answers[name]({ ...sent, ...values });
      hold(answer, whole, `The answer to ${name}`);
      if (typeof whole === "string") return { body: whole };
      if (!Array.isArray(whole)) return json(whole, method === "POST" ? 201 : 200);
      const { items, next } = forge.pageOf(whole, searchParams);
      return { headers: { "x-next-page": next || "" }, body: JSON.stringify(items) };
    };
  };
  const forge = await startStandIn(api, (token) => token === TOKEN);
  const delivery = (...parts) => ({
    body: JSON.stringify(payloadOf(...parts)),
    headers: { "content-type": "application/json", "x-gitlab-token": SECRET },
  });
  const time = (at) => at.replace("T", " ").replace(/\..*/, " UTC");
  return Object.assign(forge, {
    upstream: { kind: "git", forge: "gitlab", url: forge.url, token: TOKEN },
    labelled: ({ number, at, label }) =>
      delivery("issue", { iid: number, updated_at: time(at) }, { labels: [{ title: label }] }),
    failed: ({ sha }) =>
      delivery("pipeline", { iid: 9, sha: mergedResultOf(sha), status: "failed" }, { merge_request: { iid: 1 } }),
    reviewed: ({ number, at, body }) =>
      delivery("note", { note: body, created_at: time(at) }, { merge_request: { iid: number } }),
  });
}

/** Throws unless GitLab could have sent it. */
export function payloadOf(object_kind, object_attributes, more = {}) {
  return Payload.parse({ object_kind, project: { path_with_namespace: REPOSITORY }, object_attributes, ...more });
}
