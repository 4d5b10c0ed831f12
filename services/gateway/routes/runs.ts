import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { z } from "zod";
import { Id } from "../../../schemas/ids.js";
import { isPause } from "../../../schemas/run-events.js";
import { readRun } from "../../../shared/db/reads.js";
import { RefusedError } from "../../../shared/errors.js";
import type { App, Gateway } from "../context.js";
import { runOutput } from "../run-output.js";
import { settled, submit } from "../submit.js";

const CreateRun = z.object({
  message: z.string(),
  stream: z.stringbool().default(true),
  background: z.stringbool().default(false),
  session_id: z.string().optional(),
  user_id: z.string().optional(),
});

export function runRoutes(app: App, gateway: Gateway): void {
  const config = { access: "agents:run" } as const;

  app.post(
    "/agents/:id/runs",
    { config, schema: { params: z.object({ id: Id }), body: CreateRun } },
    async ({ params, body }, reply) => {
      const run = { run_id: randomUUID(), session_id: body.session_id || randomUUID() };
      const { feed, queued } = await submit(gateway, {
        ...run,
        agent_id: params.id,
        message: body.message,
        user_id: body.user_id || null,
      });
      if (!body.stream && !body.background) return runOutput(await settled(gateway, feed));
      if (!body.stream) {
        feed.close();
        return reply.code(202).send({ ...run, status: queued.status });
      }
      const response = reply.hijack().raw.writeHead(200, { "content-type": "text/event-stream; charset=utf-8" });
      const gone = once(response, "close").finally(() => feed.close());
      for await (const event of feed.events()) {
        if (!response.write(`event: ${event.event}\ndata: ${JSON.stringify(event)}\n\n`))
          await Promise.race([once(response, "drain"), gone]);
        if (isPause(event)) break;
      }
      response.end();
    },
  );

  const schema = { params: z.object({ id: Id, run_id: Id }), querystring: z.object({ session_id: Id }) };
  app.get("/agents/:id/runs/:run_id", { config, schema }, async ({ params, query }) => {
    const run = await readRun(gateway.db, params.run_id);
    if (run?.session_id !== query.session_id)
      throw new RefusedError("run_not_found", `Run ${params.run_id} was not found.`);
    return runOutput(run);
  });
}
