import type { Check, PullRequest, Thread } from "../../schemas/forge.js";
import { type Api, unless } from "./api.js";
import {
  type Account,
  type CheckRun,
  commentId,
  type Forge,
  type Note,
  newestOfEach,
  numberOfComment,
  type Topic,
} from "./forge.js";

const PAGE = { per_page: 100 };
const DEVELOPER = 30;
const DRAFT = "Draft: ";
const STATES: Record<string, Check["state"]> = {
  success: "passed",
  skipped: "passed",
  failed: "failed",
  canceled: "cancelled",
};

interface User {
  readonly id: number;
  readonly username: string;
}

interface Issue {
  readonly iid: number;
  readonly title: string;
  readonly description: string | null;
  readonly state: string;
  readonly web_url: string;
  readonly author: User;
  readonly created_at: string;
}

interface MergeRequest extends Issue {
  readonly draft: boolean;
  readonly sha: string | null;
  readonly source_branch: string;
  readonly target_branch: string;
  readonly source_project_id: number | null;
  readonly target_project_id: number;
  readonly head_pipeline?: { readonly sha: string; readonly ref: string } | null;
}

interface WrittenNote {
  readonly id: number;
  readonly body: string;
  readonly author: User;
  readonly created_at: string;
  readonly system: boolean;
  readonly internal?: boolean;
  readonly position?: { new_path: string; new_line: number | null; old_line: number | null } | null;
}

type LabelEvent = { id: number; user: User | null; created_at: string; action: string; label: { name: string } | null };
type Job = { id: number; name: string; status: string; allow_failure: boolean };
type Status = Job & { description: string | null; target_url: string | null };

const projectOf = (repository: string): string => `/projects/${encodeURIComponent(repository)}`;
const pathOf = ({ repository, kind, number }: Thread): string =>
  `${projectOf(repository)}/${kind === "pull" ? "merge_requests" : "issues"}/${number}`;

/** GitLab obeys a line such as `/merge` in whatever it is sent, with the sender's rights. */
export function withoutQuickActions(text: string): string {
  return text.replace(/^\//gm, "\u200b/");
}

export function gitlab(api: Api, host: string): Forge {
  const accountOf = ({ id, username }: User): Account => ({
    id,
    login: username,
    email: `${id}-${username}@users.noreply.${host}`,
  });
  const topicOf = ({ web_url, title, state, author, description, created_at }: Issue): Topic => ({
    url: web_url,
    title,
    isOpen: state === "opened" || state === "locked",
    description: {
      id: "description",
      kind: "description",
      author: accountOf(author),
      body: description ?? "",
      at: Date.parse(created_at),
    },
  });
  const mayWrite = async (repository: string, id: number): Promise<boolean> => {
    const path = `${projectOf(repository)}/members/all/${id}`;
    const member = await api.get<{ access_level: number; state: string }>(path).catch(unless(404));
    return member?.state === "active" && member.access_level >= DEVELOPER;
  };
  return {
    me: async () => accountOf(await api.get<User>("/user")),
    listRepositories: async () => {
      const query = { ...PAGE, membership: true, simple: true, order_by: "last_activity_at" };
      const projects = await api.get<Array<{ path_with_namespace: string }>>("/projects", query);
      return projects.map(({ path_with_namespace }) => path_with_namespace);
    },
    lackingRights: async (repository) => {
      const isDeveloper = await mayWrite(repository, (await api.get<User>("/user")).id);
      // An OAuth token cannot ask after itself here.
      const token = await api.get<{ scopes: string[] }>("/personal_access_tokens/self").catch(unless(400, 401, 404));
      return [
        ...(isDeveloper ? [] : [`Give the token's account the role Developer in ${repository}.`]),
        ...(token?.scopes.includes("api") === false ? ["Give the token the scope api."] : []),
      ];
    },
    mayWrite: (repository, { id }) => mayWrite(repository, id),
    findPull: async (repository, source_branch) => {
      const query = { ...PAGE, state: "opened", source_branch };
      const open = await api.list<MergeRequest>(`${projectOf(repository)}/merge_requests`, query);
      const found = open.find((request) => !isFromFork(request));
      return found && pullOf(repository, found);
    },
    openPull: async (repository, { branch, base, title, body, draft }) => {
      const request = {
        source_branch: branch,
        target_branch: base,
        title: draft ? DRAFT + title : title,
        description: withoutQuickActions(body),
      };
      return pullOf(repository, await api.send("POST", `${projectOf(repository)}/merge_requests`, request));
    },
    editPull: async (pull, { base, title, body }) => {
      const changes = {
        target_branch: base,
        title: pull.draft && title ? DRAFT + title : title,
        description: body && withoutQuickActions(body),
      };
      return pullOf(pull.repository, await api.send("PUT", pathOf({ ...pull, kind: "pull" }), changes));
    },
    readPull: async (repository, number) => {
      const request = await api.get<MergeRequest>(pathOf({ repository, kind: "pull", number }));
      return { ...topicOf(request), pull: pullOf(repository, request), isFromFork: isFromFork(request) };
    },
    readIssue: async (repository, number) => topicOf(await api.get(pathOf({ repository, kind: "issue", number }))),
    readNotes: (thread) => readNotes(api, thread, accountOf),
    readChecks: (pull) => readChecks(api, pull),
    comment: (thread, body) => api.send("POST", `${pathOf(thread)}/notes`, { body: withoutQuickActions(body) }),
    editComment: async (thread, comment, text) => {
      const body = withoutQuickActions(text);
      if (body !== comment.body) await api.send("PUT", `${pathOf(thread)}/notes/${numberOfComment(comment)}`, { body });
    },
    pullRef: (number) => `refs/merge-requests/${number}/head`,
  };
}

function isFromFork(request: MergeRequest): boolean {
  return request.source_project_id !== request.target_project_id;
}

function pullOf(repository: string, request: MergeRequest): PullRequest {
  const { state } = request;
  return {
    url: request.web_url,
    number: request.iid,
    repository,
    title: request.title,
    state: state === "merged" || state === "closed" ? state : "open",
    draft: request.draft,
    branch: request.source_branch,
    base: request.target_branch,
    head: request.sha ?? "",
  };
}

/** Internal notes are left out: the answer to one would be shown to people who may not read it. */
async function readNotes(api: Api, thread: Thread, accountOf: (user: User) => Account): Promise<Note[]> {
  const path = pathOf(thread);
  const written = await api.list<WrittenNote>(`${path}/notes`, { ...PAGE, sort: "asc", order_by: "created_at" });
  const notes = written
    .filter(({ system, internal }) => !system && !internal)
    .map(({ id, body, author, created_at, position }): Note => {
      const line = position?.new_line ?? position?.old_line;
      const place = position ? position.new_path + (line ? `:${line}` : "") : undefined;
      return { id: commentId(id), kind: "comment", author: accountOf(author), body, at: Date.parse(created_at), place };
    });
  if (thread.kind === "pull") return notes;
  for (const { id, user, created_at, action, label } of await api.list<LabelEvent>(
    `${path}/resource_label_events`,
    PAGE,
  )) {
    if (action !== "add" || !user || !label) continue;
    notes.push({
      id: `label-${id}`,
      kind: "label",
      author: accountOf(user),
      body: label.name,
      at: Date.parse(created_at),
    });
  }
  return notes;
}

/** A pipeline for merged results runs on a merge of the head with the base. Until a new one starts, it is an old head's. */
async function mergedResultOf(api: Api, { repository, number, head }: PullRequest): Promise<string | undefined> {
  const { head_pipeline } = await api.get<MergeRequest>(pathOf({ repository, kind: "pull", number }));
  if (head_pipeline?.ref !== `refs/merge-requests/${number}/merge`) return undefined;
  const path = `${projectOf(repository)}/repository/commits/${head_pipeline.sha}`;
  const merge = await api.get<{ parent_ids: string[] | null }>(path).catch(unless(404));
  return merge?.parent_ids?.includes(head) ? head_pipeline.sha : undefined;
}

/** A commit's statuses are the jobs of its pipelines, under their own ids, and what outside services have reported. */
async function readChecks(api: Api, pull: PullRequest): Promise<CheckRun[]> {
  if (!pull.head) return [];
  const project = projectOf(pull.repository);
  const statuses: Status[] = [];
  for (const commit of [pull.head, (await mergedResultOf(api, pull)) ?? []].flat()) {
    const listed = await api.list<Status>(`${project}/repository/commits/${commit}/statuses`, PAGE).catch(unless(404));
    statuses.push(...(listed ?? []));
  }
  return newestOfEach(statuses, ({ name }) => name).map((job) => ({
    name: job.name,
    state: job.allow_failure && /^(?:failed|manual)$/.test(job.status) ? "passed" : (STATES[job.status] ?? "pending"),
    url: job.target_url,
    summary: job.description ?? "",
    readLog: () => api.tail(`${project}/jobs/${job.id}/trace`),
  }));
}
