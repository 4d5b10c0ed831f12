/** The parts of a request to a gateway, for the client, the command line and the MCP tools. */
import { RefusedError } from "../base/errors.js";

/** Keeps each value one piece of the address, whatever it holds. */
export function at(parts: TemplateStringsArray, ...values: Array<string | number | undefined>): string {
  const pieces = values.map((value) => encodeURIComponent(value ?? ""));
  // A URL's parser would take these as steps up the path, even if they were escaped.
  if (pieces.some((piece) => /^\.\.?$/.test(piece)))
    throw new RefusedError("invalid_request", "An id cannot be only dots.");
  return String.raw(parts, ...pieces);
}

/** A query or a form. All but text is sent as JSON, and what is undefined or null is left out. */
export function paramsOf(fields: object): URLSearchParams {
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(fields)) {
    if (value !== undefined && value !== null)
      params.set(name, typeof value === "string" ? value : JSON.stringify(value));
  }
  return params;
}

export function withJson(method: string, body: object, headers: Record<string, string> = {}): RequestInit {
  return { method, headers: { "content-type": "application/json", ...headers }, body: JSON.stringify(body) };
}
