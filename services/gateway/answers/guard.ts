/** What keeps slow readers from holding the gateway's memory, on every route. */
import { KiB, MiB } from "../../../schemas/limits.js";
import type { App, Gateway } from "../context.js";
import { AnswerRoom } from "./room.js";
import { stallOf } from "./stall.js";
import { UnsentAnswers } from "./unsent.js";

const JSON_BYTES = 64 * MiB;
const DOWNLOADS = 24;
const UNSENT_BYTES = 24 * MiB;
/** A socket takes a smaller answer at once. */
const SMALL_BYTES = 64 * KiB;

declare module "fastify" {
  interface FastifyInstance {
    /** `json` is counted in bytes, and `downloads` one each. */
    rooms: { readonly json: AnswerRoom; readonly downloads: AnswerRoom };
  }
}

export function guardAnswers(app: App, { settings }: Gateway): void {
  app.decorate("rooms", { json: new AnswerRoom(JSON_BYTES), downloads: new AnswerRoom(DOWNLOADS) });
  const limitMs = settings.gateway.stalled_reader_seconds * 1000;
  const unsent = new UnsentAnswers(UNSENT_BYTES);
  app.addHook("onSend", async (_request, { raw }, payload) => {
    if (raw.destroyed) return;
    // A buffer is one of the console's files, which all readers share.
    if (typeof payload === "string" && payload.length > SMALL_BYTES) unsent.add(raw, payload.length);
    // Not the socket's own timeout, which a reader can put off by sending.
    const stalledMs = stallOf(raw);
    const watch = setInterval(() => stalledMs() >= limitMs && raw.destroy(), limitMs / 4).unref();
    raw.once("close", () => clearInterval(watch));
  });
}
