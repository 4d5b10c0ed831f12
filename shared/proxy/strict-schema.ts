/**
 * Codex sends every `output_schema` as strict, and OpenAI takes only a small part of JSON Schema in that way. Any other
 * schema is sent on unchanged, but not as strict. The runtime checks the answer either way.
 */
const MAX_DEPTH = 10;
const MAX_PROPERTIES = 5000;
const MAX_CHOICES = 1000;
const FORMATS = new Set("date-time time date duration email hostname ipv4 ipv6 uuid".split(" "));
const KEYWORDS = new Set(
  `type title description enum const anyOf $ref $defs definitions $schema properties required additionalProperties items
  pattern format minLength maxLength multipleOf minimum maximum exclusiveMinimum exclusiveMaximum minItems maxItems`.split(
    /\s+/,
  ),
);

interface Schema {
  readonly type?: unknown;
  readonly enum?: unknown[];
  readonly format?: string;
  readonly $ref?: string;
  readonly anyOf?: Schema[];
  readonly items?: Schema;
  readonly required?: string[];
  readonly additionalProperties?: unknown;
  readonly properties?: Record<string, Schema>;
  readonly $defs?: Record<string, Schema>;
  readonly definitions?: Record<string, Schema>;
}

/** Why OpenAI would refuse this schema as a strict one, if it would. */
export function strictObjection(root: Schema): string | undefined {
  if (root.anyOf) return "anyOf is not permitted at the top level.";
  const waiting: Array<[Schema, number]> = [[root, 1]];
  let [properties, choices] = [0, 0];
  for (const [schema, depth] of waiting) {
    const objection = depth > MAX_DEPTH ? `It has over ${MAX_DEPTH} levels.` : ownObjection(schema);
    if (objection) return objection;
    const members = Object.values(schema.properties ?? {});
    properties += members.length;
    choices += schema.enum?.length ?? 0;
    const defined = Object.values({ ...schema.$defs, ...schema.definitions });
    for (const inner of [members, defined, schema.anyOf ?? [], schema.items ?? []].flat())
      waiting.push([inner, depth + 1]);
  }
  if (properties > MAX_PROPERTIES) return `It has over ${MAX_PROPERTIES} properties.`;
  return choices > MAX_CHOICES ? `It has over ${MAX_CHOICES} enum values.` : undefined;
}

function ownObjection(schema: Schema): string | undefined {
  if (schema?.constructor !== Object) return "Each schema must be an object.";
  const keywords = Object.keys(schema);
  const unknown = keywords.find((keyword) => !KEYWORDS.has(keyword));
  if (unknown) return `'${unknown}' is not permitted.`;
  if (schema.$ref && !/^#(\/(\$defs|definitions)\/[^/]+)?$/.test(schema.$ref))
    return "A reference can only point to the root or to one of its definitions.";
  if (schema.$ref) return keywords.length > 1 ? "$ref cannot have keywords beside it." : undefined;
  if (!schema.type && !schema.anyOf) return "Each schema must have a 'type' key.";
  if (schema.format && !FORMATS.has(schema.format)) return `'${schema.format}' is not a valid format.`;
  const types = [schema.type].flat();
  if (types.includes("array") && schema.items?.constructor !== Object) return "An array schema must have 'items'.";
  if (!types.includes("object")) return undefined;
  if (schema.additionalProperties !== false)
    return "'additionalProperties' is required to be supplied and to be false.";
  const required = new Set([schema.required ?? []].flat());
  const names = Object.keys(schema.properties ?? {});
  const isComplete = schema.properties && names.length === required.size && names.every((name) => required.has(name));
  return isComplete ? undefined : "'required' must be an array of every key in 'properties'.";
}

/** The body of a call to OpenAI's Responses API, as the vendor will take it. */
export function withAcceptableFormat(body: Buffer): Buffer {
  if (!body.includes('"json_schema"')) return body;
  const request = JSON.parse(body.toString());
  const format = request.text?.format;
  if (!format?.strict || !format.schema || !strictObjection(format.schema)) return body;
  format.strict = false;
  return Buffer.from(JSON.stringify(request));
}
