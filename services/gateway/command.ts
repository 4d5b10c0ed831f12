import type { Refusal } from "../../schemas/errors.js";
import type { Call } from "../../schemas/subjects.js";
import type { Bus, InputOf, ReplyOf } from "../../shared/bus/bus.js";
import { RefusedError } from "../../shared/errors.js";

/** Asks the service that owns a change to make it, and resolves once that has committed. Throws its refusal. */
export async function command<S extends Call>(
  bus: Bus,
  subject: S,
  session: string,
  message: InputOf<S>,
): Promise<Exclude<ReplyOf<S>, { refused: Refusal }>> {
  const reply = await bus.call(subject, { session }, message);
  const { refused } = reply as { refused?: Refusal };
  if (refused) throw new RefusedError(refused.code, refused.message);
  return reply as Exclude<ReplyOf<S>, { refused: Refusal }>;
}
