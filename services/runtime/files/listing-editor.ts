import { ByteWriter, ownCopy } from "../../../shared/checkpoint/bytes.js";
import {
  type ByteString,
  type Entry,
  encodeEntry,
  LISTING_VERSION,
  SkimmedListing,
} from "../../../shared/checkpoint/tree.js";
import type { KnownChunks, LiveDirectory } from "./live-tree.js";

const EMPTY = Buffer.alloc(0);

/** Turns a directory's earlier listing into its present one, name by name in order. Nothing is copied until one differs. */
export class ListingEditor {
  readonly earlier: SkimmedListing;
  private writer: ByteWriter | undefined;
  /** The earlier entries from `unwritten` up to `next` are kept, and have yet to be copied. */
  private unwritten = 0;
  private next = 0;

  constructor(
    private readonly previous: LiveDirectory | undefined,
    private readonly known: KnownChunks,
  ) {
    this.earlier = new SkimmedListing(previous?.listing ?? EMPTY);
  }

  /** Drops the earlier entries before this name, and returns its earlier place, or -1. Follow it with `keep` or `put`. */
  seek(name: ByteString): number {
    const { names } = this.earlier;
    while (this.next < names.length && (names[this.next] as ByteString) < name) this.drop();
    return names[this.next] === name ? this.next : -1;
  }

  keep(): void {
    this.next++;
  }

  put(place: number, entry: Entry): void {
    const encoded = encodeEntry(entry);
    if (place >= 0 && encoded.equals(this.earlier.span(place, place + 1))) {
      this.keep();
      return;
    }
    this.flush().bytes(encoded);
    if (place >= 0) this.unwritten = ++this.next;
  }

  /** Gives up the chunks of an earlier entry, and of all below it. */
  release(place: number): void {
    if (place < 0) return;
    const directory = this.previous?.subdirectories?.get(this.earlier.names[place] as ByteString);
    if (directory) this.known.releaseTree(directory);
    else this.known.release(this.earlier.entry(place));
  }

  /** The earlier listing itself, where nothing differs. */
  finish(): Buffer {
    while (this.next < this.earlier.names.length) this.drop();
    if (!this.writer) return this.earlier.bytes;
    const listing = this.flush().finish();
    // A copy, since the writer's buffer has room to spare.
    return listing.length === 1 ? EMPTY : ownCopy(listing);
  }

  private drop(): void {
    this.release(this.next);
    this.flush();
    this.unwritten = ++this.next;
  }

  private flush(): ByteWriter {
    this.writer ??= new ByteWriter().uint(LISTING_VERSION, 1);
    if (this.unwritten < this.next) this.writer.bytes(this.earlier.span(this.unwritten, this.next));
    this.unwritten = this.next;
    return this.writer;
  }
}
