/** Bounds the bytes of all the forms that one gateway holds at once. */
import type { FastifyReply, FastifyRequest } from "fastify";
import { KiB } from "../../../schemas/limits.js";
import { HttpError } from "../http-errors.js";
import { onDisconnect } from "./server-events.js";

/** A form of up to this size is not counted, so uploads cannot crowd out prompts, answers and resumes. */
const SMALL_FORM_BYTES = 64 * KiB;

const releases = new WeakMap<FastifyRequest, () => void>();

export class FormRoom {
  private heldBytes = 0;

  constructor(private readonly maxBytes: number) {}

  /** Call it before the body is read. A form that comes alone always has room. */
  reserve(request: FastifyRequest, reply: FastifyReply, bodyLimit: number): void {
    const { "content-length": declared = 0, "transfer-encoding": chunked } = request.headers;
    const bytes = chunked ? bodyLimit : Math.min(Number(declared), bodyLimit);
    if (bytes <= SMALL_FORM_BYTES) return;
    if (this.heldBytes > 0 && this.heldBytes + bytes > this.maxBytes) {
      throw new HttpError(
        503,
        "The gateway is receiving too many uploads, and queued nothing. Try again, or raise gateway.max_held_form_bytes.",
      );
    }
    this.heldBytes += bytes;
    releases.set(request, () => {
      releases.delete(request);
      this.heldBytes -= bytes;
    });
    onDisconnect(reply.raw, () => releases.get(request)?.());
  }
}

/** An answer may go on for hours, and must not keep its request's attachments alive. */
export function releaseForm(request: FastifyRequest): void {
  request.body = undefined;
  releases.get(request)?.();
}
