// What GitLab publishes of the routes and webhooks that Turnkeep uses: names, types and allowed values, and no prose.
// Turnkeep may send only what is listed, and the stand-in may say only that. It was transcribed, by a model, from
// GitLab Inc.'s repository (github.com/gitlabhq/gitlabhq; MIT, and CC BY-SA 4.0 for doc/):
//   answers     spec/fixtures/api/schemas/public_api/v4/{issue,merge_request,notes,commit/basic}.json,
//               lib/api/entities/{commit_status,member,merge_request,merge_request_basic,note,personal_access_token}.rb,
//               lib/api/entities/ci/pipeline_basic.rb and doc/api/resource_label_events.md
//   parameters  lib/api/{merge_requests,notes,commit_statuses}.rb and doc/api/projects.md
//   webhooks    doc/user/project/integrations/webhook_events.md
import { z } from "zod";

const [text, id, flag] = [z.string(), z.int(), z.boolean()];
const [maybeText, time] = [text.nullable(), z.iso.datetime()];
/** An answer may leave fields out, so that Turnkeep fails if it needs one that is not listed. */
const some = (shape) => z.strictObject(shape).partial();
const each = (schema, names) => Object.fromEntries(names.split(" ").map((name) => [name, schema]));

const user = { id, ...each(text, "name username state avatar_url web_url") };
const User = some(user);
const topic = {
  ...each(id, "id iid project_id"),
  ...each(text, "title state"),
  ...each(time, "created_at updated_at"),
  description: maybeText,
  labels: z.array(text),
  author: User,
  web_url: z.url(),
};
const Issue = some({ ...topic, confidential: flag });
const ListedMergeRequest = some({
  ...topic,
  ...each(text, "source_branch target_branch sha"),
  ...each(id, "source_project_id target_project_id"),
  draft: flag,
});
const Pipeline = some({ id, ...each(text, "sha ref status source") });
const MergeRequest = ListedMergeRequest.extend({ head_pipeline: Pipeline.nullish() });
const Note = some({
  id,
  body: text,
  author: User,
  ...each(time, "created_at updated_at"),
  system: flag,
  ...each(flag.nullable(), "internal confidential"),
  position: some({ ...each(text, "new_path old_path"), ...each(id.nullable(), "new_line old_line") }),
});
const LabelEvent = some({
  id,
  user: User,
  created_at: time,
  label: some({ id, name: text }),
  action: z.enum(["add", "remove"]),
});
const Status = some({
  ...each(id, "id pipeline_id"),
  ...each(text, "sha ref status name"),
  ...each(maybeText, "target_url description"),
  allow_failure: flag,
});

const NONE = z.strictObject({});
const paged = (shape = {}) => some({ ...shape, ...each(z.coerce.number().int().min(1), "page per_page") });
const sort = z.enum(["asc", "desc"]);
const NoteBody = z.strictObject({ body: text.min(1) });
const PROJECT = "/projects/{project}";

/** Each route's parameters, and its answer. */
export const routes = {
  "GET /user": [NONE, User],
  "GET /personal_access_tokens/self": [NONE, some({ id, name: text, scopes: z.array(text) })],
  "GET /projects": [
    paged({
      ...each(z.stringbool(), "membership simple"),
      order_by: z.enum(["id", "name", "path", "created_at", "updated_at", "last_activity_at"]),
    }),
    z.array(some({ id, path_with_namespace: text })),
  ],
  [`GET ${PROJECT}/members/all/{id}`]: [NONE, some({ ...user, access_level: id })],
  [`GET ${PROJECT}/issues/{iid}`]: [NONE, Issue],
  [`GET ${PROJECT}/issues/{iid}/resource_label_events`]: [paged(), z.array(LabelEvent)],
  [`GET ${PROJECT}/{list}/{iid}/notes`]: [
    paged({ sort, order_by: z.enum(["created_at", "updated_at"]) }),
    z.array(Note),
  ],
  [`POST ${PROJECT}/{list}/{iid}/notes`]: [NoteBody, Note],
  [`PUT ${PROJECT}/{list}/{iid}/notes/{id}`]: [NoteBody, Note],
  [`GET ${PROJECT}/merge_requests`]: [
    paged({ sort, state: z.enum(["opened", "closed", "locked", "merged", "all"]), source_branch: text }),
    z.array(ListedMergeRequest),
  ],
  [`POST ${PROJECT}/merge_requests`]: [
    z.strictObject({ ...each(text, "title source_branch target_branch"), description: text.optional() }),
    MergeRequest,
  ],
  [`GET ${PROJECT}/merge_requests/{iid}`]: [NONE, MergeRequest],
  [`PUT ${PROJECT}/merge_requests/{iid}`]: [
    some({ ...each(text.min(1), "title target_branch"), description: text }).refine(
      (given) => Object.keys(given).length > 0,
    ),
    MergeRequest,
  ],
  [`GET ${PROJECT}/repository/commits/{sha}`]: [NONE, some({ id: text, parent_ids: z.array(text).nullable() })],
  [`GET ${PROJECT}/repository/commits/{sha}/statuses`]: [paged(each(text, "ref stage name")), z.array(Status)],
  [`GET ${PROJECT}/jobs/{id}/trace`]: [NONE, text],
};

/** The manual's payloads write times in both ways. */
const eitherTime = z.union([time, text.regex(/^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC$/)]);
const written = { id, ...each(eitherTime, "created_at updated_at"), action: text };
const labels = z.array(some({ id, title: text }));
const numbered = some({ id, iid: id, title: text });
const hook = (kinds, attributes, more = {}) =>
  z.strictObject({
    object_kind: z.enum(kinds),
    project: some({ id, path_with_namespace: text }),
    object_attributes: some(attributes),
    ...some(more).shape,
  });
const described = { ...written, iid: id, ...each(text, "title description state") };

export const Payload = z.union([
  hook(["issue", "work_item"], { ...described, type: text }, { labels }),
  hook(["merge_request"], { ...described, ...each(text, "source_branch target_branch") }, { labels }),
  hook(["note"], { ...written, ...each(text, "note noteable_type") }, { issue: numbered, merge_request: numbered }),
  hook(["pipeline"], { id, iid: id, ...each(text, "ref sha status source") }, { merge_request: numbered.nullable() }),
]);
