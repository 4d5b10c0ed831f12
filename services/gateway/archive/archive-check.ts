/**
 * Checks an uploaded archive as it streams, and writes it out again. The computer unpacks only what we wrote, so its
 * tar cannot read an entry differently than the check did.
 */
import { createGunzip } from "node:zlib";
import type { ComputerLimits } from "../../../schemas/agent-computer.js";
import { computerPaths } from "../../../schemas/frames.js";
import { MiB } from "../../../schemas/limits.js";
import { errorCode, RefusedError } from "../../../shared/base/errors.js";
import { type ByteString, MAX_PATH_BYTES, roomFor } from "../../../shared/checkpoint/tree.js";
import { through } from "../streams.js";
import { gzipInSlices } from "./sliced-gzip.js";
import { ByteSource, brokenArchive, readTar, refusedMember, shown } from "./tar-reader.js";
import { type Member, writeTar } from "./tar-writer.js";

const MAX_NAME_BYTES = 255;
/** All paths and link targets together. They are held in memory until the archive ends. */
const MAX_NAMES_BYTES = 64 * MiB;
/** Linux gives up after as many, so a longer chain leads nowhere. */
const MAX_LINK_HOPS = 40;
const MAX_RESOLVED_NAMES = 4_000_000;
const MAX_NAMED_LINKS = 8;
const HEADER_ALLOWANCE_BYTES = 2048;

type Limits = Pick<ComputerLimits, "workspace_mb" | "files">;

/** The archive as gzipped tar. It throws `RefusedError` before its end where the upload may not be imported. */
export async function* checkedArchive(upload: AsyncIterable<Buffer>, limits: Limits): AsyncGenerator<Buffer> {
  const maxBytes = limits.workspace_mb * MiB + limits.files * HEADER_ALLOWANCE_BYTES;
  async function* bounded(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let size = 0;
    for await (const bytes of source) {
      size += bytes.length;
      if (size > maxBytes) throw tooLarge(`${limits.workspace_mb} MiB`, "workspace_mb");
      yield bytes;
    }
  }
  const source = new ByteSource(bounded(upload));
  const magic = await source.take(2);
  async function* whole(): AsyncGenerator<Buffer> {
    yield magic;
    yield* source.stream();
  }
  const tar = magic.readUInt16BE() === 0x1f8b ? bounded(through(whole(), createGunzip())) : whole();
  try {
    yield* gzipInSlices(writeTar(checkedMembers(readTar(tar), limits)));
  } catch (error) {
    throw errorCode(error)?.startsWith("Z_") ? brokenArchive("has damaged or incomplete gzip data") : error;
  }
}

function tooLarge(what: string, setting: string): RefusedError {
  const message = `The archive holds more than ${what}. Send less, or raise the agent's limits.${setting}.`;
  return new RefusedError("request_too_large", message);
}

interface Node {
  readonly kind: Member["kind"];
  readonly parent: Node | undefined;
  readonly target?: ByteString;
  readonly children?: Map<ByteString, Node>;
}

async function* checkedMembers(members: AsyncIterable<Member>, limits: Limits): AsyncGenerator<Member> {
  const root: Node = { kind: "directory", parent: undefined, children: new Map() };
  const links = new Map<ByteString, Node>();
  let [entries, bytes, nameBytes] = [0, 0, 0];
  for await (const member of members) {
    const { kind } = member;
    const names = namesOf(member.path, member.path);
    if (names.length === 0 && kind === "directory") continue;
    if (names.length === 0) throw refusedMember(member.path, "has no name");
    const path = names.join("/");
    const target = checkedTarget(root, member);
    const { node, added } = place(root, names, member);
    if (kind === "symlink") links.set(path, node);
    else links.delete(path);

    entries += added;
    bytes += roomFor(member.size);
    nameBytes += path.length + target.length;
    if (entries > limits.files) throw tooLarge(`${limits.files} entries`, "files");
    if (bytes > limits.workspace_mb * MiB) throw tooLarge(`${limits.workspace_mb} MiB`, "workspace_mb");
    if (nameBytes > MAX_NAMES_BYTES) throw tooManyNames();
    // tar writes a file that was named twice as a link to itself.
    if (kind !== "hardlink" || target !== path) yield { ...member, path, target };
  }
  // Only now is it known where each link leads: a later one may lie on its way.
  const work = { names: 0 };
  const outside = [...links].filter(([, link]) => leadsOutside(root, link, work));
  if (outside.length > 0) throw linksOutside(outside);
}

/** Names several, since such links come in groups, and each try costs an upload. */
function linksOutside(links: Array<[ByteString, Node]>): RefusedError {
  const named = links.slice(0, MAX_NAMED_LINKS).map(([path, { target = "" }]) => `${shown(path)} -> ${shown(target)}`);
  const more = links.length > named.length ? ` and ${links.length - named.length} more` : "";
  return new RefusedError(
    "invalid_request",
    `The archive has a link that leads outside the workspace: ${named.join(", ")}${more}. ` +
      "Pack it with tar --exclude=PATH, and make such links again with a command or the agent's setup " +
      "(python -m venv, for a virtual environment). To copy a session with its links, fork it.",
  );
}

function tooManyNames(): RefusedError {
  return new RefusedError(
    "request_too_large",
    "The archive's paths and links are too long together. Send it in parts.",
  );
}

function namesOf(path: ByteString, owner: ByteString): ByteString[] {
  if (path.length > MAX_PATH_BYTES || path.includes("\0")) throw refusedMember(owner, "has an impossible path");
  const names = path.split("/").filter((name) => name !== "" && name !== ".");
  if (path.startsWith("/") || names.includes("..")) throw refusedMember(owner, "leads outside the workspace");
  if (names.some((name) => name.length > MAX_NAME_BYTES)) throw refusedMember(owner, "has a name that is too long");
  return names;
}

function checkedTarget(root: Node, { kind, path, target }: Member): ByteString {
  if (kind === "symlink" && (target === "" || target.length > MAX_PATH_BYTES || target.includes("\0")))
    throw refusedMember(path, "has an impossible target");
  if (kind !== "hardlink") return target;
  const names = namesOf(target, path);
  const found = names.reduce<Node | undefined>((node, name) => node?.children?.get(name), root);
  if (found?.kind !== "file" && found?.kind !== "hardlink")
    throw refusedMember(path, "is a hard link to no earlier file of the archive");
  return names.join("/");
}

/** Adds a member with the folders above it, and counts what was new. */
function place(root: Node, names: ByteString[], { kind, path, target }: Member): { node: Node; added: number } {
  let [node, added] = [root, 0];
  for (const [at, name] of names.entries()) {
    const siblings = node.children as Map<ByteString, Node>;
    const earlier = siblings.get(name);
    const isFolder = at < names.length - 1 || kind === "directory";
    if (earlier && isFolder !== (earlier.kind === "directory"))
      throw refusedMember(path, isFolder ? "leads through a link or a file" : "would replace a folder of the archive");
    if (!earlier) added++;
    node = isFolder
      ? (earlier ?? { kind: "directory", parent: node, children: new Map() })
      : { kind, parent: node, target };
    siblings.set(name, node);
  }
  return { node, added };
}

/** Follows a link as the kernel would. A name that the archive does not have is taken for a folder. */
function leadsOutside(root: Node, link: Node, work: { names: number }): boolean {
  const ahead: ByteString[] = [];
  let at: Node | undefined = link;
  for (let hops = 0; at && hops <= MAX_LINK_HOPS; ) {
    if (at.kind === "symlink") {
      const target: ByteString = `${at.target}/`;
      const isAbsolute = target.startsWith("/");
      if (isAbsolute && !target.startsWith(`${computerPaths.workspace}/`)) return true;
      const names = target.slice(isAbsolute ? computerPaths.workspace.length : 0).split("/");
      work.names += names.length;
      if (work.names > MAX_RESOLVED_NAMES) throw tooManyNames();
      ahead.push(...names.filter((name) => name !== "" && name !== ".").reverse());
      at = isAbsolute ? root : at.parent;
      hops++;
      continue;
    }
    const name = ahead.pop();
    if (name === undefined) return false;
    at = name === ".." ? at.parent : (at.children?.get(name) ?? { kind: "directory", parent: at });
  }
  return at === undefined;
}
