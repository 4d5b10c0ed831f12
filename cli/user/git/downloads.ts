/** Reads what a session holds. All of it is untrusted. */
import { Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import type { Lineage, LineageRun } from "../../../schemas/http/workspace.js";
import { readTar, shown } from "../../../services/gateway/archive/tar-reader.js";
import type { Member } from "../../../services/gateway/archive/tar-writer.js";
import { through } from "../../../services/gateway/streams.js";
import type { ByteString } from "../../../shared/checkpoint/tree.js";
import { RefusedError, type Turnkeep } from "../../../shared/client/index.js";
import { paramsOf } from "../../../shared/client/requests.js";
import { CommandError } from "../../exit.js";
import { sessionPath } from "../connection.js";

const MAX_NOTE_BYTES = 16 << 20;

export type RunOfSession = Pick<LineageRun, "session_id" | "run_id">;
type Query = Record<string, string | undefined>;

export interface ChangedFile extends Member {
  readonly isDeleted: boolean;
}

export function routeOf(sessionId: string, action: string, query: Query): string {
  return `${sessionPath(sessionId)}/${action}?${paramsOf(query)}`;
}

export async function readLineage(client: Turnkeep, sessionId: string, run_id?: string): Promise<LineageRun[]> {
  return (await client.http.json<Lineage>(routeOf(sessionId, "lineage", { run_id }))).runs;
}

/** Each member's content must be read before the next is asked for. */
export async function* readMembers(client: Turnkeep, route: string): AsyncGenerator<Member> {
  const { body } = await client.http.request(route);
  yield* readTar(through(Readable.fromWeb(body as Parameters<typeof Readable.fromWeb>[0]), createGunzip()));
}

/** What differs between `from`, by default the start of the session's work, and the run. */
export async function* changedFiles(client: Turnkeep, run: RunOfSession, query: Query): AsyncGenerator<ChangedFile> {
  for await (const member of readMembers(client, routeOf(run.session_id, "changes", { ...query, to: run.run_id })))
    yield { ...member, path: innerPath(member.path), isDeleted: member.path.startsWith("deleted/") };
}

export function allFiles(client: Turnkeep, run: RunOfSession, path?: string): AsyncGenerator<ChangedFile> {
  return changedFiles(client, run, { from: run.run_id, base: "true", path });
}

/** A member's path without its first folder. */
export function innerPath(path: ByteString): ByteString {
  const names = path.split("/").slice(1);
  if (names.length === 0 || names.some((name) => /^\.{0,2}$|^\.git$|\0/i.test(name)))
    throw new CommandError(
      `The gateway sent the path ${shown(path)}, which is not safe to write. Nothing was changed.`,
    );
  return names.join("/");
}

/** A small file, or undefined if the run has none there. */
export async function readSmallFile(
  client: Turnkeep,
  run: RunOfSession,
  path: string,
): Promise<ByteString | undefined> {
  try {
    const range = { start: 0, end: MAX_NOTE_BYTES };
    const response = await client.session(run.session_id).read(path, { run_id: run.run_id, range });
    return Buffer.from(await response.arrayBuffer()).toString("latin1");
  } catch (error) {
    if (error instanceof RefusedError) return undefined;
    throw error;
  }
}

const COMMIT_ID = /^(?:[0-9a-f]{40}|[0-9a-f]{64})$/;

/** Where the workspace's repository stands. Its files are only read as text. */
export async function readHead(client: Turnkeep, run: RunOfSession): Promise<{ commit?: string; branch?: string }> {
  const read = async (name: string): Promise<string> =>
    (await readSmallFile(client, run, `.git/${name}`))?.trim() ?? "";
  const head = await read("HEAD");
  if (!head.startsWith("ref: refs/heads/")) return { commit: COMMIT_ID.exec(head)?.[0] };
  const ref = Buffer.from(head.slice("ref: ".length), "latin1").toString();
  const isOwnLine = (line: string): boolean => line.endsWith(head.slice("ref:".length));
  const id = (await read(ref)) || (await read("packed-refs")).split("\n").find(isOwnLine)?.split(" ")[0];
  return { commit: COMMIT_ID.exec(id ?? "")?.[0], branch: ref.slice("refs/heads/".length) };
}
