/** What the checkpointer is asked, beside verification. */
import { z } from "zod";
import { Id, message, Sha256 } from "./ids.js";

export const MAX_PINS_PER_SESSION = 1000;

export const PinCommand = message("checkpoint.pin", { session_id: Id, run_id: Id, pinned: z.boolean() });
export type PinCommand = z.infer<typeof PinCommand>;

export const LastGoodRequested = message("checkpoint.find_last_good", { session_id: Id, damaged: Sha256 });
export type LastGoodRequested = z.infer<typeof LastGoodRequested>;

export const GoodPoint = z.object({ recovery_point: z.string(), run_id: Id });
export type GoodPoint = z.infer<typeof GoodPoint>;

/** Null where no recovery point of the session is whole. */
export const LastGoodReply = z.object({ last_good: GoodPoint.nullable() });

/** The search reads whole checkpoints, and is given up after this long. */
export const LAST_GOOD_MS = 15_000;
