// Bedrock's InvokeModel routes in front of the scripted model, with the errors that AWS's API reference gives them.
import { createHash, createHmac } from "node:crypto";
import { text as readText } from "node:stream/consumers";
import { EventStreamCodec } from "@smithy/eventstream-codec";
import { EVENT_STREAM, encodeEvent } from "../../shared/proxy/bedrock.js";
import { answerFromScript } from "../../shared/scripted-model/scripted-model.js";

export const MADE_UP_AWS = {
  region: "eu-west-1",
  access_key_id: "MADEUPACCESSKEY",
  secret_access_key: "made-up-aws-secret-1b7e",
};
export const BEDROCK_MODEL = "eu.anthropic.claude-sonnet-4-5-20250929-v1:0";

/** Signature Version 4, worked out from AWS's description and without the library that the worker uses. */
function isSigned({ path, headers, body }) {
  const [, scope, names, signature] = /Credential=\w+\/(\S+), SignedHeaders=(\S+), Signature=(\w+)/.exec(
    headers.authorization,
  );
  const hash = (data) => createHash("sha256").update(data).digest("hex");
  const lines = names.split(";").map((name) => `${name}:${headers[name]}\n`);
  const canonical = ["POST", path.split("/").map(encodeURIComponent).join("/"), "", lines.join(""), names, hash(body)];
  const text = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, hash(canonical.join("\n"))].join("\n");
  const parts = [scope.split("/")[0], MADE_UP_AWS.region, "bedrock", "aws4_request", text];
  const mine = parts.reduce(
    (key, part) => createHmac("sha256", key).update(part).digest(),
    `AWS4${MADE_UP_AWS.secret_access_key}`,
  );
  return mine.toString("hex") === signature;
}

/** It has no `retry-after`, and no 529. */
function refusal(status, type, message) {
  const headers = { "content-type": "application/json", "x-amzn-errortype": type };
  return { status, headers, body: [JSON.stringify({ message })] };
}

const invalid = (message) => refusal(400, "ValidationException", message);

const codec = new EventStreamCodec(String, Buffer.from);

/** An error inside a stream is a frame of its own kind, and no event of the Messages API. */
function exceptionFrame() {
  const fields = {
    ":message-type": "exception",
    ":exception-type": "serviceUnavailableException",
    ":content-type": "application/json",
  };
  const headers = Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, { type: "string", value }]));
  const message = "Bedrock is unable to process your request.";
  return Buffer.from(codec.encode({ headers, body: Buffer.from(JSON.stringify({ message })) }));
}

async function* framesOf(parts) {
  for await (const part of parts) {
    for (const [, data] of part.toString().matchAll(/^data: (.*)$/gm)) {
      const event = JSON.parse(data);
      yield event.type === "error" ? exceptionFrame() : encodeEvent(event);
    }
  }
}

/** Bedrock has the model, and whether to stream, in its path. */
export function asMessagesCall({ path, text }) {
  const [, , model, action] = path.split("/");
  return JSON.stringify({ ...JSON.parse(text), model: decodeURIComponent(model), stream: action.endsWith("-stream") });
}

export async function answerAsBedrock(request) {
  if (!isSigned(request)) return refusal(403, "InvalidSignatureException", "The signature does not match.");
  const stream = request.path.endsWith("-stream");
  const sent = JSON.parse(request.body);
  const extra = ["model", "stream"].find((key) => key in sent);
  if (extra) return invalid(`${extra}: Extra inputs are not permitted`);
  if (sent.anthropic_version !== "bedrock-2023-05-31") return invalid("Invalid API version");
  const body = Buffer.from(asMessagesCall(request));
  const answer = answerFromScript({ path: "/v1/messages", body });
  if (answer.status === 429) return refusal(429, "ThrottlingException", "Too many requests, please wait.");
  if (answer.status === 529) return refusal(503, "ServiceUnavailableException", "The service isn't available.");
  if (answer.status === 400) {
    const { message } = JSON.parse(await readText(answer.body)).error;
    return invalid(message.startsWith("prompt is too long") ? "Input is too long for requested model." : message);
  }
  return stream ? { status: 200, headers: { "content-type": EVENT_STREAM }, body: framesOf(answer.body) } : answer;
}
