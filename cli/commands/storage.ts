import { type Command, InvalidArgumentError } from "commander";
import type { Settings } from "../../schemas/settings/index.js";
import type { Collected } from "../../services/checkpointer/collection.js";
import type { UpkeepParts } from "../../services/checkpointer/parts.js";
import type { ExpiredEvents } from "../../services/committer/event-expiry.js";
import { describeError, SetupError } from "../../shared/base/errors.js";
import type { Connections } from "../../shared/service/connections.js";
import type { Log } from "../../shared/service/service.js";
import { DEFAULT_DATA, type OperatorFlags, withOperatorFlags } from "../operator.js";
import { DAMAGE_FOUND, describeScrubbed, megabytes, showProgress } from "./scrub-report.js";

interface Flags extends OperatorFlags {
  readonly json?: boolean;
  readonly grace?: number;
  readonly keepWarm?: boolean;
}

export function addStorageCommands(program: Command): void {
  const command = (name: string, description: string): Command =>
    withOperatorFlags(program.command(name).description(description)).option("--json", "print the result as JSON");

  command("gc", "expire checkpoints, repack, and delete what nothing needs")
    .option("--grace <seconds>", "how long an unused pack is kept (default: retention.grace_seconds)", parseSeconds)
    .action(async (flags: Flags) => {
      const { loadOperatorSettings } = await import("../operator-settings.js");
      const settings = loadOperatorSettings(flags);
      const retention = { ...settings.retention, grace_seconds: flags.grace ?? settings.retention.grace_seconds };
      const { collect } = await import("../../services/checkpointer/collection.js");
      const collected = await withUpkeep(settings, async (parts) => ({
        ...(await collect(parts, retention, (phase) => console.error(`${phase}…`))),
        ...(await expireAsCommitter(settings, parts.log)),
      }));
      await print(flags.json ? JSON.stringify(collected) : describeCollected(collected, retention.grace_seconds));
    });

  command("verify", `read every checkpoint back, and exit with ${DAMAGE_FOUND} where any is damaged`)
    .option("--keep-warm", "let sessions with a damaged newest checkpoint keep their warm computers")
    .action(async (flags: Flags) => {
      const { scrub } = await import("../../services/checkpointer/scrub.js");
      const { retireComputer } = await import("../../shared/bus/computers.js");
      const { loadOperatorSettings } = await import("../operator-settings.js");
      await withUpkeep(loadOperatorSettings(flags), async (parts) => {
        const found = await scrub(parts, showProgress());
        await print(flags.json ? JSON.stringify(found) : describeScrubbed(found));
        if (found.damaged_packs.length + found.damaged_checkpoints.length > 0) process.exitCode = DAMAGE_FOUND;
        // A warm computer would go on to commit turns that build on the damage.
        for (const { session_id, is_blocked } of flags.keepWarm ? [] : found.damaged_sessions) {
          if (is_blocked) await retireComputer(parts.db, parts.bus, session_id);
        }
      });
    });

  program
    .command("backup")
    .description("write the database and the store to one file, even while Turnkeep runs")
    .argument("<file>", "the file to write")
    .option("--config <file>", "the deployment's configuration file")
    .option("--data <dir>", `the data folder of "turnkeep up" (default: ${DEFAULT_DATA})`)
    .action(async (file: string, flags: Flags) => (await import("../backup/commands.js")).backup(file, flags));

  program
    .command("restore")
    .description("make a data folder, or fill an empty deployment, from a backup, and verify it")
    .argument("<file>", 'what "turnkeep backup" wrote')
    .option("--config <file>", "the configuration file of the deployment to fill")
    .option("--data <dir>", `the data folder to make (default: ${DEFAULT_DATA})`)
    .action(async (file: string, flags: Flags) => (await import("../backup/commands.js")).restore(file, flags));
}

function parseSeconds(text: string): number {
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a number of seconds, such as 0 or 600.");
}

/** Works as a checkpointer does, with its role in the database. */
async function withUpkeep<Result>(
  settings: Settings,
  work: (parts: UpkeepParts & Connections) => Promise<Result>,
): Promise<Result> {
  const { PackSource, readFromStore } = await import("../../shared/checkpoint/pack-source.js");
  const { connectService } = await import("../../shared/service/connections.js");
  const { startService } = await import("../../shared/service/service.js");
  const connected = await startService((onStop) => connectService(settings, "checkpointer", onStop));
  try {
    const source = new PackSource(readFromStore(connected.store));
    return await work({ ...connected, source, signal: new AbortController().signal });
  } catch (error) {
    throw new SetupError(`Could not finish: ${describeError(error)}\nIt is safe to run the command again.`);
  } finally {
    await connected.stop();
  }
}

async function expireAsCommitter(settings: Settings, log: Log): Promise<ExpiredEvents> {
  const { expireEvents } = await import("../../services/committer/event-expiry.js");
  const { openDatabase } = await import("../../shared/db/database.js");
  console.error("Expiring events…");
  const db = await openDatabase(settings, "committer", log);
  return expireEvents(db, settings.retention).finally(() => db.close());
}

/** Waits until a pipe has taken it all, since the process exits straight after. */
function print(text: string): Promise<unknown> {
  return new Promise((resolve) => process.stdout.write(`${text}\n`, resolve));
}

function describeCollected(done: Collected & ExpiredEvents, graceSeconds: number): string {
  const lines = [
    `Checkpoints expired: ${done.expired_checkpoints}`,
    `Packs rewritten: ${done.repacked_packs}`,
    `Packs deleted: ${done.deleted_packs}`,
    `Uploads and unfinished writes deleted: ${done.deleted_leftovers}`,
    `Runs whose events expired: ${done.shortened_runs}`,
    `Session events expired: ${done.expired_session_events}`,
    `Freed: ${megabytes(done.freed_bytes)}`,
  ];
  if (done.is_held_by_backup) {
    lines.push("A backup is under way, so nothing more is deleted until it has ended.");
  } else if (done.waiting_packs > 0) {
    lines.push(
      `Waiting: ${megabytes(done.waiting_bytes)}, until it has been unused for ${graceSeconds} s (--grace) ` +
        "and the turns that began before that have ended.",
    );
  }
  return lines.join("\n");
}
