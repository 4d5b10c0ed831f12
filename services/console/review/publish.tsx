/** Publishing a session, and its pull request with the state of its checks. */
import { useQuery } from "@tanstack/react-query";
import { GitPullRequest } from "lucide-react";
import type { ReactNode } from "react";
import type { Check, SessionPullRequest, ShownPullRequest } from "../../../schemas/forge.js";
import { get, post, randomId, sessionPath } from "../data/api.js";
import { go } from "../data/place.js";
import { refreshSession } from "../data/queries.js";
import type { History } from "../data/turns.js";
import { WebLink } from "../text/markdown.js";
import { Button } from "../ui/button.js";
import { Confirm, openDialog } from "../ui/dialog.js";
import { Field, type Fields, TextField } from "../ui/form.js";
import { Badge, type Tone } from "../ui/status.js";

/** Each read asks the forge. */
const POLL_MS = 30_000;
const TONES: Record<Check["state"], Tone> = { pending: "warn", passed: "good", failed: "bad", cancelled: "plain" };
const WORST_FIRST = ["failed", "pending", "cancelled", "passed"] as const;

function usePullRequest({ session: { session_id }, turns }: History): SessionPullRequest | undefined {
  const published = turns.findLast(({ operation, status }) => operation === "publish" && status === "COMPLETED");
  return useQuery({
    queryKey: ["pull request", session_id, published?.run_id],
    queryFn: () => get<SessionPullRequest>(sessionPath(session_id, "pull-request")),
    refetchInterval: ({ state }) => state.data?.pull_request?.state === "open" && POLL_MS,
  }).data;
}

export function PullRequestLine({ history }: { history: History }): ReactNode {
  const pull = usePullRequest(history)?.pull_request;
  if (!pull) return null;
  const { url, number, title, state, draft, checks, problem } = pull;
  const worst = WORST_FIRST.find((one) => checks.some((check) => check.state === one));
  return (
    <section className="pull-request" aria-label="Pull request">
      <GitPullRequest />
      <span className="clip">
        <WebLink href={url}>
          #{number} {title}
        </WebLink>
      </span>
      <Badge tone={state === "closed" ? "plain" : "good"}>{draft && state === "open" ? "draft" : state}</Badge>
      {worst && (
        <Button className="quiet small" action={() => showChecks(checks)}>
          <span data-tone={TONES[worst]}>Checks {worst}</span>
        </Button>
      )}
      {problem && (
        <small className="clip" title={problem}>
          {problem}
        </small>
      )}
    </section>
  );
}

function showChecks(checks: readonly Check[]): void {
  openDialog(
    "Checks",
    <ul className="list rows">
      {checks.map(({ name, state, url, summary }) => (
        <li key={`${name} ${url}`}>
          <span className="grow">
            <WebLink href={url}>{name}</WebLink> <small>{summary}</small>
          </span>
          <Badge tone={TONES[state]}>{state}</Badge>
        </li>
      ))}
    </ul>,
  );
}

function askToPublish(sessionId: string, open: ShownPullRequest | undefined): void {
  const key = randomId();
  const publish = async ({ draft, ...texts }: Fields): Promise<void> => {
    const given = Object.entries(texts).filter(([, text]) => text?.trim());
    await post(
      sessionPath(sessionId, "publish"),
      { ...Object.fromEntries(given), draft: draft ? true : undefined, background: true },
      key,
    );
    refreshSession(sessionId);
    go({ session: sessionId });
  };
  openDialog(
    open ? `Update pull request #${open.number}` : "Open a pull request",
    <Confirm verb="Publish" action={publish}>
      <p>
        This pushes all of the session's work{open && ` to ${open.branch}`}, once any turn that is running has ended.
      </p>
      {!open && (
        <>
          <Field label="Title" name="title" placeholder="From the session's name" maxLength={240} />
          <TextField label="Description" name="body" placeholder="By default, the agent's answer" />
          <Field label="Branch" name="branch" placeholder="A new one" />
          <Field label="Into" name="base" placeholder="The branch that the work began from" />
          <label className="choice plain">
            <input type="checkbox" name="draft" /> As a draft
          </label>
        </>
      )}
    </Confirm>,
  );
}

export function PublishButton({ history }: { history: History }): ReactNode {
  const { can_publish, pull_request: pull } = usePullRequest(history) ?? {};
  const open = pull?.state === "open" ? pull : undefined;
  return (
    can_publish && (
      <Button action={() => askToPublish(history.session.session_id, open)}>
        <GitPullRequest /> {open ? "Update pull request" : "Publish"}
      </Button>
    )
  );
}
