/**
 * Removes an import's archive once the import has committed. Its checkpoint has the files, and diffs, forks and rewinds
 * read only that. A failed import keeps its archive, so that it can be requeued. What is missed here is collected later.
 */
import type { StoredBytes } from "../../schemas/requests.js";
import { sleep } from "../../shared/base/async.js";
import { isBackupUnderWay } from "../../shared/db/backup-hold.js";
import { decodeRequest } from "../../shared/db/reads.js";
import { readParts, uploadsOf } from "../../shared/store/uploads.js";
import type { UpkeepParts } from "./parts.js";

/** Also the time for a request whose archive has just been stored to be admitted. */
const LOOK_MS = 1000;
const MAX_LOOKS = 60;
const UNFINISHED_IMPORTS = "run_id in (select run_id from turns where session_id = $1 and state->>'cause' = 'import')";

/** Call it when the import's checkpoint has been judged. */
export async function removeImportUpload(parts: UpkeepParts, sessionId: string, runId: string): Promise<void> {
  const { store, db } = parts;
  const [archive] = await archivesOf(parts, "run_id = $1", runId);
  if (!archive) return;
  const own = await readParts(store, sessionId, archive);
  if (!(await completes(parts, runId))) return;
  const needed = await archivesOf(parts, UNFINISHED_IMPORTS, sessionId);
  if (needed.some(({ sha256 }) => sha256 === archive.sha256) || (await isBackupUnderWay(db))) return;

  for (const name of own) await store.delete(uploadsOf(sessionId) + name);
  const isSentAgain = (await readParts(store, sessionId, archive))[0] !== own[0];
  if (!isSentAgain) await store.delete(uploadsOf(sessionId) + archive.sha256);
}

async function archivesOf({ db }: UpkeepParts, condition: string, id: string): Promise<StoredBytes[]> {
  const sql = `select request from admissions where request is not null and ${condition}`;
  const tasks = (await db.query<{ request: Buffer }>(sql, [id])).map(({ request }) => decodeRequest(request).task);
  return tasks.flatMap((task) => (task && "archive" in task ? [task.archive] : []));
}

async function completes({ db, signal }: UpkeepParts, runId: string): Promise<boolean> {
  for (let look = 0; look < MAX_LOOKS; look++) {
    await sleep(LOOK_MS, signal);
    if (signal.aborted) return false;
    const [run] = await db.query<{ status: string }>("select status from runs where run_id = $1", [runId]);
    if (run) return run.status === "COMPLETED";
  }
  return false;
}
