/** Who has used what, and who has done what. */

import { stringify } from "csv-stringify/sync";
import { z } from "zod";
import { EventCursor } from "../../../schemas/event-log.js";
import { AuditPage, AuditQuery, UsagePage, UsageQuery } from "../../../schemas/http/books.js";
import { sleep } from "../../../shared/base/async.js";
import { RefusedError } from "../../../shared/base/errors.js";
import { sendLargeText } from "../answers/json.js";
import { answers } from "../api-docs.js";
import type { App, Gateway } from "../context.js";
import { awaitFiling, positionBefore, readAudit } from "../lists/audit.js";
import { UsageReport } from "../lists/usage.js";
import { ADMIN_SCOPE, personOf } from "../people/caller.js";
import { frameOf, sendFrames } from "../runs/server-events.js";

const tags = ["Usage and audit"];
const MAX_CSV_ROWS = 100_000;
const FOLLOW_EVERY_MS = 500;

export function bookRoutes(app: App, gateway: Gateway): void {
  const { db } = gateway;

  const usage = {
    tags,
    summary: "Sum up usage",
    description: "Admins see everybody's, and others their own.",
    querystring: UsageQuery,
    response: answers({ 200: UsagePage }),
  };
  app.get("/usage", { config: { access: "caller" }, schema: usage }, async ({ caller, query, headers }, reply) => {
    const user_id = caller.isAdmin ? query.user_id : personOf(caller);
    if ((query.user_id ?? user_id) !== user_id)
      throw new RefusedError("forbidden", `Another user's usage needs the scope ${ADMIN_SCOPE}.`);
    const report = new UsageReport(db, { ...query, user_id });
    const { from, to, columns } = report;
    if (query.format === "csv" || headers.accept === "text/csv") {
      return sendLargeText(reply, "text/csv; charset=utf-8", async () => {
        const rows = await report.rows(0, MAX_CSV_ROWS + 1);
        if (rows.length > MAX_CSV_ROWS)
          throw new RefusedError(
            "invalid_request",
            `That is over ${MAX_CSV_ROWS} rows. Ask for fewer days or columns.`,
          );
        reply.header("content-disposition", `attachment; filename="usage-${from}-${to}.csv"`);
        return stringify(rows, { columns, header: true, escape_formulas: true, quoted_match: /[;\t\r\n]/ });
      });
    }
    const { page, limit } = query;
    const [rows, total] = await Promise.all([report.rows((page - 1) * limit, limit + 1), report.total()]);
    return { data: rows.slice(0, limit), total, from, to, has_more: rows.length > limit } satisfies UsagePage;
  });

  const audit = {
    tags,
    summary: "Read or follow the audit",
    querystring: AuditQuery,
    headers: z.looseObject({ "last-event-id": EventCursor.optional() }),
    response: answers({ 200: AuditPage }),
  };
  app.get("/audit", { config: { access: "admin" }, schema: audit }, async ({ query, headers }, reply) => {
    await awaitFiling(db);
    if (!query.follow) {
      const entries = await readAudit(db, { ...query, limit: query.limit + 1 });
      const data = entries.slice(0, query.limit);
      const next_cursor = entries.length > data.length ? (data.at(-1)?.cursor ?? null) : null;
      return { data, next_cursor } satisfies AuditPage;
    }
    const end = await positionBefore(db);
    let cursor = headers["last-event-id"] ?? query.cursor ?? (query.from ? "0" : String(end));
    if (Number(cursor) > end)
      throw new RefusedError("invalid_request", "This cursor is past the end of the audit. Start without one.");
    let isOpen = true;
    async function* frames(): AsyncGenerator<string> {
      while (isOpen) {
        const entries = await readAudit(db, { ...query, cursor, sort_order: "asc" });
        for (const entry of entries) yield frameOf(entry, { id: entry.cursor });
        cursor = entries.at(-1)?.cursor ?? cursor;
        if (entries.length < query.limit) await sleep(FOLLOW_EVERY_MS);
      }
    }
    return sendFrames(gateway, reply, frames(), () => {
      isOpen = false;
    });
  });
}
