/** Products, Projects and sources, and what all records have alike. */
import { randomUUID } from "node:crypto";
import * as company from "../../../schemas/company.js";
import type { App, Gateway } from "../context.js";
import { archive, restore } from "./archive.js";
import { edit, moveProject } from "./decide.js";
import { STATUS_PAGE, writePlaybook } from "./playbooks.js";
import { beginChange, change, readRow } from "./records.js";
import { params, person, route } from "./route-options.js";
import { sendRecords, shown } from "./shown.js";
import type { Kind } from "./state.js";

const SCOPES = { product: "products", project: "projects", task: "tasks", source: "products" };

/** A Task's own `GET` says more, and is with its other routes. */
function commonRoutes(app: App, gateway: Gateway, kind: Kind): void {
  const { db } = gateway;
  const [all, scope] = [`/company/${kind}s`, SCOPES[kind]];
  app.get(all, route(`${scope}:read`, `List the ${kind}s`, { querystring: company.RecordsQuery }), ({ query }, reply) =>
    sendRecords(db, reply, kind, query),
  );
  if (kind !== "task") {
    const get = route(`${scope}:read`, `Get a ${kind}`, { params, querystring: company.RecordQuery });
    app.get(`${all}/:id`, get, async ({ params, query }) =>
      shown(await readRow(db, kind, params.id, query.include_deleted)),
    );
  }
  const remove = route(`${scope}:delete`, `Archive a ${kind}, with all that is in it`, { params });
  app.delete(`${all}/:id`, remove, async ({ caller, params: { id } }, reply) => {
    await change(gateway, { kind, id, actor: person(caller) }, archive);
    return reply.code(204).send();
  });
  const revive = route(`${scope}:write`, `Restore an archived ${kind}`, { params });
  app.post(`${all}/:id/restore`, revive, async ({ caller, params: { id } }) =>
    shown(await change(gateway, { kind, id, actor: person(caller), withArchived: true }, restore)),
  );
}

export function recordRoutes(app: App, gateway: Gateway): void {
  for (const kind of Object.keys(SCOPES) as Kind[]) commonRoutes(app, gateway, kind);

  const newProduct = route("products:write", "Create a product", { body: company.NewProduct });
  app.post("/company/products", newProduct, async ({ caller, body }, reply) => {
    const [id, author] = [randomUUID(), person(caller)];
    const fields = { id, purpose: null, metadata: null, ...body };
    const seeds = { "brief.md": `# ${body.name}\n\n${body.purpose ?? ""}`.trim(), [STATUS_PAGE]: "" };
    const row = await gateway.db.transaction(async (tx) => {
      for (const [path, text] of Object.entries(seeds)) {
        const content = text.replaceAll("\0", "");
        await writePlaybook(tx, { productId: id, path, author }, { content, expected_version: 0 });
      }
      return (await beginChange(tx, author)).apply("product", undefined, [{ type: "created", fields }]);
    });
    return reply.code(201).send(shown(row));
  });

  const createIn = (kind: Kind, actor: string | null, given: { product_id: string }): Promise<object> =>
    change(gateway, { kind: "product", id: given.product_id, actor }, async (change) =>
      shown(await change.apply(kind, undefined, [{ type: "created", fields: { id: randomUUID(), ...given } }])),
    );
  const newProject = route("projects:write", "Create a project", { body: company.NewProject });
  app.post("/company/projects", newProject, async ({ caller, body }, reply) => {
    const fields = { outcome: null, target_date: null, ...body, state: "proposed", transitions: [] };
    return reply.code(201).send(await createIn("project", person(caller), fields));
  });
  const newSource = route("products:write", "Give a product its repository", { body: company.NewSource });
  app.post("/company/sources", newSource, async ({ caller, body }, reply) =>
    reply.code(201).send(await createIn("source", person(caller), body)),
  );

  for (const [kind, body] of [
    ["product", company.ProductEdit],
    ["project", company.ProjectEdit],
  ] as const) {
    const options = route(`${kind}s:write`, `Edit a ${kind}`, { params, body });
    app.patch(`/company/${kind}s/:id`, options, ({ caller, params: { id }, body }) =>
      change(gateway, { kind, id, actor: person(caller) }, async (change, { record }) =>
        shown(await change.apply(kind, record, edit(record, body))),
      ),
    );
  }

  const move = route("projects:write", "Move a project", { params, body: company.ProjectMove });
  app.post("/company/projects/:id/transitions", move, ({ caller, params: { id }, body }) =>
    change(gateway, { kind: "project", id, actor: person(caller) }, async (change, { record }) =>
      shown(await change.apply("project", record, moveProject(record, body, await change.openTasksIn(id)))),
    ),
  );
}
