/** The unit of a channel: a type byte, a stream id and a length, then at most 64 KiB. */
import { KiB } from "../../schemas/limits.js";

export const FrameType = { open: 1, data: 2, end: 3, reset: 4, credit: 5 } as const;
export type FrameType = (typeof FrameType)[keyof typeof FrameType];

export const MAX_FRAME_BYTES = 64 * KiB;
const HEADER_BYTES = 9;

export interface Frame {
  readonly type: FrameType;
  readonly stream: number;
  readonly payload: Buffer;
}

/** The other side broke the protocol. The channel cannot be used any more. */
export class ProtocolError extends Error {}

export function encodeFrame(type: FrameType, stream: number, payload: Uint8Array = new Uint8Array()): Buffer {
  const frame = Buffer.allocUnsafe(HEADER_BYTES + payload.length);
  frame.writeUInt8(type, 0);
  frame.writeUInt32BE(stream, 1);
  frame.writeUInt32BE(payload.length, 5);
  frame.set(payload, HEADER_BYTES);
  return frame;
}

/** Cuts bytes into frames, however they arrive. It holds at most one unfinished frame. */
export class FrameParser {
  private rest: Buffer = Buffer.alloc(0);

  *push(bytes: Buffer): Generator<Frame> {
    this.rest = this.rest.length === 0 ? bytes : Buffer.concat([this.rest, bytes]);
    while (this.rest.length >= HEADER_BYTES) {
      const type = this.rest.readUInt8(0);
      const length = this.rest.readUInt32BE(5);
      if (type < FrameType.open || type > FrameType.credit || length > MAX_FRAME_BYTES) {
        throw new ProtocolError("The channel carried something that is not a frame.");
      }
      const end = HEADER_BYTES + length;
      if (this.rest.length < end) return;
      const frame = {
        type: type as FrameType,
        stream: this.rest.readUInt32BE(1),
        payload: this.rest.subarray(HEADER_BYTES, end),
      };
      this.rest = this.rest.subarray(end);
      yield frame;
    }
  }
}
