/** What the agent's `setup` prints while a session's first run waits for it. */
import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import type { SetupProgress } from "../../../schemas/http/setup.js";
import { get, sessionPath } from "../data/api.js";
import { queries } from "../data/queries.js";
import { Printed } from "../text/markdown.js";

const POLL_MS = 1000;
const MAX_CHARS = 50_000;
const NOTHING: SetupProgress = { is_waiting: true, build: null, output: "", next_index: 0 };

/** Adds what has been printed since. If another build has taken over, its output is read from the start. */
async function readOn(sessionId: string, known: SetupProgress, signal: AbortSignal): Promise<SetupProgress> {
  const page = await get<SetupProgress>(sessionPath(sessionId, "setup"), { from_index: known.next_index }, signal);
  if (page.build !== known.build && known.next_index > 0) return readOn(sessionId, NOTHING, signal);
  const progress = { ...page, output: (known.output + page.output).slice(-MAX_CHARS) };
  return page.next_index > known.next_index ? readOn(sessionId, progress, signal) : progress;
}

/** Undefined if the session waits for no build. */
export function useSetupOutput(sessionId: string | undefined): string | undefined {
  const queryKey = ["setup", sessionId];
  const { data } = useQuery({
    queryKey,
    queryFn: ({ signal }) => readOn(sessionId ?? "", queries.getQueryData(queryKey) ?? NOTHING, signal),
    enabled: sessionId !== undefined,
    refetchInterval: POLL_MS,
    gcTime: 0,
  });
  return data?.is_waiting && data.build ? data.output : undefined;
}

export function SetupOutput({ text }: { text: string }): ReactNode {
  return (
    <section className="stack tight" aria-label="Setup">
      <p className="notice">The agent's setup runs first. Later sessions start from its result.</p>
      <Printed text={text} />
    </section>
  );
}
