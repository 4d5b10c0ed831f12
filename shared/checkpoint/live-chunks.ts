import { setImmediate as breathe } from "node:timers/promises";
import { ChunkCounts } from "./chunk-table.js";
import { digestOf } from "./chunks.js";
import type { CheckpointReader } from "./reader.js";
import type { DirectoryEntry } from "./tree.js";

const CONTENT = 1;
const STRUCTURE = 2;
/** Entries between two pauses, in which the process serves its turns. */
const STEPS_PER_PAUSE = 2048;

/** The chunks that some checkpoints need. A directory that they share is walked once. */
export class LiveChunks {
  private readonly kinds = new ChunkCounts();
  private readonly walked = new ChunkCounts();
  private steps = 0;

  constructor(private readonly signal?: AbortSignal) {}

  has(hash: string): boolean {
    return this.kinds.get(hash) > 0;
  }

  /** Whether the chunk is a manifest, or part of a listing. */
  isStructure(hash: string): boolean {
    return this.kinds.get(hash) === STRUCTURE;
  }

  /** Where this throws, the set is incomplete and must not be used. */
  async add(reader: CheckpointReader, checkpoint: string): Promise<void> {
    const { workspace, home, conversations } = await reader.manifest(checkpoint);
    this.mark(checkpoint, STRUCTURE);
    for (const root of [workspace, home, ...conversations.values()]) await this.walk(reader, root);
  }

  private async walk(reader: CheckpointReader, directory: DirectoryEntry): Promise<void> {
    if (this.walked.add(digestOf(directory.chunks), 1) > 0) return;
    for (const { hash } of directory.chunks) this.mark(hash, STRUCTURE);
    for (const entry of await reader.entries(directory)) {
      if (++this.steps % STEPS_PER_PAUSE === 0) await breathe(undefined, { signal: this.signal });
      if (entry.kind === "directory") await this.walk(reader, entry);
      if (entry.kind === "file") for (const { hash } of entry.chunks) this.mark(hash, CONTENT);
    }
  }

  private mark(hash: string, kind: number): void {
    const before = this.kinds.get(hash);
    if (kind > before) this.kinds.add(hash, kind - before);
  }
}
