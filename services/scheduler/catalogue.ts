/** Says what a request's component is: once at admission, and again when the turn is claimed. */
import type { AgentSettings } from "../../schemas/agent.js";
import type { JsonObject } from "../../schemas/ids.js";
import type { TurnRequested } from "../../schemas/requests.js";
import type { Component, Step, Terms } from "../../schemas/session-events.js";
import type { Settings } from "../../schemas/settings/index.js";
import type { Connections } from "../../shared/connections.js";
import { RefusedError, TurnFailure } from "../../shared/errors.js";
import type { OnStop } from "../../shared/service.js";
import type { Candidate } from "./tables.js";

export interface Admissible {
  readonly component: Component;
  /** A guess is enough: a turn that resolves to another provider is offered again there. */
  readonly provider: string;
  /** Stored with the request, and given back to `resolve`. */
  readonly origin: JsonObject | null;
  /** A workflow's first step. */
  readonly step: Step | null;
}

export interface Resolved extends Pick<Terms, "version" | "route"> {
  readonly agent_id: string;
  readonly agent: AgentSettings;
  readonly message: string;
}

export interface Catalogue {
  /** Throws `RefusedError`. No lock is held, but other admissions wait, so it must be quick. */
  admit(request: TurnRequested): Promise<Admissible>;
  /** A `TurnFailure` ends the run. After any other error, the turn is offered again. */
  resolve(candidate: Candidate): Promise<Resolved>;
}

export function providerOf(settings: Settings, agent: AgentSettings): string {
  return agent.provider ?? settings.provider ?? "docker";
}

/** The agents of the configuration file. */
export async function openCatalogue(
  settings: Settings,
  _connections: Connections,
  _onStop: OnStop,
): Promise<Catalogue> {
  const agents = new Map(Object.entries(settings.agents));
  return {
    admit: async ({ agent_id, component_type, version }) => {
      const agent = component_type === "agent" ? agents.get(agent_id) : undefined;
      if (!agent)
        throw new RefusedError(
          "unknown_agent",
          `There is no ${component_type} ${agent_id}. The agents are: ${[...agents.keys()].join(", ")}.`,
        );
      if (version !== undefined)
        throw new RefusedError("invalid_request", `Agent ${agent_id} is not a stored agent, so it has no versions.`);
      const component = { type: component_type, id: agent_id, name: agent.name ?? agent_id };
      return { component, provider: providerOf(settings, agent), origin: null, step: null };
    },
    resolve: async ({ request: { agent_id, message } }) => {
      const agent = agents.get(agent_id);
      if (!agent)
        throw new TurnFailure("agent_unavailable", `Agent ${agent_id} is no longer in the scheduler's configuration.`);
      return { agent_id, agent, message, version: null, route: null };
    },
  };
}
