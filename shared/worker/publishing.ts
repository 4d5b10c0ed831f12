/**
 * The worker's half of publishing. The computer pushes, and the worker then opens the pull request, so the forge's API
 * is never open to a computer. Each step looks first at what is there, so any attempt may die and be made again.
 */
import {
  LEFT_OUT_NOTICE,
  type Published,
  type PublishOrder,
  type PullRequest,
  PushOutcome,
} from "../../schemas/forge.js";
import type { Lease } from "../../schemas/internal.js";
import { sleep } from "../base/async.js";
import { TurnFailure } from "../base/errors.js";
import { prefixOf, repositoryAt } from "../forge/addresses.js";
import { ForgeError } from "../forge/api.js";
import type { Forge, PullChanges } from "../forge/forge.js";
import { asCode } from "../forge/links.js";
import { asSummary, digestOf, isUneditedSummary, marked } from "../forge/markers.js";
import type { TurnForge } from "../proxy/proxy.js";
import { askForCredential } from "./ask-for-credential.js";
import { type HarnessTurnParts, runHarness } from "./harness-turn.js";

/** How long a forge that is away, or whose rate limit is reached, is waited for. */
const PATIENCE_MS = 120_000;
const MAX_RETRY_MS = 10_000;
const MAX_NAMED_SUBMODULES = 5;

type Pushed = Extract<PushOutcome, { kind: "pushed" }>;

export async function publish(parts: HarnessTurnParts, stamp: string, given: PublishOrder): Promise<Published> {
  const { lease, output, stopping } = parts;
  const writable = await parts.proxy.openForges(
    { lease, askForCredential: (...wanted) => askForCredential(parts.bus, lease, ...wanted) },
    stopping,
  );
  if (writable.length === 0)
    throw new TurnFailure(
      "publish_failed",
      "The agent has no forge that it may write to. See its upstreams' read_only.",
    );
  const author = (await patiently(stopping, () => ownAccount(writable))) ?? given.author;
  const order = { ...given, author, remotes: writable.map(({ upstream }) => prefixOf(upstream)) };
  const withOrder: Lease = { ...lease, plan: { ...lease.plan, git: { stamp, order } } };
  const pushed = checkedOutcome(await runHarness({ ...parts, lease: withOrder }, []), order);

  // The proxy, too, gives a repository to the closest upstream.
  for (const { upstream, forge } of writable.toSorted((a, b) => b.upstream.url.length - a.upstream.url.length)) {
    const repository = repositoryAt(upstream, pushed.url);
    if (!repository) continue;
    const pull = await patiently(stopping, () => ensurePull(forge, repository, order, pushed, stamp));
    const message = leftOutBy(pushed);
    if (message) output.add({ event: "CustomEvent", name: LEFT_OUT_NOTICE, message });
    output.add({ event: "RunContent", content: pull.url });
    // A forge takes a moment to notice a push.
    return { ...pull, head: pushed.head, upstream: upstream.name };
  }
  throw new TurnFailure("publish_failed", `${pushed.url} is not the address of a repository on a forge.`);
}

/** The forge's account of the person who asked, if they have one credential of their own here. */
async function ownAccount(forges: readonly TurnForge[]): Promise<PublishOrder["author"]> {
  const [own, another] = forges.filter(({ upstream }) => upstream.person);
  const account = own && !another ? await own.forge.me() : undefined;
  return account?.email ? { name: account.login, email: account.email } : undefined;
}

function checkedOutcome(answer: unknown, { branch }: PublishOrder): Pushed {
  const outcome = PushOutcome.safeParse(answer).data;
  if (outcome?.kind === "pushed") return outcome;
  if (outcome?.kind !== "conflict")
    throw new TurnFailure("publish_failed", outcome?.message ?? "The computer did not say what it had pushed.");
  throw new TurnFailure(
    "publish_conflict",
    `The work conflicts with commits of others in ${outcome.paths.join(", ")}, so nothing was pushed. ` +
      `Ask the agent to pull ${branch} and resolve the conflicts, and publish again.`,
  );
}

function leftOutBy({ left_out = [] }: Pushed): string {
  if (left_out.length === 0) return "";
  const names = left_out.slice(0, MAX_NAMED_SUBMODULES).map(asCode).join(", ");
  return `Changes inside submodules are not published: ${names}. Commit and push them there.`;
}

async function ensurePull(
  forge: Forge,
  repository: string,
  order: PublishOrder,
  pushed: Pushed,
  stamp: string,
): Promise<PullRequest> {
  const { branch, earlier, summary, credit, title = summary.title, draft = false } = order;
  const withCredit = (text: string): string => [text, leftOutBy(pushed), credit].filter(Boolean).join("\n\n---\n");
  const body =
    order.body === undefined ? asSummary(withCredit(summary.body), stamp) : marked(withCredit(order.body), "body");

  let found = earlier?.repository === repository ? await forge.readPull(repository, earlier.number) : undefined;
  if (!found?.isOpen) {
    const open = await forge.findPull(repository, branch);
    if (open) found = await forge.readPull(repository, open.number);
  }
  if (found?.isOpen) {
    const { pull, description } = found;
    const replacesBody = order.body !== undefined || isUneditedSummary(description.body, stamp);
    const changes: PullChanges = {
      ...(order.base && order.base !== pull.base && { base: order.base }),
      ...(order.title && order.title !== pull.title && { title }),
      ...(replacesBody && digestOf(body) !== digestOf(description.body) && { body }),
    };
    return Object.keys(changes).length > 0 ? forge.editPull(pull, changes) : pull;
  }
  // A pull request that has been merged or closed is followed by another only if there is new work.
  if (found && earlier?.head === pushed.head) return found.pull;
  if (pushed.is_empty && pushed.left_out?.length) throw new TurnFailure("publish_failed", leftOutBy(pushed));
  if (pushed.is_empty)
    throw new TurnFailure("nothing_to_publish", `The session has changed nothing against ${pushed.base}.`);
  try {
    return await forge.openPull(repository, { branch, base: pushed.base, title, body, draft });
  } catch (error) {
    // An attempt that has lost its lease may have opened it just now.
    const open = await forge.findPull(repository, branch);
    if (open) return open;
    throw error;
  }
}

async function patiently<Result>(stopping: AbortSignal, work: () => Promise<Result>): Promise<Result> {
  const giveUpAt = performance.now() + PATIENCE_MS;
  for (let retryMs = 250; ; retryMs = Math.min(2 * retryMs, MAX_RETRY_MS)) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof ForgeError)) throw error;
      const waitMs = error.waitMs ?? retryMs;
      if (!error.mayPass || performance.now() + waitMs > giveUpAt)
        throw new TurnFailure("publish_failed", `${error.message} It is safe to publish again.`);
      await sleep(waitMs, stopping);
      stopping.throwIfAborted();
    }
  }
}
