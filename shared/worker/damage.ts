import type { Lease } from "../../schemas/internal.js";
import { LAST_GOOD_MS } from "../../schemas/storage.js";
import { subjects } from "../../schemas/subjects.js";
import type { Bus } from "../bus/bus.js";

/** What to tell the user of a turn whose checkpoint would not restore. */
export async function adviseOnDamage(bus: Bus, { session_id, checkpoint, recovery_point }: Lease): Promise<string> {
  const owner = recovery_point?.checkpoint ? `recovery point ${recovery_point.id}` : "the agent's setup";
  const facts = `It belongs to ${owner}. The model was not called.`;
  if (!checkpoint) return facts;
  const question = { type: "checkpoint.find_last_good", v: 1, session_id, damaged: checkpoint.id } as const;
  const reply = await bus.call(subjects.lastGood, {}, question, LAST_GOOD_MS).catch(() => undefined);
  if (!reply) return `${facts} Run "turnkeep verify" to find the last good recovery point.`;
  if (!reply.last_good) return `${facts} No earlier recovery point is whole. Put the pack back from a backup.`;
  const { recovery_point: good, run_id } = reply.last_good;
  return `${facts} The last good recovery point is ${good}: rewind to run ${run_id} to go on from there.`;
}
