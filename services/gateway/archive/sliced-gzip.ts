/**
 * Gzip that spends no time on what is compressed already, such as a repository's packs. Each slice is a gzip member of
 * its own. Slices have a fixed size, so the same bytes give the same result however they arrive, as a retry needs.
 */
import { promisify } from "node:util";
import { deflateRawSync, gzip } from "node:zlib";
import { KiB, MiB } from "../../../schemas/limits.js";

const SLICE_BYTES = MiB;
const SAMPLES = 8;
const SAMPLE_BYTES = KiB;
/** Bytes that a sample must lose, as a share of it. */
const MIN_SAVING = 0.2;

export async function* gzipInSlices(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let earlier: Promise<Buffer> | undefined;
  for await (const slice of slicesOf(source)) {
    // One is compressed while the next is read.
    const packed = promisify(gzip)(slice, { level: shrinks(slice) ? 1 : 0, chunkSize: SLICE_BYTES + KiB });
    packed.catch(() => {});
    if (earlier) yield await earlier;
    earlier = packed;
  }
  if (earlier) yield await earlier;
}

async function* slicesOf(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let [slice, filled] = [Buffer.allocUnsafe(SLICE_BYTES), 0];
  for await (const bytes of source) {
    for (let taken = 0; taken < bytes.length; ) {
      const copied = bytes.copy(slice, filled, taken);
      taken += copied;
      filled += copied;
      if (filled < SLICE_BYTES) continue;
      yield slice;
      [slice, filled] = [Buffer.allocUnsafe(SLICE_BYTES), 0];
    }
  }
  if (filled > 0) yield slice.subarray(0, filled);
}

function shrinks(slice: Buffer): boolean {
  const starts = Array.from({ length: SAMPLES }, (_, at) => Math.floor((at * slice.length) / SAMPLES));
  const sample = Buffer.concat(starts.map((start) => slice.subarray(start, start + SAMPLE_BYTES)));
  return deflateRawSync(sample, { level: 1 }).length < sample.length * (1 - MIN_SAVING);
}
