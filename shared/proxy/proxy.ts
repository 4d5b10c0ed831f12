/** The far end of every computer's tunnel. It holds the real keys, and serves only a running turn, by that turn's lease. */

import { type AgentSettings, deprecations, upstreamsOf } from "../../schemas/agent.js";
import type { TurnNetwork } from "../../schemas/frames.js";
import { harnesses } from "../../schemas/harnesses.js";
import type { Lease, TurnPlan } from "../../schemas/internal.js";
import {
  isConfigured,
  isOpenAiItself,
  missingReferences,
  type ProxySettings,
  type VendorRoute,
} from "../../schemas/settings/models.js";
import { describeError, TurnFailure } from "../base/errors.js";
import { type ForgeUpstream, isForge } from "../forge/addresses.js";
import type { Forge } from "../forge/forge.js";
import { openForge } from "../forge/open.js";
import { Outbound } from "../outbound/outbound.js";
import { answerFromScript } from "../scripted-model/scripted-model.js";
import type { Log } from "../service/service.js";
import { isReserved } from "../session/reserved.js";
import { abandonedConversation } from "../session/turn-plan.js";
import type { Authority } from "./certificates.js";
import { confined } from "./confinement.js";
import { HostGuard, type Resolver, systemResolver } from "./hosts.js";
import { type ChosenRoute, ModelCalls } from "./model-calls.js";
import { type ModelRoute, modelRoute } from "./model-route.js";
import { OwnCredentials } from "./own-credentials.js";
import { Pushes } from "./pushes.js";
import type { TurnContext } from "./turn-context.js";
import { TurnEgress } from "./turn-egress.js";
import type { NamedUpstream } from "./upstream.js";
import { type Notify, WebAccess } from "./web.js";

const MAX_NOTICES = 100;

const usesModel = ({ agent, as_script }: TurnPlan): boolean => !as_script && agent.harness !== "shell";

const isHttps = ({ url }: { url: string }): boolean => /^https:/i.test(url);

/** A build is no person's and has the shared token, but its script may be that of a person who must use their own. */
const forBuild = (upstream: NamedUpstream): NamedUpstream =>
  upstream.own_credentials === "required" ? { ...upstream, read_only: true } : upstream;

export interface TurnForge {
  readonly upstream: NamedUpstream & ForgeUpstream;
  readonly forge: Forge;
}

export class EgressProxy {
  private readonly outbound: Outbound;
  private readonly routes = new Map<string, ModelRoute>();

  private constructor(
    private readonly settings: ProxySettings,
    private readonly log: Log,
    private readonly resolve: Resolver,
    private readonly authority: Authority | undefined,
  ) {
    this.outbound = new Outbound(settings.egress);
  }

  static async start(settings: ProxySettings, log: Log, resolve: Resolver = systemResolver): Promise<EgressProxy> {
    // Its library is large, and few workers have an upstream.
    const needsAuthority = Object.values(settings.upstreams).some(isHttps);
    const authority = needsAuthority ? await (await import("./certificates.js")).Authority.create() : undefined;
    return new EgressProxy(settings, log, resolve, authority);
  }

  describeModel(plan: TurnPlan): { model: string; model_provider: string } {
    if (!usesModel(plan)) return { model: "", model_provider: "" };
    const model_provider = this.settings.models.scripted ? "scripted" : this.routeOf(plan.agent).api;
    return { model: plan.agent.model ?? harnesses[plan.agent.harness].model?.default ?? "", model_provider };
  }

  /** Throws where the agent names an upstream or a route that this worker does not have. */
  openTurn(turn: TurnContext): TurnEgress {
    const { settings, authority } = this;
    const { plan } = turn.lease;
    const { agent } = plan;
    const missing = missingReferences(agent, settings);
    if (missing.length > 0)
      throw new TurnFailure(
        "agent_unavailable",
        `This worker cannot serve agent ${plan.agent_id}. ${missing.join(" ")}`,
      );

    const notify = this.notifier(turn);
    for (const message of deprecations(agent)) notify("deprecated_setting", message, {});
    const abandoned = abandonedConversation(turn.lease);
    if (abandoned) {
      const message = `The agent now uses ${agent.harness}, which cannot resume its ${abandoned.harness} conversation. It starts a new one on the same files.`;
      notify("conversation_restarted", message, { setting: "require_native_resume" });
    }

    const own = this.upstreamsFor(turn.lease);
    const credentials = new OwnCredentials(turn);
    const route = this.routeOf(agent, credentials);
    const network = this.networkOf(route, own);
    const guard = new HostGuard(agent.allowed_hosts, settings.egress.private_ranges, this.resolve);
    return new TurnEgress(network, {
      model: usesModel(plan) ? new ModelCalls(turn, route, settings) : undefined,
      web: new WebAccess(
        own,
        guard,
        this.outbound,
        notify,
        credentials,
        new Pushes((notice) => turn.output.add(notice)),
      ),
      authority,
      notify,
      callTools: turn.callTools,
      interrupt: turn.interrupt,
    });
  }

  /** What an ordinary turn of this agent will be told of its network. It opens none. */
  expectedNetwork(agent: AgentSettings): TurnNetwork {
    return this.networkOf(this.routeOf(agent), this.namedUpstreams(agent));
  }

  /** For the worker's own calls: those of the turn's forges that it may write to, with the person's credentials. */
  async openForges(turn: Pick<TurnContext, "lease" | "askForCredential">, signal: AbortSignal): Promise<TurnForge[]> {
    const credentials = new OwnCredentials(turn);
    const writable = this.upstreamsFor(turn.lease).filter((upstream) => isForge(upstream) && !upstream.read_only);
    const found = await Promise.allSettled(writable.map((upstream) => credentials.upstream(upstream, signal)));
    const usable = found.flatMap((each) => (each.status === "fulfilled" ? each.value : []));
    // A credential that is missing for one forge must not stop publishing to another.
    if (usable.length === 0 && found[0]?.status === "rejected")
      throw new TurnFailure("publish_failed", describeError(found[0].reason));
    return usable.filter(isForge).map((upstream) => ({ upstream, forge: openForge(upstream, this.outbound, signal) }));
  }

  async close(): Promise<void> {
    this.outbound.close();
  }

  private networkOf(route: ChosenRoute, upstreams: readonly NamedUpstream[]): TurnNetwork {
    return {
      bedrock_region: route.bedrockRegion ?? null,
      is_openai: route.isOpenAi,
      upstreams: upstreams.map(({ kind, url, scopes }) => ({ kind, url, scopes })),
      authority: this.authority && upstreams.some(isHttps) ? this.authority.certificate : null,
    };
  }

  private namedUpstreams(agent: AgentSettings): NamedUpstream[] {
    const all = Object.entries(this.settings.upstreams).map(([name, upstream]) => ({ ...upstream, name }));
    return upstreamsOf(agent).flatMap((name) => all.filter((upstream) => upstream.name === name));
  }

  private upstreamsFor({ plan, session_id }: Lease): NamedUpstream[] {
    const named = this.namedUpstreams(plan.agent);
    return confined(isReserved(session_id) ? named.map(forBuild) : named, plan);
  }

  private routeOf({ harness, model_route }: AgentSettings, credentials?: OwnCredentials): ChosenRoute {
    const { models } = this.settings;
    const vendor = harnesses[harness].model?.api ?? "anthropic";
    const setting = model_route ? `models.routes.${model_route}` : `models.${vendor}`;
    if (models.scripted)
      return { api: vendor, setting, send: async (request, signal) => answerFromScript(request, signal) };
    const route: VendorRoute | undefined = model_route ? models.routes[model_route] : models[vendor];
    const api = route?.bedrock ? "bedrock" : vendor;
    if (!route || !isConfigured(route)) return { api, setting, send: undefined };
    const key = `${api} ${setting}`;
    const open = (chosen: VendorRoute): ModelRoute => modelRoute(api, chosen, this.outbound);
    const shared = this.routes.get(key) ?? open(route);
    this.routes.set(key, shared);
    const send = route.own_credentials ? credentials?.modelRoute(model_route ?? vendor, route, open, shared) : shared;
    return {
      api,
      setting,
      send,
      bedrockRegion: route.bedrock?.region,
      isOpenAi: api === "openai" && isOpenAiItself(route),
    };
  }

  /** Says each thing once a turn, however often a tool tries again. */
  private notifier({ lease: { session_id, run_id }, output }: TurnContext): Notify {
    const said = new Set<string>();
    return (name, message, details) => {
      if (said.has(message) || said.size >= MAX_NOTICES) return;
      said.add(message);
      this.log.info({ session_id, run_id, notice: name, ...details }, message);
      output.add({ event: "CustomEvent", name, message, details });
    };
  }
}
