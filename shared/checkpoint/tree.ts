/**
 * Directories. A listing is a version byte and its entries in name order, and is cut into chunks as a file is.
 * Every value has one encoding, and decoding refuses whatever a restore could not write safely.
 */
import { MiB } from "../../schemas/limits.js";
import { asBuffer } from "../base/codec.js";
import { ByteReader, ByteWriter } from "./bytes.js";
import { type Chunk, MAX_CHUNK_BYTES, MIN_CHUNK_BYTES, sizeOf } from "./chunks.js";

/** Names, paths and link targets are bytes. In memory each byte is one character, as latin1 reads them. */
export type ByteString = string;

export const LISTING_VERSION = 1;
export const MAX_LISTING_BYTES = 64 * MiB;
/** Below a tree's root. With the root's own path in front, it still fits Linux's limit. */
export const MAX_PATH_BYTES = 3968;
/** Enough for 8 GiB of any content, and about 24 GiB of most. */
export const MAX_FILE_CHUNKS = 2 ** 18;
const PAGE_BYTES = 4096;
/** tmpfs keeps a shorter target in the link's inode, and gives any other a page. */
const LONG_TARGET_BYTES = 128;
/** An entry's kind, mode and time. */
const FIXED_FIELD_BYTES = 15;
const NANOS = 1_000_000_000n;
/** About 31,000 years either way: all that `utimes` takes without rounding seconds. */
export const MAX_TIME_NS = 10n ** 12n * NANOS;

interface Common {
  readonly name: ByteString;
  /** The twelve permission bits. */
  readonly mode: number;
  readonly mtimeNs: bigint;
  /** Entries of one tree that are equal apart from their names, and share this id, are hard links. 16 bytes in hex. */
  readonly link: string | null;
}

export interface FileEntry extends Common {
  readonly kind: "file";
  readonly chunks: readonly Chunk[];
}

export interface DirectoryEntry extends Common, Totals {
  readonly kind: "directory";
  /** Of its listing. An empty directory has none. */
  readonly chunks: readonly Chunk[];
}

export interface SymlinkEntry extends Common {
  readonly kind: "symlink";
  readonly target: ByteString;
}

export interface FifoEntry extends Common {
  readonly kind: "fifo";
}

export type Entry = FileEntry | DirectoryEntry | SymlinkEntry | FifoEntry;

/** All that lies below a directory. They bound a walk before it starts, however often a listing is shared. */
export interface Totals {
  readonly entries: number;
  /** With each file rounded up to whole pages, as it will be when restored. */
  readonly bytes: number;
}

const KINDS = ["file", "directory", "symlink", "fifo"] as const;

export function roomFor(size: number): number {
  return Math.ceil(size / PAGE_BYTES) * PAGE_BYTES;
}

export function roomForLink(targetBytes: number): number {
  return targetBytes < LONG_TARGET_BYTES ? 0 : PAGE_BYTES;
}

export function totalsOf(listing: Iterable<Entry>): Totals {
  let entries = 0;
  let bytes = 0;
  for (const entry of listing) {
    entries += 1 + (entry.kind === "directory" ? entry.entries : 0);
    if (entry.kind === "directory") bytes += entry.bytes;
    if (entry.kind === "file") bytes += roomFor(sizeOf(entry.chunks));
    if (entry.kind === "symlink") bytes += roomForLink(entry.target.length);
  }
  return { entries, bytes };
}

export function toByteString(text: string): ByteString {
  return Buffer.from(text).toString("latin1");
}

/** For people. Bytes that are not UTF-8 become U+FFFD. */
export function displayPath(path: ByteString): string {
  return Buffer.from(path, "latin1").toString();
}

export function childPath(parent: ByteString, name: ByteString): ByteString {
  return parent === "" ? name : `${parent}/${name}`;
}

/** `listing` must be in name order. */
export function encodeListing(listing: Iterable<Entry>): Buffer {
  const writer = new ByteWriter().uint(LISTING_VERSION, 1);
  for (const entry of listing) writeEntry(writer, entry);
  const bytes = writer.finish();
  return bytes.length === 1 ? Buffer.alloc(0) : bytes;
}

export function decodeListing(bytes: Buffer): Entry[] {
  return [...readListing(bytes)];
}

export function findEntry(listing: Iterable<Entry>, name: ByteString): Entry | undefined {
  for (const entry of listing) if (entry.name >= name) return entry.name === name ? entry : undefined;
  return undefined;
}

/** Throws when it comes to an entry that is not valid. */
export function* readListing(bytes: Buffer): Generator<Entry, undefined> {
  if (bytes.length === 0) return;
  const reader = new ByteReader(bytes, "A directory listing");
  reader.expect(reader.uint(1) === LISTING_VERSION, "has an unknown version");
  let previous = "";
  do {
    const entry = readEntry(reader);
    const { name } = entry;
    reader.expect(
      name !== "." && name !== ".." && !name.includes("/") && !name.includes("\0"),
      "holds a forbidden name",
    );
    reader.expect(name > previous, "holds a name that is empty, repeated or out of order");
    previous = name;
    yield entry;
  } while (reader.remaining > 0);
}

/** A listing that is known to be valid, as its names and the bytes of each entry. Little else is decoded. */
export class SkimmedListing {
  readonly names: ByteString[] = [];
  private readonly starts: number[] = [];

  constructor(readonly bytes: Buffer) {
    for (let at = 1; at < bytes.length; ) {
      this.starts.push(at);
      const nameEnd = at + 1 + (bytes[at] as number);
      this.names.push(bytes.toString("latin1", at + 1, nameEnd));
      const kind = KINDS[bytes[nameEnd] as number];
      at = nameEnd + FIXED_FIELD_BYTES + (bytes[nameEnd + FIXED_FIELD_BYTES] ? 17 : 1);
      if (kind === "symlink") at += 2 + bytes.readUInt16BE(at);
      if (kind === "directory") at += 12;
      if (kind === "directory" || kind === "file") at += 4 + 36 * bytes.readUInt32BE(at);
    }
  }

  /** The encoded entries from one place up to another. */
  span(from: number, to: number): Buffer {
    return this.bytes.subarray(this.starts[from] ?? this.bytes.length, this.starts[to]);
  }

  kind(place: number): Entry["kind"] {
    return KINDS[this.bytes[this.fieldsOf(place)] as number] as Entry["kind"];
  }

  mode(place: number): number {
    return this.bytes.readUInt16BE(this.fieldsOf(place) + 1);
  }

  mtimeNs(place: number): bigint {
    const seconds = this.fieldsOf(place) + 3;
    return this.bytes.readBigInt64BE(seconds) * NANOS + BigInt(this.bytes.readUInt32BE(seconds + 8));
  }

  link(place: number): string | null {
    const flag = this.fieldsOf(place) + FIXED_FIELD_BYTES;
    return this.bytes[flag] ? this.bytes.toString("hex", flag + 1, flag + 17) : null;
  }

  entry(place: number): Entry {
    return readEntry(new ByteReader(this.span(place, place + 1), "A directory listing"));
  }

  /** Where an entry's name ends. */
  private fieldsOf(place: number): number {
    const start = this.starts[place] as number;
    return start + 1 + (this.bytes[start] as number);
  }
}

export function encodeEntry(entry: Entry): Buffer {
  return writeEntry(new ByteWriter(), entry).finish();
}

/** A tree's root is a directory entry with no name. */
export function encodeRoot(root: DirectoryEntry): Buffer {
  return encodeEntry(root);
}

export function decodeRoot(bytes: Uint8Array): DirectoryEntry {
  const reader = new ByteReader(asBuffer(bytes), "A tree's root");
  const root = readEntry(reader);
  reader.expect(root.kind === "directory" && root.name === "" && reader.remaining === 0, "is not a directory");
  return root as DirectoryEntry;
}

/** All but the name: equal for entries that may be one inode. */
export function identityOf(entry: Entry): string {
  return encodeEntry({ ...entry, name: "" }).toString("latin1");
}

function writeEntry(writer: ByteWriter, entry: Entry): ByteWriter {
  const nanos = ((entry.mtimeNs % NANOS) + NANOS) % NANOS;
  writer.uint(entry.name.length, 1).text(entry.name, "latin1").uint(KINDS.indexOf(entry.kind), 1).uint(entry.mode, 2);
  writer.int64((entry.mtimeNs - nanos) / NANOS).uint(Number(nanos), 4);
  writer.uint(entry.link === null ? 0 : 1, 1).text(entry.link ?? "", "hex");
  if (entry.kind === "symlink") writer.uint(entry.target.length, 2).text(entry.target, "latin1");
  if (entry.kind === "directory") writer.uint(entry.entries, 6).uint(entry.bytes, 6);
  if (entry.kind === "file" || entry.kind === "directory") {
    writer.uint(entry.chunks.length, 4);
    for (const chunk of entry.chunks) writer.text(chunk.hash, "hex").uint(chunk.length, 4);
  }
  return writer;
}

function readEntry(reader: ByteReader): Entry {
  const name = reader.text(reader.uint(1), "latin1");
  const kind = KINDS[reader.uint(1)];
  const mode = reader.uint(2);
  const seconds = reader.int64();
  const nanos = BigInt(reader.uint(4));
  const mtimeNs = seconds * NANOS + nanos;
  const isLinked = reader.uint(1);
  reader.expect(kind !== undefined && mode <= 0o7777, "holds an unknown kind or mode");
  reader.expect(nanos < NANOS && mtimeNs <= MAX_TIME_NS && mtimeNs >= -MAX_TIME_NS, "holds an impossible time");
  reader.expect(isLinked === 0 || (isLinked === 1 && kind !== "directory"), "holds an impossible hard link");
  const link = isLinked ? reader.text(16, "hex") : null;
  switch (kind) {
    case "file":
      return { kind, name, mode, mtimeNs, link, chunks: readChunks(reader) };
    case "directory": {
      const entries = reader.uint(6);
      const bytes = reader.uint(6);
      const chunks = readChunks(reader);
      reader.expect(sizeOf(chunks) <= MAX_LISTING_BYTES, "names a directory that is too large");
      return { kind, name, mode, mtimeNs, link, entries, bytes, chunks };
    }
    case "symlink": {
      const target = reader.text(reader.uint(2), "latin1");
      reader.expect(
        target.length > 0 && target.length < PAGE_BYTES && !target.includes("\0"),
        "holds an impossible link target",
      );
      return { kind, name, mode, mtimeNs, link, target };
    }
    default:
      return { kind: "fifo", name, mode, mtimeNs, link };
  }
}

function readChunks(reader: ByteReader): Chunk[] {
  const count = reader.uint(4);
  reader.expect(count <= MAX_FILE_CHUNKS, "names a file that is too large");
  const chunks: Chunk[] = [];
  while (chunks.length < count) {
    const chunk = { hash: reader.text(32, "hex"), length: reader.uint(4) };
    // Only the last may be short, so the work that a content causes follows its size.
    const least = chunks.push(chunk) < count ? MIN_CHUNK_BYTES : 1;
    reader.expect(chunk.length >= least && chunk.length <= MAX_CHUNK_BYTES, "names a chunk of an impossible length");
  }
  return chunks;
}
