import type { Check, PullRequest, Thread } from "../../schemas/forge.js";
import { type Api, unless } from "./api.js";
import { type Account, type CheckRun, commentId, type Forge, type Note, numberOfComment } from "./forge.js";
import type { Installation } from "./github-app.js";
import {
  type AccountOf,
  GHOST,
  type Issue,
  isFromFork,
  noteOf,
  type Pull,
  placeOf,
  pullOf,
  pullTopicOf,
  type Review,
  reviewOf,
  topicOf,
  type User,
  type Written,
} from "./github-shapes.js";

const PAGE = { per_page: 100 };
const APP_RIGHTS = { contents: "write", pull_requests: "write", issues: "write", checks: "read", statuses: "read" };

interface Run {
  readonly id: number;
  readonly name: string;
  readonly conclusion: string | null;
  readonly html_url: string | null;
  readonly app: { readonly slug?: string } | null;
  readonly output: { readonly title: string | null; readonly summary: string | null; readonly text: string | null };
}

interface Status {
  readonly context: string;
  readonly state: string;
  readonly description: string | null;
  readonly target_url: string | null;
}

type CodeComment = Written & { path: string; line?: number | null; original_line?: number; diff_hunk: string };
type IssueEvent = Omit<Written, "user"> & { event: string; actor: User | null; label?: { name: string } };

export interface AsApp {
  readonly api: Api;
  installation(): Promise<Installation>;
}

export function github(api: Api, host: string, app: AsApp | undefined): Forge {
  const accountOf: AccountOf = (user) => {
    const { id, login } = user ?? GHOST;
    return { id, login, email: `${id}+${login}@users.noreply.${host}` };
  };
  return {
    me: async () => {
      const slug = app && (await app.api.get<{ slug: string }>("/app")).slug;
      return accountOf(await api.get<User>(slug ? `/users/${encodeURIComponent(`${slug}[bot]`)}` : "/user"));
    },
    listRepositories: async () => {
      type Listed = Array<{ full_name: string }>;
      const listed = app
        ? (await api.get<{ repositories: Listed }>("/installation/repositories", PAGE)).repositories
        : await api.get<Listed>("/user/repos", { ...PAGE, sort: "pushed" });
      return listed.map(({ full_name }) => full_name);
    },
    lackingRights: (repository) => lackingRights(api, app, repository),
    mayWrite: (repository, account) => mayWrite(api, repository, account),
    findPull: async (repository, branch) => {
      const head = `${repository.split("/")[0]}:${branch}`;
      const open = await api.list<Pull>(`/repos/${repository}/pulls`, { ...PAGE, head, state: "open" });
      const found = open.find((pull) => pull.head.ref === branch && !isFromFork(pull));
      return found && pullOf(repository, found);
    },
    openPull: async (repository, { branch: head, ...rest }) =>
      pullOf(repository, await api.send("POST", `/repos/${repository}/pulls`, { head, ...rest })),
    editPull: async ({ repository, number }, changes) =>
      pullOf(repository, await api.send("PATCH", `/repos/${repository}/pulls/${number}`, changes)),
    readPull: async (repository, number) =>
      pullTopicOf(repository, await api.get(`/repos/${repository}/pulls/${number}`), accountOf),
    readIssue: async (repository, number) =>
      topicOf(await api.get<Issue>(`/repos/${repository}/issues/${number}`), accountOf),
    readNotes: (thread) => readNotes(api, thread, accountOf),
    readChecks: (pull) => readChecks(api, pull),
    comment: ({ repository, number }, body) =>
      api.send("POST", `/repos/${repository}/issues/${number}/comments`, { body }),
    editComment: ({ repository }, comment, body) =>
      api.send("PATCH", `/repos/${repository}/issues/comments/${numberOfComment(comment)}`, { body }),
    pullRef: (number) => `refs/pull/${number}/head`,
  };
}

async function mayWrite(api: Api, repository: string, { login }: Account): Promise<boolean> {
  if (login.endsWith("[bot]")) return false;
  const path = `/repos/${repository}/collaborators/${encodeURIComponent(login)}/permission`;
  const answer = await api.get<{ permission: string }>(path).catch(unless(404));
  return answer?.permission === "write" || answer?.permission === "admin";
}

async function lackingRights(api: Api, app: AsApp | undefined, repository: string): Promise<string[]> {
  const { permissions } = await api.get<{ permissions?: { push: boolean } }>(`/repos/${repository}`);
  if (app) {
    const given = (await app.installation()).permissions;
    const lacking = Object.entries(APP_RIGHTS).filter(([name, level]) => ![level, "write"].includes(given[name] ?? ""));
    return lacking.map(([name, level]) => `Give the App the permission ${name}: ${level}.`);
  }
  // Only a classic token lists its scopes.
  const scopes = await api.header(`/repos/${repository}`, "x-oauth-scopes");
  return [
    ...(permissions?.push ? [] : [`Give the token's account write access to ${repository}.`]),
    ...(scopes === undefined || /\b(?:public_)?repo(?:,|$)/.test(scopes) ? [] : ["Give the token the scope repo."]),
  ];
}

async function readNotes(api: Api, { repository, kind, number }: Thread, accountOf: AccountOf): Promise<Note[]> {
  const [issue, pull] = [`/repos/${repository}/issues/${number}`, `/repos/${repository}/pulls/${number}`];
  const comments = await api.list<Written>(`${issue}/comments`, PAGE);
  const notes = comments.map((comment) => noteOf(comment, commentId(comment.id), "comment", accountOf));
  if (kind === "issue") {
    const labelled = (await api.list<IssueEvent>(`${issue}/events`, PAGE)).filter(({ event }) => event === "labeled");
    const labelOf = (event: IssueEvent): Note =>
      noteOf({ ...event, user: event.actor, body: event.label?.name }, `label-${event.id}`, "label", accountOf);
    return [...notes, ...labelled.map(labelOf)];
  }
  // A review that is submitted between two readings would be seen in part, so its comments wait until it is listed.
  const reviews = (await api.list<Review>(`${pull}/reviews`, PAGE)).filter(({ state }) => state !== "PENDING");
  const onCode = await api.list<CodeComment & { pull_request_review_id: number | null }>(`${pull}/comments`, PAGE);
  const submitted = new Map(reviews.map((review) => [review.id, reviewOf(review, accountOf)]));
  for (const comment of onCode) {
    const review = submitted.get(comment.pull_request_review_id ?? 0);
    if (!review && comment.pull_request_review_id !== null) continue;
    const note = noteOf(comment, `code-${comment.id}`, "review", accountOf);
    const place = placeOf(comment.path, comment.line ?? comment.original_line, comment.diff_hunk);
    notes.push({ ...note, at: Math.max(note.at, review?.at ?? 0), place });
  }
  return [...submitted.values(), ...notes];
}

function stateOf(outcome: string | null): Check["state"] {
  if (outcome === "failure" || outcome === "error" || outcome === "timed_out") return "failed";
  if (outcome === "cancelled") return "cancelled";
  return outcome === "success" || outcome === "neutral" || outcome === "skipped" ? "passed" : "pending";
}

/** A job's log ends with pages of clean-up, and each line begins with the time. */
function upToFailure(log: string): string {
  const failedAt = log.lastIndexOf("##[error]");
  const end = failedAt < 0 ? -1 : log.indexOf("\n", failedAt);
  return (end < 0 ? log : log.slice(0, end)).replace(/^\d{4}-\d\d-\d\dT[\d:.]+Z /gm, "");
}

async function readChecks(api: Api, { repository, head }: PullRequest): Promise<CheckRun[]> {
  const commit = `/repos/${repository}/commits/${head}`;
  // A fine-grained token cannot be given the right to read check runs.
  const runs = await api.list<Run>(`${commit}/check-runs`, PAGE, { field: "check_runs" }).catch(unless(403));
  const statuses = await api.list<Status>(`${commit}/status`, PAGE, { field: "statuses" });
  return [
    ...(runs ?? []).map(({ id, name, conclusion, html_url, output, app }) => ({
      name,
      state: stateOf(conclusion),
      url: html_url,
      summary: [output.title, output.summary].filter(Boolean).join("\n"),
      readLog: async () =>
        app?.slug === "github-actions"
          ? upToFailure(await api.tail(`/repos/${repository}/actions/jobs/${id}/logs`))
          : (output.text ?? ""),
    })),
    ...statuses.map(({ context, state, target_url, description }) => ({
      name: context,
      state: stateOf(state),
      url: target_url,
      summary: description ?? "",
    })),
  ];
}
