import type { FastifyError, FastifyReply, FastifyRequest } from "fastify";
import { hasZodFastifySchemaValidationErrors } from "fastify-type-provider-zod";
import type { RefusalCode } from "../../schemas/errors.js";
import { UnansweredError } from "../../shared/bus/bus.js";
import { RefusedError } from "../../shared/errors.js";
import type { Log } from "../../shared/service.js";

export class HttpError extends Error {
  constructor(
    readonly statusCode: number,
    message: string,
  ) {
    super(message);
  }
}

const REFUSAL_STATUS: Record<RefusalCode, number> = {
  invalid_request: 400,
  request_too_large: 400,
  unknown_version: 400,
  forbidden: 403,
  unknown_agent: 404,
  session_not_found: 404,
  run_not_found: 404,
  run_conflict: 409,
  not_paused: 409,
  queue_full: 429,
  factory_failed: 500,
};

/** Errors as AgentOS words them: `{detail}`. */
export function answerError(
  log: Log,
): (error: FastifyError, request: FastifyRequest, reply: FastifyReply) => FastifyReply {
  return (error, request, reply) => {
    if (hasZodFastifySchemaValidationErrors(error)) {
      const place = error.validationContext === "querystring" ? "query" : error.validationContext;
      const detail = error.validation.map(({ keyword, instancePath, message }) => ({
        type: keyword,
        loc: [place, ...instancePath.split("/").filter(Boolean)],
        msg: message,
        input: null,
      }));
      return reply.code(422).send({ detail });
    }
    if (error instanceof RefusedError)
      return reply.code(REFUSAL_STATUS[error.code]).send({ detail: error.message, code: error.code });
    const status = error instanceof UnansweredError ? 503 : (error.statusCode ?? 500);
    if (status === 500) log.error({ route: request.routeOptions.url, err: error }, "a request failed");
    return reply.code(status).send({ detail: error.message });
  };
}
