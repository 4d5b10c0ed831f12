/** Who has done what, newest first. */
import { useInfiniteQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import type { AuditEntry, AuditPage } from "../../../schemas/http/books.js";
import { get } from "../data/api.js";
import { hrefOf } from "../data/place.js";
import { Bar } from "../frame/bar.js";
import { Button } from "../ui/button.js";
import { type Fields, Form } from "../ui/form.js";
import { Empty, Failed, Loading } from "../ui/states.js";
import { type Column, Table } from "../ui/table.js";

function Details({ entry: { action, details } }: { entry: AuditEntry }): ReactNode {
  const facts = Object.entries(details).map(
    ([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  return (
    <>
      <code>{action}</code>
      <p className="facts wraps">{facts.join(" · ")}</p>
    </>
  );
}

const COLUMNS: Array<Column<AuditEntry>> = [
  { name: "Action", kind: "main", cell: (entry) => <Details entry={entry} /> },
  { name: "User", cell: ({ user_id }) => user_id ?? "–" },
  {
    name: "Session",
    // The copy that a preview or a terminal runs on cannot be opened.
    cell: ({ session_id }) =>
      session_id &&
      !session_id.startsWith("turnkeep:copy:") && (
        <a href={hrefOf({ session: session_id })} title={session_id}>
          {session_id.slice(0, 12)}
        </a>
      ),
  },
  { name: "Time", kind: "number", cell: ({ at }) => <time dateTime={at}>{new Date(at).toLocaleString()}</time> },
];

export default function Audit(): ReactNode {
  const [filter, setFilter] = useState<Fields>({});
  const { data, error, hasNextPage, fetchNextPage, refetch } = useInfiniteQuery({
    queryKey: ["audit", filter],
    queryFn: ({ pageParam: cursor }) => get<AuditPage>("audit", { ...filter, cursor, limit: 50 }),
    initialPageParam: "",
    getNextPageParam: ({ next_cursor }) => next_cursor,
    staleTime: 0,
  });
  const entries = data?.pages.flatMap((page) => page.data);
  const actions = [...new Set(entries?.map(({ action }) => action))];
  const search = (fields: Fields): unknown =>
    JSON.stringify(fields) === JSON.stringify(filter) ? refetch() : setFilter(fields);
  return (
    <>
      <Bar title="Audit log" />
      <Form className="toolbar" action={search}>
        <input className="picker" name="user_id" aria-label="User" placeholder="User" />
        <input className="picker" name="action" aria-label="Action" placeholder="Action" list="actions" />
        <datalist id="actions">
          {actions.map((action) => (
            <option key={action} value={action} />
          ))}
        </datalist>
        <input className="picker" name="session_id" aria-label="Session" placeholder="Session id" />
        <button type="submit">Filter</button>
      </Form>
      <div className="page stack">
        {!entries &&
          (error ? <Failed title="The audit log cannot be shown" error={error} retry={refetch} /> : <Loading />)}
        {entries?.length === 0 && (
          <Empty title="No entries">Sign-ins, runs, approvals, shares and pushes are recorded here.</Empty>
        )}
        {entries && entries.length > 0 && (
          <Table label="Audit log" columns={COLUMNS} rows={entries} keyOf={({ cursor }) => cursor} />
        )}
        {hasNextPage && (
          <Button className="earlier" action={() => fetchNextPage({ throwOnError: true })}>
            Show earlier entries
          </Button>
        )}
      </div>
    </>
  );
}
