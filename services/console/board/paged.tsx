/** A list of Company's records, a page at a time. */
import { ChevronLeft, ChevronRight } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { Page } from "../../../schemas/http/common.js";
import type { Query } from "../data/api.js";
import { Button } from "../ui/button.js";
import { Loaded } from "../ui/states.js";
import { useRecords } from "./records.js";

const PAGE_RECORDS = 20;

interface Props<Row> {
  readonly path: string;
  readonly query: Query;
  readonly children: (rows: Row[], total: number) => ReactNode;
}

export function Paged<Row>(props: Props<Row>): ReactNode {
  return <Pages key={JSON.stringify(props.query)} {...props} />;
}

function Pages<Row>({ path, query, children }: Props<Row>): ReactNode {
  const [page, setPage] = useState(1);
  const records = useRecords<Page<Row>>(path, { limit: PAGE_RECORDS, ...query, page }, { keepsLast: true });
  return (
    <Loaded query={records} failure={`The ${path} cannot be listed`}>
      {({ data, meta }) => (
        <>
          {children(data, meta.total_count)}
          {(meta.total_pages > 1 || page > 1) && (
            <div className="row facts pager">
              <Button className="quiet icon" label="Newer" disabled={page === 1} action={() => setPage(page - 1)}>
                <ChevronLeft />
              </Button>
              {page} of {Math.max(page, meta.total_pages)}
              <Button
                className="quiet icon"
                label="Older"
                disabled={page >= meta.total_pages}
                action={() => setPage(page + 1)}
              >
                <ChevronRight />
              </Button>
            </div>
          )}
        </>
      )}
    </Loaded>
  );
}
