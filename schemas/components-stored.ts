/** Stored components: AgentOS's bodies and answers, and the call that carries a change to the scheduler. */
import { z } from "zod";
import { Count, Id, JsonObject, message } from "./ids.js";
import { ComponentType, Metadata, Refused } from "./requests.js";

export const Version = z.number().int().positive().max(2_000_000_000);
const Stage = z.enum(["draft", "published"]);
const Name = z.string().min(1).max(256);
const Prose = z.string().max(4096).nullish();

/** The write happens only if the component still has these versions. */
export const Guard = z.object({ latest_version: Count.nullish(), current_version: Count.nullish() }).nullish();
export type Guard = z.infer<typeof Guard>;

const versionNotes = { label: z.string().max(256).nullish(), notes: Prose };
const newVersion = { ...versionNotes, stage: Stage.default("draft"), set_current: z.boolean().default(true) };

export const NewComponent = z.object({
  name: Name,
  component_type: ComponentType,
  component_id: Id.nullish(),
  description: Prose,
  metadata: Metadata.nullish(),
  config: JsonObject.nullish(),
  ...newVersion,
});
export type NewComponent = z.infer<typeof NewComponent>;

export const ComponentEdit = z.object({
  name: Name.optional(),
  description: Prose,
  metadata: Metadata.nullish(),
  current_version: Version.nullish(),
  guard: Guard,
});

export const NewVersion = z.object({ config: JsonObject, ...newVersion, guard: Guard });
export type NewVersion = z.infer<typeof NewVersion>;

export const VersionEdit = z.object({
  config: JsonObject.nullish(),
  ...versionNotes,
  stage: Stage.nullish(),
  guard: Guard,
});
export type VersionEdit = z.infer<typeof VersionEdit>;

export const Guarded = z.object({ guard: Guard });

const times = { created_at: Count, updated_at: Count };

export const StoredComponent = z.object({
  component_id: Id,
  component_type: ComponentType,
  name: z.string(),
  description: z.string().nullable(),
  /** The owner. A component without one is shared. */
  user_id: Id.nullable(),
  current_version: Version.nullable(),
  latest_version: Count,
  metadata: JsonObject.nullable(),
  ...times,
  deleted_at: Count.nullable(),
});
export type StoredComponent = z.infer<typeof StoredComponent>;

export const StoredVersion = z.object({
  component_id: Id,
  version: Version,
  stage: Stage,
  config: JsonObject,
  label: z.string().nullable(),
  notes: z.string().nullable(),
  ...times,
});
export type StoredVersion = z.infer<typeof StoredVersion>;

export const ComponentChange = z.discriminatedUnion("kind", [
  NewComponent.extend({ kind: z.literal("create") }),
  ComponentEdit.extend({ kind: z.literal("edit") }),
  Guarded.extend({ kind: z.enum(["archive", "restore"]) }),
  NewVersion.extend({ kind: z.literal("add_version") }),
  VersionEdit.extend({ kind: z.literal("edit_version"), version: Version }),
  Guarded.extend({ kind: z.literal("delete_version"), version: Version }),
]);
export type ComponentChange = z.infer<typeof ComponentChange>;

export const ComponentCommand = message("component.change", {
  component_id: Id,
  /** The user to whose components the caller is confined, or null for a caller who may change any. */
  confined_to: Id.nullable(),
  change: ComponentChange,
});
export type ComponentCommand = z.infer<typeof ComponentCommand>;

export const ComponentChanged = z.object({ component: StoredComponent, version: StoredVersion.nullable() });
export type ComponentChanged = z.infer<typeof ComponentChanged>;

export const ComponentReply = z.union([Refused, ComponentChanged]);
