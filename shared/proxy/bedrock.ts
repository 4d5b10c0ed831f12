/** Claude Code speaks Bedrock's protocol itself, unsigned. The worker signs, and reads the usage from the answer. */

import { EventStreamCodec } from "@smithy/eventstream-codec";
import { MiB } from "../../schemas/limits.js";
import type { VendorRoute } from "../../schemas/settings/models.js";
import { describeError, TurnFailure } from "../base/errors.js";
import { sha256 } from "../base/hash.js";
import type { Outbound } from "../outbound/outbound.js";

export const EVENT_STREAM = "application/vnd.amazon.eventstream";
const MAX_EVENT_BYTES = 24 * MiB;
const PASSING = /^(internalServer|modelStreamError|modelTimeout|serviceUnavailable|throttling)Exception$/i;

const codec = new EventStreamCodec(
  (bytes: Uint8Array) => Buffer.from(bytes).toString(),
  (text: string) => Buffer.from(text),
);

type Signer = (url: URL, body: Buffer) => Promise<Record<string, string>>;

export function bedrockSigner(settings: NonNullable<VendorRoute["bedrock"]>, outbound: Outbound): Signer {
  // Loaded on first use: most workers never need them.
  const load = async (): Promise<import("@smithy/signature-v4").SignatureV4> => {
    const [{ SignatureV4 }, { Sha256 }, { awsCredentials }] = await Promise.all([
      import("@smithy/signature-v4"),
      import("@aws-crypto/sha256-js"),
      import("../outbound/aws.js"),
    ]);
    const credentials = awsCredentials(settings, outbound);
    return new SignatureV4({ service: "bedrock", region: settings.region, credentials, sha256: Sha256 });
  };
  let signer: ReturnType<typeof load> | undefined;
  return async ({ protocol, hostname, host, pathname, searchParams }, body) => {
    signer ??= load();
    const headers = { host, "x-amz-content-sha256": sha256(body) };
    const request = {
      method: "POST",
      protocol,
      hostname,
      path: pathname,
      query: Object.fromEntries(searchParams),
      headers,
    };
    const signed = await (await signer).sign(request).catch((error: unknown) => {
      throw new TurnFailure(
        "model_not_configured",
        `This worker has no AWS identity for Bedrock: ${describeError(error)}`,
      );
    });
    return signed.headers;
  };
}

export function encodeEvent(event: object): Buffer {
  const header = (value: string) => ({ type: "string", value }) as const;
  const headers = {
    ":message-type": header("event"),
    ":event-type": header("chunk"),
    ":content-type": header("application/json"),
  };
  const bytes = Buffer.from(JSON.stringify(event)).toString("base64");
  return Buffer.from(codec.encode({ headers, body: Buffer.from(JSON.stringify({ bytes })) }));
}

interface Frame {
  readonly bytes: Buffer;
  readonly body: Uint8Array;
  /** Its type, if the frame is an error. */
  readonly exception: string | undefined;
}

/** Reads Bedrock's binary stream, part by part. */
export class EventReader {
  private rest: Buffer = Buffer.alloc(0);

  *frames(part: Buffer): Generator<Frame> {
    this.rest = Buffer.concat([this.rest, part]);
    while (this.rest.length >= 4) {
      const length = this.rest.readUInt32BE();
      if (length > MAX_EVENT_BYTES) throw new Error("Bedrock's answer is not an event stream.");
      if (this.rest.length < length) return;
      const bytes = this.rest.subarray(0, length);
      const { headers, body } = codec.decode(bytes);
      this.rest = this.rest.subarray(length);
      const isException = headers[":message-type"]?.value === "exception";
      yield { bytes, body, exception: isException ? String(headers[":exception-type"]?.value) : undefined };
    }
  }

  /** Gives the Messages API's events, as JSON. */
  *push(part: Buffer): Generator<string> {
    for (const { body, exception } of this.frames(part)) {
      if (exception) yield JSON.stringify({ type: "error" });
      else yield Buffer.from(JSON.parse(Buffer.from(body).toString()).bytes ?? "", "base64").toString();
    }
  }
}

/**
 * Claude Code tries again when Anthropic reports overload inside a stream, but may end its turn at one of Bedrock's own
 * exceptions. So those that AWS says to try again are passed on in Anthropic's form.
 */
export async function* withRetryableErrors(parts: AsyncIterable<Buffer> | Iterable<Buffer>): AsyncGenerator<Buffer> {
  const reader = new EventReader();
  for await (const part of parts) {
    const frames = Array.from(reader.frames(part), ({ bytes, exception = "" }) =>
      PASSING.test(exception)
        ? encodeEvent({ type: "error", error: { type: "overloaded_error", message: `Bedrock sent ${exception}.` } })
        : bytes,
    );
    if (frames.length > 0) yield Buffer.concat(frames);
  }
}
