/**
 * Follows a restore: gives each entry its time and its mode, and stamps it for the next capture. A folder's files are
 * finished as soon as they are whole, while others are still being written.
 */
import { basename, dirname } from "node:path";
import { type ByteString, SkimmedListing } from "../../../shared/checkpoint/tree.js";
import { type LiveDirectory, setStamp } from "./live-tree.js";
import type { Stamper, Wanted } from "./stamper.js";

/** Bounds what is held in memory for one exchange with the stamper. */
const BATCH_ENTRIES = 1000;

export type Located = readonly [path: ByteString, directory: LiveDirectory];

/** An entry, and where its stamp belongs. */
interface Job extends Wanted {
  readonly stamps: number[];
  readonly place: number;
  /** Its mode puts all that lies below it out of reach. */
  readonly isClosed?: boolean;
}

export class Finisher {
  private readonly whole: Located[] = [];
  private working: Promise<void> = Promise.resolve();

  constructor(private readonly stamper: Pick<Stamper, "stamp">) {}

  /** Nothing will touch this folder's entries again, apart from the folders among them. */
  add(folder: Located): void {
    if (this.whole.push(folder) > 1) return;
    this.working = this.working.then(() => this.finish(filesIn(this.whole.splice(0))));
    this.working.catch(() => {});
  }

  /** Call this once all folders have been added. `linked` has all that hold a hard link. */
  async end(trees: ReadonlyMap<ByteString, LiveDirectory>, linked: readonly Located[]): Promise<void> {
    await this.working;
    // Setting a time through one link has outdated the stamp of another.
    await this.finish(onlyStamped(filesIn(linked)));
    await this.finish(foldersOf(trees));
  }

  private async finish(jobs: Iterable<Job>): Promise<void> {
    let batch: Job[] = [];
    const stampBatch = async (): Promise<void> => {
      for (const [at, stamp] of (await this.stamper.stamp(batch)).entries()) {
        const { stamps, place } = batch[at] as Job;
        setStamp(stamps, place, stamp);
      }
      batch = [];
    };
    for (const job of jobs) {
      // A batch may be done twice, so none closes a folder after work that lies below it.
      if (job.isClosed || batch.length === BATCH_ENTRIES) await stampBatch();
      batch.push(job);
    }
    await stampBatch();
  }
}

function* filesIn(folders: readonly Located[]): Generator<Job> {
  for (const [folder, { listing, stamps }] of folders) {
    const children = new SkimmedListing(listing);
    for (let place = 0; place < children.names.length; place++) {
      const kind = children.kind(place);
      if (kind === "directory") continue;
      const name = children.names[place] as ByteString;
      const mode = kind === "symlink" ? undefined : children.mode(place);
      yield { folder, name, mtimeNs: children.mtimeNs(place), mode, stamps, place };
    }
  }
}

function* onlyStamped(jobs: Iterable<Job>): Generator<Job> {
  for (const job of jobs) yield { ...job, mtimeNs: undefined };
}

/** Each after all that lie below it: once a folder has its own mode, it may be closed to us. */
function* foldersOf(trees: ReadonlyMap<ByteString, LiveDirectory>): Generator<Job> {
  const all: Located[] = [...trees];
  for (const [path, { subdirectories }] of all) {
    for (const [name, below] of subdirectories ?? []) all.push([`${path}/${name}`, below]);
  }
  for (const [path, { entry, stamps }] of all.reverse()) {
    const { mtimeNs, mode } = entry;
    const place = stamps.length / 3 - 1;
    const isClosed = (mode & 0o100) === 0;
    yield { folder: dirname(path), name: basename(path), mtimeNs, mode, stamps, place, isClosed };
  }
}
