/** One turn's calls to its model: checked against its caps, sent on its route, and counted. */

import { harnesses } from "../../schemas/harnesses.js";
import { Id } from "../../schemas/ids.js";
import { MiB } from "../../schemas/limits.js";
import type { Price, ProxySettings } from "../../schemas/settings/models.js";
import { abortable, InFlight, KeyedQueue } from "../base/async.js";
import { describeError, errorCode, TurnFailure } from "../base/errors.js";
import { type Cap, capsOf, describeUse, isNearlyReached, reachedCap, usedCaps } from "../books/caps.js";
import { MODEL_CHOSEN } from "../session/run-record.js";
import { EVENT_STREAM, withRetryableErrors } from "./bedrock.js";
import { costOf, priceOf } from "./budget.js";
import { type Exchange, readBody, writeBody } from "./exchange.js";
import { type CallTarget, parseBody, parseTarget } from "./model-call.js";
import type { ModelApi, ModelResponse, ModelRoute } from "./model-route.js";
import { withAcceptableFormat } from "./strict-schema.js";
import type { TurnContext } from "./turn-context.js";
import { UsageMeter } from "./usage-meter.js";

const MAX_REQUEST_BYTES = 32 * MiB;
/** Each holds its request in memory. Further calls wait. */
const MAX_CALLS_AT_ONCE = 8;
const RETURNED =
  /^(content-type|retry-after|(x-)?request-id|x-should-retry|x-amzn-(requestid|errortype)|x-codex-turn-state)$/;
const UNTRUSTED_SERVER = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY/;

export interface ChosenRoute {
  readonly api: ModelApi;
  readonly bedrockRegion?: string;
  readonly isOpenAi?: boolean;
  /** Where it is configured, as `models.anthropic`. */
  readonly setting: string;
  /** Undefined where it is not. */
  readonly send: ModelRoute | undefined;
}

export class ModelCalls {
  private readonly caps: Cap[];
  private readonly queue = new KeyedQueue();
  private readonly busy = new InFlight();
  private readonly warned = new Set<string>();
  private answered: number;
  private hasCalled = false;
  private wasUnreachable = false;

  constructor(
    private readonly turn: TurnContext,
    private readonly route: ChosenRoute,
    private readonly settings: ProxySettings,
  ) {
    this.caps = capsOf(turn.lease.plan.agent, settings.budget);
    this.answered = turn.lease.going_on?.save_point?.model_calls ?? 0;
  }

  async forward(exchange: Exchange, path: string): Promise<void> {
    const target = parseTarget(this.route.api, exchange.request.method, path);
    // Under a cap, calls go one at a time, so that parallel sub-agents cannot all pass the same check.
    const { call } = await this.queue.run("", async () => {
      await this.busy.below(this.caps.length > 0 ? 1 : MAX_CALLS_AT_ONCE);
      const call = this.call(exchange, target);
      this.busy.add(call);
      return { call };
    });
    return call;
  }

  private async call(exchange: Exchange, target: CallTarget): Promise<void> {
    const { path, isFree } = target;
    const { request, response, signal } = exchange;
    const { api, setting, send } = this.route;
    signal.throwIfAborted();
    if (!send) {
      const variable = setting === `models.${api}` ? `${api.toUpperCase()}_API_KEY or ` : "";
      throw new TurnFailure(
        "model_not_configured",
        `This worker has no key for ${api}. Set ${variable}${setting}.api_key.`,
      );
    }
    const { model, body } = parseBody(target, await readBody(exchange, MAX_REQUEST_BYTES));
    const price = isFree ? undefined : await this.admit(model);
    if (!isFree) this.noteModel(model);

    const hold = isFree ? undefined : await abortable(this.turn.atCut(), signal);
    signal.throwIfAborted();
    const sent = api === "openai" ? withAcceptableFormat(body) : body;
    const headers = { ...request.headers, "content-type": "application/json" };
    const answer = await send({ path, headers, body: sent }, signal).catch((error: unknown) => {
      // The vendor goes on with a call whose caller has hung up.
      if (signal.aborted && !isFree) this.count(new UsageMeter(api, "", body.length), model, price);
      throw signal.aborted ? error : this.unreachable(error);
    });
    // The harnesses would try again for minutes, and only an operator can mend this.
    const isRefused = answer.status === 401 || (answer.status === 403 && api === "bedrock" && !isFree);
    if (isRefused) throw await refusedKey(answer, answer.keyOwner ?? setting);
    response.writeHead(
      answer.status,
      Object.fromEntries(Object.entries(answer.headers).filter(([name]) => RETURNED.test(name))),
    );
    if (isFree || answer.status >= 300) return writeBody(exchange, answer.body);

    this.answered++;
    const type = answer.headers["content-type"] ?? "";
    const meter = new UsageMeter(api, type, body.length);
    const parts = type.startsWith(EVENT_STREAM) ? withRetryableErrors(answer.body) : answer.body;
    try {
      await writeBody(
        exchange,
        metered(parts, meter, () => abortable(Promise.resolve(hold?.()), signal)),
      );
    } finally {
      this.count(meter, model, price);
    }
  }

  /** The run has named the harness's default, but a repository's settings or Bedrock may have chosen another. */
  private noteModel(model: string): void {
    const { agent } = this.turn.lease.plan;
    const isNews = !this.hasCalled && !agent.model && model !== harnesses[agent.harness].model?.default;
    this.hasCalled = true;
    if (!isNews || !Id.safeParse(model).success) return;
    const message = `The harness has chosen the model ${model}.`;
    this.turn.output.add({ event: "CustomEvent", name: MODEL_CHOSEN, message, details: { model } });
  }

  /** What to throw. The harness would show only a 502, so the run is told the cause, once. */
  private unreachable(error: unknown): unknown {
    const { setting } = this.route;
    if (UNTRUSTED_SERVER.test(errorCode(error) ?? "")) {
      const message = `The model's server is not trusted: ${describeError(error)}. Give its authority in ${setting}.ca.`;
      return new TurnFailure("model_not_configured", message);
    }
    if (this.wasUnreachable || error instanceof TurnFailure) return error;
    this.wasUnreachable = true;
    const message = `The model's server cannot be reached: ${describeError(error)}. If that lasts, check ${setting}.base_url and egress.proxy.`;
    this.turn.output.add({ event: "CustomEvent", name: "model_unreachable", message, details: { setting } });
    return error;
  }

  private count(meter: UsageMeter, model: string, price: Price | undefined): void {
    const usage = meter.finish();
    this.turn.output.addUsage(
      { ...usage, cost: price ? costOf(usage, price, meter.billing) : 0 },
      Id.safeParse(model).data,
    );
  }

  /** Throws where the turn may call no more. Gives the call's price, if known. */
  private async admit(model: string): Promise<Price | undefined> {
    const { harness, max_turns = Number.POSITIVE_INFINITY } = this.turn.lease.plan.agent;
    if (!harnesses[harness].model?.keepsMaxTurns && this.answered >= max_turns)
      throw new TurnFailure(
        "turn_incomplete",
        `The turn reached its limit of ${max_turns} model calls. Raise the agent's max_turns.`,
      );
    const { prices, scripted } = this.settings.models;
    const price = priceOf(model, prices);
    const caps = this.caps.length > 0 ? usedCaps(this.caps, await this.turn.output.readSpend()) : [];
    const inDollars = caps.find(({ unit }) => unit === "usd");
    if (inDollars && !price && !scripted) {
      const message = `The model "${model.slice(0, 256)}" has no price, so ${inDollars.setting} cannot be kept. Add it to models.prices.`;
      throw new TurnFailure("model_not_configured", message);
    }
    const reached = reachedCap(caps);
    if (reached) throw new TurnFailure("budget_exceeded", reached);
    for (const cap of caps.filter((one) => isNearlyReached(one) && !this.warned.has(one.setting))) {
      this.warned.add(cap.setting);
      const { scope, unit, limit, spent } = cap;
      const details = { scope, unit, limit, spent };
      this.turn.output.add({ event: "CustomEvent", name: "budget_warning", message: describeUse(cap), details });
    }
    return price;
  }
}

async function refusedKey({ body }: ModelResponse, setting: string): Promise<TurnFailure> {
  let said = "";
  for await (const part of body) {
    said += part.toString();
    if (said.length > 1000) break;
  }
  return new TurnFailure(
    "model_not_configured",
    `The model's server refused the credentials of ${setting}: ${said.slice(0, 1000)}`,
  );
}

async function* metered(
  parts: ModelResponse["body"],
  meter: UsageMeter,
  beforeFirst: () => Promise<void>,
): AsyncGenerator<Buffer> {
  let isFirst = true;
  for await (const part of parts) {
    meter.push(part);
    if (isFirst) await beforeFirst();
    isFirst = false;
    yield part;
  }
}
