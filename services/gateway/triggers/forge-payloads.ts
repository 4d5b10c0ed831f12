/**
 * A forge's delivery is only a hint: it says which thread to read again. Nothing else in it is believed, so it does not
 * matter how often, how late or in what order deliveries come.
 */
import { z } from "zod";
import { CommitId, type Delivered, type ForgeKind, Repository, Thread } from "../../../schemas/forge.js";
import type { ForgeTrigger } from "../../../schemas/settings/triggers.js";
import { mentions } from "../../../shared/forge/mentions.js";

export type Hint = Pick<Delivered, "repository" | "thread" | "head" | "called_at">;

/** Events of other kinds use the same names for other things. */
const ifFitting = <Schema extends z.ZodType>(schema: Schema) => schema.optional().catch(undefined);
const Text = ifFitting(z.string());
const Time = ifFitting(z.string().transform(Date.parse).pipe(z.number()));
const ThreadNumber = Thread.shape.number;

const Topic = z.object({ number: ThreadNumber, body: Text, created_at: Time, updated_at: Time });
const OfCommit = ifFitting(z.object({ head_sha: CommitId }));

/** Gitea's have these shapes too. */
const GitHubPayload = z.object({
  repository: z.object({ full_name: Repository }),
  action: Text,
  issue: ifFitting(
    Topic.extend({ pull_request: z.unknown().optional(), labels: ifFitting(z.array(z.object({ name: Text }))) }),
  ),
  pull_request: ifFitting(Topic),
  label: ifFitting(z.object({ name: Text })),
  comment: ifFitting(z.object({ body: Text, created_at: Time })),
  review: ifFitting(z.object({ submitted_at: Time })),
  sha: ifFitting(CommitId),
  check_run: OfCommit,
  check_suite: OfCommit,
  workflow_run: OfCommit,
});

const GitLabPayload = z.object({
  object_kind: z.string(),
  project: z.object({ path_with_namespace: Repository }),
  object_attributes: z.object({
    iid: ifFitting(ThreadNumber),
    description: Text,
    note: Text,
    created_at: Time,
    updated_at: Time,
    sha: ifFitting(CommitId),
  }),
  labels: ifFitting(z.array(z.object({ title: Text }))),
  issue: ifFitting(z.object({ iid: ThreadNumber })),
  merge_request: ifFitting(z.object({ iid: ThreadNumber })),
});

/** Undefined if the delivery is about nothing that a trigger follows. */
export function hintOf(forge: ForgeKind, trigger: ForgeTrigger, payload: unknown): Hint | undefined {
  return forge === "gitlab" ? gitlabHint(trigger, payload) : githubHint(trigger, payload);
}

function githubHint(trigger: ForgeTrigger, payload: unknown): Hint | undefined {
  const event = GitHubPayload.safeParse(payload).data;
  if (!event) return undefined;
  const { action, issue, pull_request, comment, review, label } = event;
  const repository = event.repository.full_name;
  const topic = issue ?? pull_request;
  if (!topic) {
    const head = event.sha ?? (event.check_run ?? event.check_suite ?? event.workflow_run)?.head_sha;
    return head ? { repository, head } : undefined;
  }
  const kind = pull_request || issue?.pull_request ? "pull" : "issue";
  const labels = label ? [label] : (issue?.labels ?? []);
  const isLabelled = kind === "issue" && labels.some(({ name }) => isLabel(trigger, name));
  const calls = [
    comment && mentionedAt(trigger, comment.body, comment.created_at),
    // The mention may be in any of a review's comments, which the delivery does not hold.
    review && (review.submitted_at ?? topic.updated_at),
    !comment && /^(?:opened|edited)$/.test(`${action}`) && mentionedAt(trigger, topic.body, topic.created_at),
    !comment && isLabelled && topic.updated_at,
  ];
  return { repository, thread: { kind, number: topic.number }, called_at: earliest(calls) };
}

function gitlabHint(trigger: ForgeTrigger, payload: unknown): Hint | undefined {
  const event = GitLabPayload.safeParse(payload).data;
  if (!event) return undefined;
  const { object_kind, object_attributes: object, issue, merge_request, labels = [] } = event;
  const repository = event.project.path_with_namespace;
  if (object_kind === "pipeline") {
    const thread = merge_request && ({ kind: "pull", number: merge_request.iid } as const);
    return { repository, thread, head: object.sha };
  }
  if (object_kind === "note") {
    const number = (merge_request ?? issue)?.iid;
    const called_at = mentionedAt(trigger, object.note, object.created_at);
    return number ? { repository, thread: { kind: merge_request ? "pull" : "issue", number }, called_at } : undefined;
  }
  // A task or an incident is a work item, which the API serves as an issue.
  if (!object.iid || !["issue", "work_item", "merge_request"].includes(object_kind)) return undefined;
  const kind = object_kind === "merge_request" ? "pull" : "issue";
  const isLabelled = kind === "issue" && labels.some(({ title }) => isLabel(trigger, title));
  const calls = [mentionedAt(trigger, object.description, object.created_at), isLabelled && object.updated_at];
  return { repository, thread: { kind, number: object.iid }, called_at: earliest(calls) };
}

function isLabel({ label }: ForgeTrigger, name: string | undefined): boolean {
  return name?.toLowerCase() === label.toLowerCase();
}

function mentionedAt({ mention }: ForgeTrigger, text: string | undefined, at: number | undefined): number | undefined {
  return mentions(text ?? "", mention) ? at : undefined;
}

function earliest(times: Array<number | false | undefined>): number | undefined {
  return times.filter((time) => typeof time === "number").sort((a, b) => a - b)[0];
}
