/** What a view shows while it has nothing to show. */
import type { UseQueryResult } from "@tanstack/react-query";
import { LoaderCircle } from "lucide-react";
import { Component, type ReactNode, Suspense } from "react";
import { isRefusal } from "../data/api.js";
import { Button } from "./button.js";
import { messageOf } from "./format.js";

export function Loading(): ReactNode {
  return (
    <p className="loading" role="status">
      <LoaderCircle className="spin" /> Loading…
    </p>
  );
}

export function Empty({
  title,
  action,
  children,
}: {
  title: string;
  action?: ReactNode;
  children?: ReactNode;
}): ReactNode {
  return (
    <div className="state">
      <h2>{title}</h2>
      <p>{children}</p>
      {action}
    </div>
  );
}

export function Failed({ title, error, retry }: { title: string; error: unknown; retry?: () => unknown }): ReactNode {
  return (
    <div className="state" role="alert">
      <h2>{title}</h2>
      <p>{messageOf(error)}</p>
      {retry && <Button action={retry}>Try again</Button>}
    </div>
  );
}

interface LoadedProps<Data> {
  readonly query: UseQueryResult<Data>;
  readonly failure: string;
  readonly children: (data: Data) => ReactNode;
}

/** What was read stays while the gateway is away, but not once it refuses. */
export function Loaded<Data>({ query, failure, children }: LoadedProps<Data>): ReactNode {
  const { data, error, refetch } = query;
  if (data !== undefined && !isRefusal(error)) return children(data);
  return error ? <Failed title={failure} error={error} retry={refetch} /> : <Loading />;
}

/** Around a part that is loaded when it is needed, or that draws what an agent wrote. Its failure spares the page. */
export class Part extends Component<{ children: ReactNode; meanwhile?: ReactNode }, { error?: unknown }> {
  override state: { error?: unknown } = {};

  static getDerivedStateFromError(error: unknown): { error: unknown } {
    return { error };
  }

  override render(): ReactNode {
    const { children, meanwhile } = this.props;
    const { error } = this.state;
    if (!error) return <Suspense fallback={meanwhile ?? <Loading />}>{children}</Suspense>;
    return meanwhile ?? <Failed title="This cannot be shown" error={error} retry={() => location.reload()} />;
  }
}
