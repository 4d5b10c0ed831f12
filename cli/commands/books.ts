/** Who has used what, and who has done what. */
import type { Command } from "commander";
import type { AuditEntry, AuditPage, UsagePage, UsageRow, UsageSums } from "../../schemas/http/books.js";
import { sleep } from "../../shared/base/async.js";
import { paramsOf } from "../../shared/client/requests.js";
import { openClient, parseCount, type UserFlags, userCommand } from "../user/connection.js";
import { formatBytes, note, print, printJson, printTable, write } from "../user/terminal.js";

const FOLLOW_EVERY_MS = 1000;
const KEYS = { user_id: "USER", group: "GROUP", agent_id: "AGENT", model: "MODEL", day: "DAY" } as const;

type Filters<Name extends string> = UserFlags & Partial<Record<Name | "user" | "from" | "to", string>>;

export function addBookCommands(program: Command): void {
  userCommand(program, "usage", "sum up tokens, dollars, computer time and stored bytes")
    .option("--by <list>", "any of user, group, agent, model and day, with commas between", "user")
    .option("--from <day>", "as YYYY-MM-DD, in UTC (default: the last 30 days)")
    .option("--to <day>", "the last day that counts")
    .option("--user <id>", "only this user's")
    .option("--group <name>", "only this group's")
    .option("--agent <id>", "only this agent's")
    .option("--model <name>", "only this model's")
    .option("--csv", "print CSV")
    .action(showUsage);

  userCommand(program, "audit", "for admins: show who did what, the latest last")
    .option("--user <id>", "only by this user")
    .option("--action <name>", "only this, such as git.pushed")
    .option("-s, --session <id>", "only in this session")
    .option("--from <time>", "a day, or a time as 2031-01-31T12:00:00Z")
    .option("--to <time>", "likewise")
    .option("-n, --limit <count>", "how many of the latest", parseCount, 50)
    .option("-f, --follow", "go on with new entries")
    .action(showAudit);
}

async function showUsage(flags: Filters<"by" | "group" | "agent" | "model"> & { csv?: boolean }): Promise<void> {
  const { http } = await openClient(flags);
  const { by, from, to, group, model } = flags;
  const path = `/usage?${paramsOf({ by, from, to, group, model, user_id: flags.user, agent_id: flags.agent })}`;
  if (flags.csv) return write(await (await http.request(`${path}&format=csv`)).text());
  const report = await http.json<UsagePage>(`${path}&limit=1000`);
  for (let page = 2; report.has_more; page++) {
    const { data, has_more } = await http.json<UsagePage>(`${path}&limit=1000&page=${page}`);
    report.data.push(...data);
    report.has_more = has_more;
  }
  if (flags.json) return printJson(report);
  const [first] = report.data;
  if (!first) return note(`Nothing was used from ${report.from} to ${report.to}.`);
  const keys = (Object.keys(KEYS) as Array<keyof typeof KEYS>).filter((key) => key in first);
  const line = (row: UsageRow): string[] => [...keys.map((key) => row[key] ?? "-"), ...figuresOf(row)];
  const total = [...keys.map((_, at) => (at === 0 ? "total" : "")), ...figuresOf(report.total)];
  note(`From ${report.from} to ${report.to} (UTC)`, "dim");
  const titles = [...keys.map((key) => KEYS[key]), "RUNS", "TOKENS", "COST", "COMPUTER", "STORED"];
  printTable(titles, [...report.data.map(line), total]);
}

function figuresOf({ runs, total_tokens, cost, computer_seconds: seconds, stored_bytes }: UsageSums): string[] {
  const time = seconds < 600 ? `${Math.round(seconds)} s` : `${(seconds / 3600).toFixed(1)} h`;
  const dollars = `$${cost.toFixed(cost > 0 && cost < 0.01 ? 4 : 2)}`;
  return [String(runs), total_tokens.toLocaleString("en"), dollars, time, formatBytes(stored_bytes)];
}

async function showAudit(flags: Filters<"action"> & { limit: number; follow?: boolean }): Promise<void> {
  const { http } = await openClient(flags);
  const { action, from, to } = flags;
  const read = (paging: Record<string, string | number | undefined>): Promise<AuditPage> =>
    http.json(`/audit?${paramsOf({ action, from, to, user_id: flags.user, session_id: flags.session, ...paging })}`);
  const show = (entry: AuditEntry): void => {
    const { at, user_id, session_id, details } = entry;
    if (flags.json) printJson(entry);
    else print([at, user_id ?? "-", entry.action, session_id ?? "-", JSON.stringify(details)].join("  "));
  };

  const latest: AuditEntry[] = [];
  for (let cursor: string | null | undefined; cursor !== null && latest.length < flags.limit; ) {
    const page: AuditPage = await read({ cursor, limit: Math.min(1000, flags.limit - latest.length) });
    latest.push(...page.data);
    cursor = page.next_cursor;
  }
  latest.toReversed().forEach(show);
  for (let cursor = latest[0]?.cursor ?? "0"; flags.follow; ) {
    const { data, next_cursor } = await http.insist(
      () => read({ cursor, sort_order: "asc" }),
      new AbortController().signal,
    );
    data.forEach(show);
    cursor = data.at(-1)?.cursor ?? cursor;
    if (next_cursor === null) await sleep(FOLLOW_EVERY_MS);
  }
}
