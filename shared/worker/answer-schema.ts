/**
 * Both vendors take only a schema whose root is plainly an object. Any other, such as a list or a union, is asked for
 * as the one field of an object, and its answer is taken out again.
 */
import type { z } from "zod";
import type { JsonObject } from "../../schemas/ids.js";

type Json = z.core.util.JSONType;

const FIELD = "answer";
const NOT_AT_THE_ROOT = ["anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref"];
/** These stay at the root, so the references into them still hold. */
const TO_DEFINITIONS = /^#\/(\$defs|definitions)\//;

function needsWrapping(schema: JsonObject): boolean {
  return schema.type !== "object" || NOT_AT_THE_ROOT.some((keyword) => keyword in schema);
}

function moveReference(key: string, value: unknown): unknown {
  const isMoved = key === "$ref" && typeof value === "string" && /^#(\/|$)/.test(value) && !TO_DEFINITIONS.test(value);
  return isMoved ? `#/properties/${FIELD}${value.slice(1)}` : value;
}

export function schemaForVendor(schema: JsonObject): JsonObject {
  if (!needsWrapping(schema)) return schema;
  const { $schema, $id, $defs, definitions, ...inner } = JSON.parse(JSON.stringify(schema), moveReference);
  const ofRoot = Object.entries({ $schema, $id, $defs, definitions }).filter(([, value]) => value !== undefined);
  return {
    ...Object.fromEntries(ofRoot),
    type: "object",
    properties: { [FIELD]: inner },
    required: [FIELD],
    additionalProperties: false,
  };
}

/** `given` has been checked against `schemaForVendor(schema)`. */
export function answerForUser(schema: JsonObject, given: Json | undefined): Json | undefined {
  return needsWrapping(schema) ? (given as JsonObject | null | undefined)?.[FIELD] : given;
}
