/** What the author of a factory works with. */
import type { AgentSettingsInput } from "../../schemas/agent.js";
import type { TeamSettingsInput, WorkflowSettingsInput } from "../../schemas/components.js";
import type { JsonObject } from "../../schemas/ids.js";

export interface FactoryContext<Input = JsonObject> {
  readonly run_id: string;
  readonly session_id: string;
  readonly user_id: string | null;
  /** The run's `factory_input`, checked against `input_schema`. The client chose it: base no access on it. */
  readonly input: Input;
  /** What the gateway verified when the run was submitted. Both are empty without a verified token. */
  readonly trusted: { readonly claims: JsonObject; readonly scopes: readonly string[] };
}

/** The default export of a factory's module. It may be called more than once for a run; one result is kept. */
export type Factory<Built, Input = JsonObject> = (context: FactoryContext<Input>) => Built | Promise<Built>;

export type AgentFactory<Input = JsonObject> = Factory<AgentSettingsInput, Input>;
export type TeamFactory<Input = JsonObject> = Factory<TeamSettingsInput, Input>;
export type WorkflowFactory<Input = JsonObject> = Factory<WorkflowSettingsInput, Input>;

/** Ends the run with `factory_denied`. Any error with this `name` does the same. */
export class FactoryPermissionError extends Error {
  override readonly name = "FactoryPermissionError";
}
