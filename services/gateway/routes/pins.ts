import { z } from "zod";
import { Id } from "../../../schemas/ids.js";
import { subjects } from "../../../schemas/subjects.js";
import { ownSession } from "../access.js";
import { command } from "../command.js";
import type { App, Gateway } from "../context.js";

const tags = ["Workspaces"];

export function pinRoutes(app: App, gateway: Gateway): void {
  const list = { tags, summary: "List a session's pinned runs", params: z.object({ session_id: Id }) };
  app.get("/sessions/:session_id/pins", { config: { access: "sessions:read" }, schema: list }, async (request) => {
    const { id } = await ownSession(gateway, request, request.params.session_id);
    const pins = await gateway.db.query<{ run_id: string; created_at: number }>(
      "select run_id, p.created_at from pins p join runs using (run_id) where p.session_id = $1 order by session_seq",
      [id],
    );
    return { data: pins.map(({ run_id, created_at }) => ({ run_id, pinned_at: new Date(created_at).toISOString() })) };
  });

  for (const [method, summary] of [
    ["PUT", "Keep a run's files, whatever the retention"],
    ["DELETE", "Let a run's files expire again"],
  ] as const) {
    app.route({
      method,
      url: "/sessions/:session_id/pins/:run_id",
      config: { access: "sessions:write" },
      schema: { tags, summary, params: z.object({ session_id: Id, run_id: Id }) },
      handler: async (request, reply) => {
        const { session_id, run_id } = request.params;
        await ownSession(gateway, request, session_id);
        const pin = { type: "checkpoint.pin", v: 1, session_id, run_id, pinned: method === "PUT" } as const;
        await command(gateway.bus, subjects.pin, undefined, pin);
        return reply.code(204).send();
      },
    });
  }
}
