/** The trees that a checkpoint holds, as they stand in this computer. */

import { mkdirSync, readdirSync, rmdirSync } from "node:fs";
import { setImmediate as nextLoop } from "node:timers/promises";
import type { CheckpointLocation, Conversation, Skipped } from "../../../schemas/checkpoint.js";
import { computerPaths, type TakeCapture } from "../../../schemas/frames.js";
import { describeError, errorCode, TurnFailure } from "../../../shared/base/errors.js";
import { token } from "../../../shared/base/hash.js";
import { BlockBuilder } from "../../../shared/checkpoint/block-builder.js";
import { chunkOf, digestOf, sameChunks, sizeOf } from "../../../shared/checkpoint/chunks.js";
import { encodeManifest } from "../../../shared/checkpoint/manifest.js";
import { CHUNK_RECORD_BYTES, type EncodedBlock } from "../../../shared/checkpoint/pack.js";
import { PackSource, type ReadPack } from "../../../shared/checkpoint/pack-source.js";
import { CheckpointReader } from "../../../shared/checkpoint/reader.js";
import {
  type ByteString,
  type DirectoryEntry,
  findEntry,
  readListing,
  toByteString,
} from "../../../shared/checkpoint/tree.js";
import { CACHE_FOLDER, homeExcluder, workspaceExcluder } from "./excludes.js";
import { Finisher } from "./finish.js";
import { CLOCK_TICK_MS, KnownChunks, type LiveDirectory } from "./live-tree.js";
import { type MappedWriteRule, mappedWriteRule, tryMappedWrites } from "./mapped-writes.js";
import { restoreTrees } from "./restore.js";
import { type ScanContext, scanTree, type TreeRules } from "./scan.js";
import { Stamper } from "./stamper.js";
import { Scales } from "./surplus.js";

/**
 * Under `relatime`, a file that was read is hashed at every capture until its ctime is moved. That in turn makes git
 * read it again, so for small files it is done only at one capture in so many.
 */
const REARM_EVERY = 4;

/** The longest that a walk keeps a person's keys waiting, but for a single directory's work. */
const WALK_SLICE_MS = 4;

const CONVERSATIONS = `${computerPaths.runtime}/conversations/`;

/** Where an agent's conversation files are kept. Its harness's own folder links here. */
export function conversationFolder(agentId: string): string {
  return CONVERSATIONS + token(agentId);
}

export interface CaptureOrder extends Omit<TakeCapture, "op"> {
  readonly mapped: ReadonlySet<ByteString>;
  /** The agent whose conversation took part in the turn. */
  readonly agentId: string | undefined;
}

export interface CapturedTrees {
  readonly checkpoint: string;
  readonly skipped: Skipped;
}

type Emit = (block: EncodedBlock) => Promise<void>;
type Blocks = Record<"files" | "listings", BlockBuilder>;
/** What a scan is told by its capture. With `lookedAt`, it trusts what had last changed before then. */
type Scanning = Omit<ScanContext, "known" | "trustedBefore"> & { readonly lookedAt?: number };

export class Trees {
  private known = new KnownChunks();
  /** The first scan waits for it, so it has ended before anything else runs. */
  private readonly signs = tryMappedWrites();
  private readonly writeRules = new Map<ByteString, MappedWriteRule>();
  private nodes = new Map<ByteString, LiveDirectory>();
  private keptCaches: ReadonlySet<ByteString> = new Set();
  private captures = 0;
  private wasTooLarge = false;
  /** For each tree: when something else could first write to it, after it was last looked at. */
  private readonly thawedAt = new Map<ByteString, number>();

  /** When the last capture of files in use began, if no other has followed. */
  private inUseAt: number | undefined;

  constructor() {
    // Each warm turn lists it, even if no agent has a conversation.
    mkdirSync(CONVERSATIONS, { recursive: true });
  }

  async restore(location: CheckpointLocation, read: ReadPack): Promise<void> {
    // It starts while the first packs are on their way.
    const stamper = new Stamper();
    await this.restoreWith(new Finisher(stamper), location, read).finally(() => stamper.end());
  }

  private async restoreWith(finisher: Finisher, location: CheckpointLocation, read: ReadPack): Promise<void> {
    const reader = await CheckpointReader.open(new PackSource(read), location.packs);
    const { workspace, home, conversations } = await reader.manifest(location.id);
    const roots = new Map([...conversations].map(([agent, root]) => [CONVERSATIONS + agent, root]));
    roots.set(computerPaths.workspace, workspace).set(computerPaths.home, home);
    const indexBytes = location.packs.reduce((sum, pack) => sum + pack.index_bytes, 0);
    this.known = new KnownChunks(Math.ceil(indexBytes / CHUNK_RECORD_BYTES));
    this.nodes = await restoreTrees(reader, roots, this.known, finisher).catch((error: unknown) => {
      if (errorCode(error) !== "ENOSPC") throw error;
      throw new TurnFailure(
        "workspace_full",
        "The session's files do not fit this computer. Raise the agent's limits.workspace_mb, home_mb or runtime_mb.",
      );
    });
    this.noteKeptCaches();
  }

  private noteKeptCaches(): void {
    const folder = this.nodes.get(computerPaths.home)?.subdirectories?.get(CACHE_FOLDER);
    this.keptCaches = new Set(Array.from(folder ? readListing(folder.listing) : [], ({ name }) => name));
  }

  /** Call this just before anything but the runtime runs. */
  noteThaw(): void {
    for (const root of this.nodes.keys()) if (!this.thawedAt.has(root)) this.thawedAt.set(root, Date.now());
  }

  /**
   * Whether an agent's conversation files are still those of the checkpoint. If not, the computer must be retired.
   * In a warm computer, call `checkConversations` first: only that finds a folder which no checkpoint has.
   */
  async isConversationUntouched(agentId: string): Promise<boolean> {
    const root = conversationFolder(agentId);
    return !this.nodes.has(root) || this.isUntouched(root);
  }

  /** Throws unless that is so for every agent. Folders that a checkpoint would not have are removed. */
  async checkConversations(): Promise<void> {
    const found = readdirSync(CONVERSATIONS, "latin1").map((name) => CONVERSATIONS + name);
    const known = [...this.nodes.keys()].filter((root) => root.startsWith(CONVERSATIONS));
    for (const root of new Set([...found, ...known])) {
      if (!(await this.isUntouched(root)))
        throw new Error("The last turn has changed a conversation that is not its own.");
      if (this.nodes.get(root)?.entry.entries !== 0) continue;
      rmdirSync(root);
      this.nodes.delete(root);
    }
  }

  private async isUntouched(root: ByteString): Promise<boolean> {
    const before = this.nodes.get(root)?.entry;
    const drop = { add: () => undefined };
    const unlimited = { isExcluded: undefined, maxBytes: Number.MAX_VALUE, maxEntries: Number.MAX_VALUE, setting: "" };
    const context = {
      blocks: { files: drop, listings: drop },
      skipped: { total: 0, entries: [] },
      mapped: new Set<string>(),
      rearmsAll: false,
      isMidTurn: false,
    };
    return sameChunks(before?.chunks ?? [], (await this.scan(root, context, unlimited)).chunks);
  }

  /** The length and digest of a transcript, as it was last restored or captured. */
  transcript(agentId: string, path: string): Pick<Conversation, "bytes" | "digest"> | undefined {
    const names = toByteString(path).split("/");
    const name = names.pop() as ByteString;
    let directory = this.nodes.get(conversationFolder(agentId));
    for (const step of names) directory = directory?.subdirectories?.get(step);
    const entry = directory && findEntry(readListing(directory.listing), name);
    return entry?.kind === "file" ? { bytes: sizeOf(entry.chunks), digest: digestOf(entry.chunks) } : undefined;
  }

  /** Whether a capture would only fail as the last one did. */
  isStillTooLarge(order: CaptureOrder): boolean {
    return this.wasTooLarge && rulesFor(order, this.keptCaches).some((rules) => !new Scales(rules).fits);
  }

  /** After a failure, the next capture must be taken `afresh`. */
  async capture(order: CaptureOrder, emit: Emit): Promise<CapturedTrees> {
    const context = this.beginCapture(order, emit);
    this.inUseAt = undefined;
    return this.seal(order, context, await this.scanAll(order, context));
  }

  /**
   * While programs run on. Undefined, and as if it had not been tried, if nothing has changed or a file went away
   * under the walk. It may hold half of a write, so the next `capture` reads again all that has changed since the thaw.
   */
  async captureInUse(order: CaptureOrder, emit: Emit): Promise<CapturedTrees | undefined> {
    const beganAt = Date.now();
    const context = { ...this.beginCapture(order, emit), pause: pauseAfter(WALK_SLICE_MS), lookedAt: this.inUseAt };
    const [nodes, thawedAt] = [new Map(this.nodes), new Map(this.thawedAt)];
    this.known.beginTrial();
    const roots = await this.scanAll(order, context).catch((error: unknown) =>
      error instanceof TurnFailure ? Promise.reject(error) : undefined,
    );
    for (const root of this.nodes.keys()) this.thawedAt.set(root, thawedAt.get(root) ?? 0);
    if (!roots) {
      this.known.abandonTrial();
      this.nodes = nodes;
      return undefined;
    }
    this.inUseAt = beganAt;
    const isSame = [...this.nodes].every(([root, { entry }]) => {
      const before = nodes.get(root)?.entry;
      return before !== undefined && sameChunks(before.chunks, entry.chunks);
    });
    if (!isSame) return this.seal(order, context, roots);
    this.known.settle();
    return undefined;
  }

  private beginCapture(order: CaptureOrder, emit: Emit): Scanning & { blocks: Blocks } {
    const { mapped, mid_turn = false } = order;
    if (order.afresh) {
      // A chunk that is forgotten is only sent again. The other conversations are the base's, and are not looked at.
      this.known = new KnownChunks();
      for (const { root } of rulesFor(order, this.keptCaches)) this.nodes.delete(root);
    }
    return {
      blocks: { files: new BlockBuilder(emit), listings: new BlockBuilder(emit) },
      mapped,
      skipped: { total: 0, entries: [] },
      rearmsAll: !mid_turn && ++this.captures % REARM_EVERY === 0,
      isMidTurn: mid_turn,
    };
  }

  private async scanAll(order: CaptureOrder, context: Scanning): Promise<DirectoryEntry[]> {
    const roots: DirectoryEntry[] = [];
    for (const rules of rulesFor(order, this.keptCaches)) {
      const mayTrim = order.stopped && this.wasTooLarge && !rules.root.startsWith(CONVERSATIONS);
      const scanning = this.scan(
        rules.root,
        context,
        mayTrim ? { ...rules, surplus: new Scales(rules).surplus() } : rules,
      );
      roots.push(await scanning.catch((error: unknown) => Promise.reject(this.explain(error, rules))));
    }
    this.wasTooLarge = false;
    return roots;
  }

  private async seal(
    order: CaptureOrder,
    { blocks, skipped }: Scanning & { blocks: Blocks },
    roots: DirectoryEntry[],
  ): Promise<CapturedTrees> {
    const [workspace, home] = roots as [DirectoryEntry, DirectoryEntry];
    const conversations = new Map<string, DirectoryEntry>();
    for (const [root, { entry }] of this.nodes) {
      if (root.startsWith(CONVERSATIONS) && entry.entries > 0)
        conversations.set(root.slice(CONVERSATIONS.length), entry);
    }
    const manifest = encodeManifest({ origin: order.origin, workspace, home, conversations });
    const chunk = chunkOf(manifest);
    await blocks.listings.add(chunk, manifest);
    await blocks.files.flush();
    await blocks.listings.flush();
    this.known.settle();
    this.noteKeptCaches();
    return { checkpoint: chunk.hash, skipped };
  }

  private explain(error: unknown, rules: Omit<TreeRules, "writes">): unknown {
    if (errorCode(error) !== "checkpoint_too_large") return error;
    this.wasTooLarge = true;
    return new TurnFailure("checkpoint_too_large", describeError(error) + new Scales(rules).largestFolders());
  }

  private async scan(
    root: ByteString,
    { lookedAt, ...context }: Scanning,
    rules: Omit<TreeRules, "root" | "writes">,
  ): Promise<DirectoryEntry> {
    mkdirSync(root, { recursive: true });
    const writes = this.writeRules.get(root) ?? mappedWriteRule(root, await this.signs);
    this.writeRules.set(root, writes);
    const trustedBefore = (lookedAt ?? this.thawedAt.get(root) ?? Number.POSITIVE_INFINITY) - CLOCK_TICK_MS;
    const node = await scanTree(
      { ...context, known: this.known, trustedBefore },
      { ...rules, root, writes },
      this.nodes.get(root),
    );
    this.nodes.set(root, node);
    this.thawedAt.delete(root);
    return node.entry;
  }
}

function pauseAfter(sliceMs: number): () => Promise<void> {
  let since = performance.now();
  return async () => {
    if (performance.now() - since < sliceMs) return;
    await nextLoop();
    since = performance.now();
  };
}

/** The workspace, the home folder, and the conversation that took part. */
function rulesFor(
  { limits, exclude, agentId }: CaptureOrder,
  keptCaches: ReadonlySet<ByteString>,
): Array<Omit<TreeRules, "writes">> {
  const rules = (root: string, maxBytes: number, setting: string, isExcluded?: TreeRules["isExcluded"]) =>
    ({ root, maxBytes, maxEntries: limits.entries, setting: `limits.${setting}`, isExcluded }) as const;
  const conversation = (id: string): Omit<TreeRules, "writes"> => ({
    ...rules(conversationFolder(id), limits.conversation_bytes, "runtime_mb"),
    remedy: "That is the agent's conversation. Send new_conversation",
  });
  return [
    rules(computerPaths.workspace, limits.workspace_bytes, "workspace_mb", workspaceExcluder(exclude)),
    rules(computerPaths.home, limits.home_bytes, "home_mb", homeExcluder(exclude, keptCaches)),
    ...(agentId === undefined ? [] : [conversation(agentId)]),
  ];
}
