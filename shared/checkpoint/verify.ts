/**
 * Proves that a capture will restore. Its base has been proved before, so the work follows the change: every new pack
 * is read back and rehashed, and only the directories that differ from the base are walked.
 */
import type { Capture, CheckpointLocation, Conversations, PackRef } from "../../schemas/checkpoint.js";
import { MiB } from "../../schemas/limits.js";
import { TurnFailure } from "../errors.js";
import { sha256 } from "../hash.js";
import { DamagedError } from "./bytes.js";
import { sameChunks, sizeOf } from "./chunks.js";
import { asDirectory, listingOf, pairUp, sameBelow } from "./compare.js";
import type { Manifest } from "./manifest.js";
import { decodeBlock, MAX_PACK_BYTES } from "./pack.js";
import type { PackSource } from "./pack-source.js";
import { CheckpointReader } from "./reader.js";
import { type DirectoryEntry, MAX_LISTING_BYTES, MAX_PATH_BYTES, totalsOf } from "./tree.js";
import { verifyConversations } from "./verify-conversation.js";

export interface Verified {
  readonly location: CheckpointLocation;
  readonly reader: CheckpointReader;
  readonly manifest: Manifest;
  readonly base: Manifest | undefined;
}

export interface Base {
  readonly location: CheckpointLocation;
  readonly conversations: Conversations;
}

/** Throws a `TurnFailure`. With the code `store_failed`, nothing is known yet about the capture. */
export async function verifyCapture(
  source: PackSource,
  capture: Capture,
  origin: string,
  from: Base | null,
): Promise<Verified> {
  for (const pack of capture.new_packs) await verifyPack(source, pack);
  const packs = [...(from?.location.packs ?? []), ...capture.new_packs];
  const reader = await CheckpointReader.open(source, packs);
  const base = from ? await reader.manifest(from.location.id) : undefined;
  const manifest = await reader.manifest(capture.checkpoint);
  if (manifest.origin !== origin) throw new DamagedError("The manifest belongs to another turn.");

  const { limits } = capture;
  const conversations = [...manifest.conversations.values()];
  checkRoom("The workspace", [manifest.workspace], limits.workspace_bytes, limits.entries);
  checkRoom("The home folder", [manifest.home], limits.home_bytes, limits.entries);
  checkRoom("The conversations", conversations, limits.conversation_bytes, limits.entries);

  await verifyTree(reader, manifest.workspace, base?.workspace);
  await verifyTree(reader, manifest.home, base?.home);
  for (const [agent, root] of manifest.conversations) await verifyTree(reader, root, base?.conversations.get(agent));
  await verifyConversations(
    reader,
    capture,
    manifest,
    base && from ? { manifest: base, conversations: from.conversations } : null,
  );
  return { location: { id: capture.checkpoint, packs }, reader, manifest, base };
}

/** Reads a whole pack from the store, past any cache, and checks every hash in it. */
export async function verifyPack(source: PackSource, pack: PackRef): Promise<void> {
  if (pack.size > MAX_PACK_BYTES) throw new DamagedError(`Pack ${pack.id} is too large.`);
  const bytes = await source.read(pack, { offset: 0, length: pack.size });
  if (sha256(bytes.subarray(pack.size - pack.index_bytes)) !== pack.id) {
    throw new DamagedError(`The index of pack ${pack.id} does not match its hash.`);
  }
  const index = await source.index(pack, async (_, { offset }) => bytes.subarray(offset));
  for (const block of index.blocks) {
    const content = await decodeBlock(block, bytes.subarray(block.offset, block.offset + block.length));
    if (pack.size <= MiB) source.remember(block, content);
  }
}

function checkRoom(what: string, roots: DirectoryEntry[], maxBytes: number, maxEntries: number): void {
  const { bytes, entries } = totalsOf(roots);
  if (bytes > maxBytes || entries - roots.length > maxEntries) {
    throw new TurnFailure(
      "checkpoint_too_large",
      `${what} would not fit a new computer: ${entries} entries, ${bytes} bytes.`,
    );
  }
}

/** `held` counts the listings that the walk has open above this one, which is what its memory follows. */
export async function verifyTree(
  reader: CheckpointReader,
  directory: DirectoryEntry,
  base: DirectoryEntry | undefined,
  pathBytes = 0,
  held = 0,
): Promise<void> {
  if (base && sameBelow(base, directory)) {
    if (base.entries === directory.entries && base.bytes === directory.bytes) return;
    throw new DamagedError("A directory's totals do not match its listing.");
  }
  const nowHeld = held + sizeOf(directory.chunks);
  if (nowHeld > MAX_LISTING_BYTES) throw new DamagedError("The directories along one path are too large together.");
  const listing = await reader.listing(directory);
  const { entries, bytes } = totalsOf(listing);
  if (entries !== directory.entries || bytes !== directory.bytes) {
    throw new DamagedError("A directory's totals do not match its listing.");
  }
  for (const { before, after } of pairUp(await listingOf(reader, base), listing)) {
    if (!after) continue;
    const length = pathBytes + after.name.length;
    if (length > MAX_PATH_BYTES) throw new DamagedError("A path is too long to restore.");
    if (after.kind === "directory") await verifyTree(reader, after, asDirectory(before), length + 1, nowHeld);
    if (after.kind === "file" && !(before?.kind === "file" && sameChunks(before.chunks, after.chunks))) {
      for (const chunk of after.chunks) reader.locate(chunk);
    }
  }
}
