/** Publishing, and what Turnkeep knows of a forge's issues and pull requests. */
import { z } from "zod";
import { Id, Instant, message } from "./ids.js";

export const ForgeKind = z.enum(["github", "gitlab", "gitea"]);
export type ForgeKind = z.infer<typeof ForgeKind>;

/** What `git check-ref-format --branch` accepts. */
export const BranchName = z
  .string()
  .min(1)
  .max(200)
  .refine(
    (name) => !/[\p{Cc} ~^:?*[\\]|^[-+/.]|[/.]$|\/[/.]|\.\.|@\{|\.lock(?:\/|$)|^(?:@|HEAD)$|^refs\//u.test(name),
    "must be the name of a git branch, such as fix/login",
  );

/** `owner/name`, or a GitLab project's whole path. The forges ignore its case, so it is kept in lower case. */
export const Repository = z
  .string()
  .max(512)
  .regex(/^(?!\.+\/)[\w.+-]+(?:\/(?!\.+(?:\/|$))[\w.+-]+)+$/)
  .toLowerCase();

export const CommitId = z.string().regex(/^[0-9a-f]{40}(?:[0-9a-f]{24})?$/);
const ThreadNumber = z.number().int().positive().max(2_147_483_647);

export const MAX_TITLE_CHARS = 240;
export const MAX_BODY_CHARS = 60_000;

export const PublishOptions = z.strictObject({
  branch: BranchName.optional().describe("Defaults to the branch that the session published last, or to a new one."),
  base: BranchName.optional().describe("What the pull request is to be merged into."),
  title: z.string().trim().min(1).max(MAX_TITLE_CHARS).optional(),
  body: z.string().max(MAX_BODY_CHARS).optional(),
  draft: z.boolean().optional().describe("Counts only when the pull request is opened."),
});
export type PublishOptions = z.infer<typeof PublishOptions>;

export const Author = z.object({ name: z.string().min(1).max(256), email: z.string().max(256) });
export type Author = z.infer<typeof Author>;

export const PublishOperation = z.object({
  kind: z.literal("publish"),
  ...PublishOptions.shape,
  author: Author.optional(),
  /** The issue that the work resolves. It gives a new pull request its title. */
  resolves: z.object({ number: ThreadNumber, title: z.string().max(MAX_TITLE_CHARS) }).optional(),
});
export type PublishOperation = z.infer<typeof PublishOperation>;

/** Brings the workspace of a trigger's session up to date. A conflict is left in the files, for the agent. */
export const PullOperation = z.object({
  kind: z.literal("pull"),
  url: z.string().max(2048),
  /** Where the forge keeps the work. It need not exist yet. */
  ref: z
    .string()
    .max(256)
    .regex(/^refs\/[^\s:*]+$/),
  /** The workspace's own name for it. */
  branch: BranchName,
  /** Defaults to the repository's default branch. */
  base: BranchName.optional(),
  merges_base: z.boolean(),
});
export type PullOperation = z.infer<typeof PullOperation>;

/** What holds for every turn of a session that a trigger began, and of its forks. */
export const Confinement = z.object({
  upstream: z.string().max(64),
  /** Of the forge's repositories, the session reaches this one alone, and writes to it only by publishing. */
  repository: Repository,
  /** The session has run a fork's code, so it writes nowhere. */
  from_fork: z.boolean(),
  max_usd: z.number().positive().optional(),
});
export type Confinement = z.infer<typeof Confinement>;

export const Check = z.object({
  name: z.string(),
  state: z.enum(["pending", "passed", "failed", "cancelled"]),
  url: z.string().nullable(),
  summary: z.string(),
});
export type Check = z.infer<typeof Check>;

export const PullRequest = z.object({
  url: z.string(),
  number: ThreadNumber,
  repository: z.string(),
  title: z.string(),
  state: z.enum(["open", "closed", "merged"]),
  draft: z.boolean(),
  branch: z.string(),
  base: z.string(),
  head: z.string(),
});
export type PullRequest = z.infer<typeof PullRequest>;

/** A pull request as a publishing left it. */
export const Published = PullRequest.extend({ upstream: z.string().max(64) });
export type Published = z.infer<typeof Published>;

export const PublishOrder = z.object({
  kind: z.literal("publish"),
  ...PublishOptions.shape,
  branch: BranchName,
  /** For whichever of the title, the body and the commit's subject the request does not give. */
  summary: z.object({ title: z.string(), body: z.string(), latest: z.string() }),
  /** Ends the body: who asked, and the link to the session. */
  credit: z.string(),
  author: Author.optional(),
  asked_by: z.string().nullable(),
  /** What the session published last on this branch. */
  earlier: Published.optional(),
  /** The addresses that the remote may have, or lie below. The worker fills it in. */
  remotes: z.array(z.string()).default([]),
});
export type PublishOrder = z.infer<typeof PublishOrder>;

/** What the runtime does with git, in the place of a harness's turn. `stamp` marks the commits that it makes. */
export const GitWork = z.object({
  stamp: z.string(),
  order: z.discriminatedUnion("kind", [PublishOrder, PullOperation]),
});
export type GitWork = z.infer<typeof GitWork>;

export const MAX_CONFLICTS_LISTED = 50;

/** The name of the `CustomEvent` that says what publishing could not take along. */
export const LEFT_OUT_NOTICE = "changes_left_out";

/** The computer's own claim of how a publishing went. */
export const PushOutcome = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("pushed"),
    url: z.string().max(2048),
    base: BranchName,
    head: CommitId,
    /** The branch changes nothing against its base. It was pushed only if it was there already. */
    is_empty: z.boolean(),
    /** Submodules whose changes no commit holds. */
    left_out: z.array(z.string().max(512)).max(MAX_CONFLICTS_LISTED).optional(),
  }),
  z.object({ kind: z.literal("conflict"), paths: z.array(z.string().max(512)).max(MAX_CONFLICTS_LISTED) }),
  z.object({ kind: z.literal("failed"), message: z.string().max(4096) }),
]);
export type PushOutcome = z.infer<typeof PushOutcome>;

export const ShownPullRequest = PullRequest.extend({
  checks: z.array(Check),
  checked_at: z.string().nullable().describe("Null if the forge could not be asked. All is then as it was published."),
  problem: z.string().optional().describe("Why the forge could not be asked."),
});
export type ShownPullRequest = z.infer<typeof ShownPullRequest>;

export const SessionPullRequest = z.object({
  can_publish: z.boolean().describe("Whether a forge is configured, and the session's code is not from a fork."),
  pull_request: ShownPullRequest.nullable(),
});
export type SessionPullRequest = z.infer<typeof SessionPullRequest>;

/** An issue or a pull request. GitLab numbers the two apart. */
export const Thread = z.object({ repository: Repository, kind: z.enum(["issue", "pull"]), number: ThreadNumber });
export type Thread = z.infer<typeof Thread>;

export const PullRequestWanted = message("pull_request.wanted", { published: Published });

/** A webhook has said that there is news of a thread, or of the checks of a commit. */
export const Delivered = message("forge.delivered", {
  trigger: z.string().max(64),
  repository: Repository,
  thread: Thread.omit({ repository: true }).optional(),
  head: CommitId.optional(),
  /** When, by the forge's clock, something was written that may call the agent. Without it no new thread is followed. */
  called_at: Instant.optional(),
});
export type Delivered = z.infer<typeof Delivered>;

export const SessionTriggered = message("session.triggered", { trigger: z.string().max(64), session_id: Id });

export const GitHubApp = z.strictObject({
  id: z.coerce.string().min(1),
  /** In PEM form. The services that never call the forge need none. */
  private_key: z.string().default(""),
});
