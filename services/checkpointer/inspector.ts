/** Tells which checkpoints would restore from what the store holds now. It reads each pack once, and changes nothing. */
import type { CheckpointLocation, PackRef } from "../../schemas/checkpoint.js";
import type { GoodPoint } from "../../schemas/storage.js";
import { DamagedError } from "../../shared/checkpoint/bytes.js";
import { LiveChunks } from "../../shared/checkpoint/live-chunks.js";
import { PackSource } from "../../shared/checkpoint/pack-source.js";
import { CheckpointReader } from "../../shared/checkpoint/reader.js";
import { readWholePack, verifyTrees } from "../../shared/checkpoint/verify.js";
import { locateCheckpoint } from "../../shared/db/reads.js";
import type { UpkeepParts } from "./parts.js";

export interface PackDamage {
  readonly reason: string;
  /** The offsets of the damaged blocks. Null where the pack cannot be opened, which stops every restore that lists it. */
  readonly blocks: readonly number[] | null;
}

const POINTS_PER_PAGE = 100;

/** The reason, where `work` meets damage. A store that does not answer is no damage, and throws. */
function damageOf(work: Promise<unknown>): Promise<string | undefined> {
  return work.then(
    () => undefined,
    (error: unknown) => (error instanceof DamagedError ? error.message : Promise.reject(error)),
  );
}

export class Inspector {
  private readonly packs = new Map<string, PackDamage | undefined>();
  /** Its own, since the service's may remember what the store has lost. */
  private readonly source: PackSource;

  constructor(private readonly parts: UpkeepParts) {
    this.source = new PackSource(parts.source.read);
  }

  async pack(pack: PackRef): Promise<PackDamage | undefined> {
    if (!this.packs.has(pack.id)) this.packs.set(pack.id, await this.readPack(pack));
    return this.packs.get(pack.id);
  }

  /**
   * Why the checkpoint would not restore, or undefined where it would or has expired. Its references were proved when it
   * was committed, and are followed again only with `walk`.
   */
  async checkpoint(id: string, walk = false): Promise<string | undefined> {
    for (let location = await locateCheckpoint(this.parts.db, id); location; ) {
      const reason = await this.inspect(location, walk);
      if (reason === undefined) return undefined;
      // Its packs may have been rewritten and deleted meanwhile.
      const now = await locateCheckpoint(this.parts.db, id);
      if (JSON.stringify(now) === JSON.stringify(location)) return reason;
      location = now;
    }
    return undefined;
  }

  /** The session's newest recovery point that is kept and whole. */
  async lastGood(sessionId: string, damaged?: string): Promise<GoodPoint | null> {
    for (let before: number | undefined = 2 ** 31 - 1; before !== undefined; ) {
      const points: Array<GoodPoint & { seq: number; checkpoint: string | null }> = await this.parts.db.query(
        `select seq, id as recovery_point, run_id, checkpoint from recovery_points p
         where session_id = $1 and seq < $2 and (checkpoint is null or exists (select from checkpoints where id = p.checkpoint))
         order by seq desc limit $3`,
        [sessionId, before, POINTS_PER_PAGE],
      );
      for (const { recovery_point, run_id, checkpoint } of points) {
        if (checkpoint === damaged) continue;
        if (checkpoint === null || !(await this.checkpoint(checkpoint, true))) return { recovery_point, run_id };
      }
      before = points[POINTS_PER_PAGE - 1]?.seq;
    }
    return null;
  }

  private async readPack(pack: PackRef): Promise<PackDamage | undefined> {
    this.parts.signal.throwIfAborted();
    const reading = readWholePack(this.source.read, pack);
    let reason = await damageOf(reading);
    if (reason) return { reason, blocks: null };
    const { index, decode } = await reading;
    const blocks: number[] = [];
    for (const block of index.blocks) {
      const found = await damageOf(decode(block));
      if (found) blocks.push(block.offset);
      reason ??= found;
    }
    return reason ? { reason, blocks } : undefined;
  }

  private async inspect({ id, packs }: CheckpointLocation, walk: boolean): Promise<string | undefined> {
    this.parts.signal.throwIfAborted();
    const harmed: Array<{ pack: PackRef; reason: string; blocks: readonly number[] }> = [];
    for (const pack of packs) {
      const damage = await this.pack(pack);
      if (damage?.blocks === null) return damage.reason;
      if (damage) harmed.push({ pack, reason: damage.reason, blocks: damage.blocks });
    }
    if (harmed.length === 0 && !walk) return undefined;
    const follow = async (): Promise<void> => {
      const reader = await CheckpointReader.open(this.source, packs);
      if (walk) await verifyTrees(reader, await reader.manifest(id), undefined);
      if (harmed.length === 0) return;
      // A restore reads only the blocks that it needs, so damage to the others does not touch it.
      const live = new LiveChunks(this.parts.signal);
      await live.add(reader, id);
      for (const { pack, reason, blocks } of harmed) {
        const lost = (await this.source.index(pack)).blocks.filter(({ offset }) => blocks.includes(offset));
        if (lost.some((block) => block.chunks().some(({ hash }) => live.has(hash)))) throw new DamagedError(reason);
      }
    };
    return damageOf(follow());
  }
}
