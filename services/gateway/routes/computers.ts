import { z } from "zod";
import { Id } from "../../../schemas/ids.js";
import { type ComputerWanted, READY_AHEAD_MS, Readiness } from "../../../schemas/ready-ahead.js";
import { subjects } from "../../../schemas/subjects.js";
import { UnansweredError } from "../../../shared/bus/bus.js";
import { removeStrayComputers, retireComputer } from "../../../shared/bus/computers.js";
import { ownSession, requireScope } from "../access.js";
import { answers } from "../api-docs.js";
import { command } from "../command.js";
import type { App, Gateway } from "../context.js";
import { HttpError } from "../http-errors.js";
import { planRun } from "../workspace/operation-runs.js";

export function computerRoutes(app: App, gateway: Gateway): void {
  const schema = { tags: ["Computers"], summary: "Destroy a session's computer", params: z.object({ session_id: Id }) };
  app.delete(
    "/sessions/:session_id/computer",
    { config: { access: "sessions:write" }, schema },
    async (request, reply) => {
      const { id } = await ownSession(gateway, request, request.params.session_id);
      const { busy } = await retireComputer(gateway.db, gateway.bus, id);
      if (busy) throw new HttpError(409, "A turn is using the computer. Wait for its run to end, or cancel it.");
      return reply.code(204).send();
    },
  );

  const ahead = {
    ...schema,
    summary: "Ready a session's computer ahead of its next turn",
    body: z.object({ agent_id: Id.optional(), questions: z.boolean().optional() }).nullish(),
    response: answers({ 200: Readiness }),
  };
  app.post(
    "/sessions/:session_id/computer",
    { config: { access: "sessions:write" }, schema: ahead },
    async (request) => {
      const session = await ownSession(gateway, request, request.params.session_id);
      const { questions, ...naming } = request.body ?? {};
      const { session_id, agent_id, user_id } = await planRun(gateway, request, session.id, session, naming);
      requireScope(request.caller, "agents:run", agent_id);
      return readyComputer(gateway, {
        type: "computer.wanted",
        v: 1,
        session_id,
        agent_id,
        user_id,
        afresh: false,
        questions,
      });
    },
  );

  const strays = { tags: ["Computers"], summary: "Remove computers that no living worker has" };
  app.post("/computers/sweep", { config: { access: "admin" }, schema: strays }, async () => ({
    removed: (await removeStrayComputers(gateway.db, gateway.bus)).removed,
  }));
}

async function readyComputer(gateway: Gateway, wanted: ComputerWanted): Promise<Readiness> {
  const { bus } = gateway;
  const reply = await command(bus, subjects.computerWanted, undefined, wanted);
  if ("ready" in reply) return reply;
  const { worker_id: worker, order } = reply;
  const readiness = await bus
    .call(subjects.computerOrdered, { worker }, order, READY_AHEAD_MS)
    .catch((error: unknown) =>
      error instanceof UnansweredError ? { ready: false, reason: "The worker did not answer." } : Promise.reject(error),
    );
  return readiness.ready || order.generation !== undefined
    ? readiness
    : readyComputer(gateway, { ...wanted, afresh: true });
}
