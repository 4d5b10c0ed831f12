/** Playbooks, and the log of decisions. */

import { randomUUID } from "node:crypto";
import { z } from "zod";
import { type Decision, NewDecision, PagePath, PageWrite, RecordsQuery } from "../../../schemas/company.js";
import { blankAsAbsent } from "../../../schemas/http/common.js";
import { Id } from "../../../schemas/ids.js";
import { sendLarge } from "../answers/json.js";
import type { App, Gateway } from "../context.js";
import { Parameters, readPage } from "../lists/paging.js";
import { listPages, OF_COMPANY, readPlaybook, STATUS_PAGE, writePlaybook } from "./playbooks.js";
import { readRow } from "./records.js";
import { person, route } from "./route-options.js";

const Wiki = z.object({ id: Id.optional() });
const OnePage = Wiki.extend({ "*": PagePath });
const AtVersion = z.object({ version: blankAsAbsent(z.coerce.number().int().positive().max(2_000_000_000)) });

export function wikiRoutes(app: App, { db }: Gateway): void {
  const ownerOf = async (id: string | undefined): Promise<string> =>
    id === undefined ? OF_COMPANY : (await readRow(db, "product", id)).record.id;

  for (const wiki of ["/company/wiki", "/company/products/:id/wiki"]) {
    app.get(wiki, route("products:read", "List the playbooks", { params: Wiki }), async ({ params }) => {
      const data = await listPages(db, await ownerOf(params.id));
      return { data, meta: { page: 1, limit: data.length, total_pages: 1, total_count: data.length } };
    });

    const read = route("products:read", "Read a playbook", { params: OnePage, querystring: AtVersion });
    app.get(`${wiki}/*`, read, async ({ params, query }) =>
      readPlaybook(db, await ownerOf(params.id), params["*"], query.version),
    );

    const write = route("products:write", "Write a playbook", { params: OnePage, body: PageWrite });
    app.put(`${wiki}/*`, write, async ({ caller, params: { id, "*": path }, body }) => {
      const isStatus = id !== undefined && path === STATUS_PAGE;
      const page = { productId: await ownerOf(id), path, author: isStatus ? (caller.user_id ?? null) : person(caller) };
      return db.transaction((tx) => writePlaybook(tx, page, body));
    });
  }

  const querystring = RecordsQuery.pick({ limit: true, page: true, sort_order: true, product_id: true });
  app.get("/company/decisions", route("products:read", "List the decisions", { querystring }), ({ query }, reply) =>
    sendLarge(reply, async () => {
      const parameters = new Parameters();
      const sources = [
        `select * from company_decisions where ${parameters.where({ "product_id =": query.product_id })}`,
      ];
      const page = await readPage<DecisionRow>(db, { parameters, sources, orderBy: ["created_at", "id"] }, query);
      return { ...page, data: page.data.map(decisionOf) };
    }),
  );

  const log = route("products:write", "Log a decision", { body: NewDecision });
  app.post("/company/decisions", log, async ({ caller, body }, reply) => {
    const rows = await db.query<DecisionRow>(
      "insert into company_decisions (id, product_id, user_id, decision) values ($1, $2, $3, $4) returning *",
      [randomUUID(), body.product_id && (await ownerOf(body.product_id)), person(caller), JSON.stringify(body)],
    );
    return reply.code(201).send(rows.map(decisionOf)[0]);
  });
}

type DecisionRow = Pick<Decision, "id" | "product_id" | "user_id" | "created_at"> & { decision: NewDecision };

function decisionOf({ decision, created_at, ...row }: DecisionRow): Decision {
  return {
    reasoning: null,
    context: null,
    outcome: null,
    ...decision,
    ...row,
    created_at: Math.floor(created_at / 1000),
  };
}
