import { z } from "zod";
import { Count, Id } from "../ids.js";

/** Clients send an empty field for one that they have no value for. */
function unlessBlank(value: unknown): unknown {
  return value === "" || value === null ? undefined : value;
}

export function blankAsAbsent<Schema extends z.ZodType>(schema: Schema) {
  return z.preprocess(unlessBlank, schema.optional()).optional();
}

export const OptionalId = blankAsAbsent(Id);

/** Text in a form, or a boolean on a socket. */
export const Flag = z.union([z.boolean(), z.stringbool()], { error: "must be true or false" });

export function flagOr(fallback: boolean) {
  return z.preprocess(unlessBlank, Flag.default(fallback)).default(fallback);
}

/** A query parameter that may be given several times, or once with commas. */
export function repeated<Schema extends z.ZodType>(item: Schema, normalise: (text: string) => string) {
  const split = (value: unknown): string[] => [value].flat().join(",").split(",").filter(Boolean).map(normalise);
  return z.preprocess(split, z.array(item)).optional();
}

export const Paging = z.object({
  limit: z.coerce.number().int().min(1).max(1000).default(20),
  page: z.coerce.number().int().min(1).max(1_000_000).default(1),
  sort_order: z.enum(["asc", "desc"]).default("desc"),
});
export type Paging = z.infer<typeof Paging>;

export const PageMeta = z.object({
  page: Count,
  limit: Count,
  total_pages: Count,
  total_count: Count,
  total_is_exact: z.boolean().describe("False where counting stopped, 10,000 rows past this page."),
  search_time_ms: z.number(),
});
export type Page<Row> = { data: Row[]; meta: z.infer<typeof PageMeta> };

export function pageOf<Row extends z.ZodType>(row: Row) {
  return z.object({ data: z.array(row), meta: PageMeta });
}

export const ErrorBody = z.object({
  detail: z.union([z.string(), z.array(z.object({ type: z.string(), loc: z.array(z.string()), msg: z.string() }))]),
  code: z.string(),
});

export const Fields = z.record(z.string(), z.unknown());

/** A run or session has the id of its kind of component. */
export const componentIds = {
  agent_id: z.string().optional(),
  team_id: z.string().optional(),
  workflow_id: z.string().optional(),
};
