/** Tasks, their runs, and what needs a person. */
import { Readable } from "node:stream";
import { z } from "zod";
import * as company from "../../../schemas/company.js";
import { OptionalId, Paging } from "../../../schemas/http/common.js";
import { DiffQuery } from "../../../schemas/http/workspace.js";
import type { CompanySettings } from "../../../schemas/settings/company.js";
import { readSession } from "../../../shared/db/reads.js";
import { noRun } from "../access.js";
import type { App, Gateway } from "../context.js";
import { HttpError } from "../http-errors.js";
import { Parameters, readPage } from "../lists/paging.js";
import { OPERATOR } from "../people/caller.js";
import { editTask } from "./decide.js";
import { lookAtPullRequest } from "./merges.js";
import { proposeTask } from "./proposals.js";
import { change, readRow } from "./records.js";
import { params, person, route } from "./route-options.js";
import { sendAttention, shown } from "./shown.js";
import { advanceQuietly } from "./task-runs.js";
import { startTask, transitionTask } from "./task-start.js";

const TASK = "/company/tasks/:id";

export function taskRoutes(app: App, gateway: Gateway, { max_proposals }: CompanySettings): void {
  const { db } = gateway;

  app.post(
    "/company/tasks",
    route("tasks:write", "Propose a task", { body: company.NewTask }),
    async (request, reply) => {
      const { caller, body } = request;
      const product = { kind: "product", id: body.product_id, actor: caller.user_id ?? null } as const;
      const cap = caller.agent && max_proposals;
      const { row, isNew } = await change(gateway, product, (change) => proposeTask(change, body, cap));
      return reply.code(isNew ? 201 : 200).send(shown(row));
    },
  );

  const get = route("tasks:read", "Get a task, with its pull request", { params, querystring: company.RecordQuery });
  app.get(TASK, get, async ({ params: { id }, query }) => {
    const read = () => readRow(db, "task", id, query.include_deleted);
    const pull_request = await lookAtPullRequest(gateway, (await read()).record);
    return { ...shown(await read()), pull_request };
  });

  const patch = route("tasks:write", "Edit a task in the backlog", { params, body: company.TaskEdit });
  app.patch(TASK, patch, ({ caller, params: { id }, body }) =>
    change(gateway, { kind: "task", id, actor: person(caller) }, async (change, { record, product_id }) => {
      const facts = editTask(record, body);
      await change.checkProject(product_id, body.project_id);
      return shown(await change.apply("task", record, facts));
    }),
  );

  const move = route("tasks:write", "Accept, complete, send back or cancel a task", { params, body: company.TaskMove });
  app.post(`${TASK}/transitions`, move, async ({ caller, params: { id }, body }) => {
    person(caller);
    return shown(await transitionTask(gateway, caller, id, body));
  });

  const querystring = z.object({ format: DiffQuery.shape.format });
  app.get(
    `${TASK}/diff`,
    route("tasks:read", "What a task has changed", { params, querystring }),
    async (request, reply) => {
      const { record } = await readRow(db, "task", request.params.id);
      const session = record.session_id === null ? undefined : await readSession(db, record.session_id);
      if (!session || session.user_id !== record.private.session_owner)
        throw new HttpError(404, "The Task has not run, or its session has been deleted.");
      const { user_id } = request.caller;
      if (user_id !== undefined && user_id !== session.user_id)
        await gateway.audit.addReading(request.caller, session.id, session.user_id);
      // Whoever may read a Task may review its work, which is otherwise its accepter's alone.
      const { headers, body } = await gateway.loopback.as(OPERATOR, (http) =>
        http.request(`/sessions/${session.id}/diff?format=${request.query.format}`),
      );
      for (const [name, value] of headers) if (/^(x-)?content-(?!length)/.test(name)) reply.header(name, value);
      return reply.send(body && Readable.fromWeb(body));
    },
  );

  const attention = { querystring: z.object({ product_id: OptionalId }) };
  app.get("/company/attention", route("tasks:read", "The tasks that need a person", attention), ({ query }, reply) =>
    sendAttention(db, reply, query.product_id),
  );

  runRoutes(app, gateway);
}

function runRoutes(app: App, gateway: Gateway): void {
  const { db } = gateway;
  const readTaskRun = async (id: string): Promise<company.TaskRun> => {
    const [row] = await db.query<{ run: company.TaskRun }>("select run from company_runs where run_id = $1", [id]);
    if (!row) throw noRun(id);
    return row.run;
  };

  const start = route("tasks:write", "Start a task that is ready", { params, body: company.TaskStart.nullish() });
  app.post(`${TASK}/runs`, start, async ({ caller, params: { id }, body }, reply) => {
    // A Task runs with its accepter's rights, outside any bounds on what a manager starts.
    if (caller.agent?.run_id) person(caller);
    const run = await startTask(gateway, caller, id, body?.attempt ?? undefined);
    void advanceQuietly(gateway, run.run_id);
    return reply.code(202).send(run);
  });

  app.get(
    `${TASK}/runs`,
    route("tasks:read", "List a task's runs", { params, querystring: Paging }),
    async (request) => {
      const parameters = new Parameters();
      const { record } = await readRow(db, "task", request.params.id, true);
      const sources = [`select attempt, run from company_runs where task_id = ${parameters.add(record.id)}`];
      const page = await readPage<{ run: company.TaskRun }>(
        db,
        { parameters, sources, orderBy: ["attempt"] },
        request.query,
      );
      return { ...page, data: page.data.map(({ run }) => run) };
    },
  );

  app.get("/company/runs/:id", route("tasks:read", "Get a task's run", { params }), ({ params }) =>
    readTaskRun(params.id),
  );

  app.post("/company/runs/:id/cancel", route("tasks:write", "Cancel a task's run", { params }), async (request) => {
    const { id } = request.params;
    person(request.caller);
    await db.query("update company_runs set is_cancelled = true where run_id = $1 and plan is not null", [id]);
    await advanceQuietly(gateway, id);
    return readTaskRun(id);
  });
}
