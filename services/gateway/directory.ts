import type { HarnessName, JsonObject } from "../../schemas/ids.js";
import type { ComponentType } from "../../schemas/requests.js";
import type { Caller } from "./access.js";
import type { Gateway } from "./context.js";

/** An agent, team or workflow that can be run. */
export interface Listed {
  readonly id: string;
  readonly name: string;
  readonly description?: string;
  readonly harness?: HarnessName;
  readonly model?: string;
  readonly is_factory: boolean;
  readonly is_component: boolean;
  readonly factory_input_schema?: JsonObject;
}

/** What exists for this caller. Scopes narrow it further. */
export async function listRunnable({ settings }: Gateway, _caller: Caller, type: ComponentType): Promise<Listed[]> {
  return Object.entries(type === "agent" ? settings.agents : {}).map(
    ([id, { name = id, description, harness, model }]) => ({
      ...{ id, name, description, harness, model },
      is_factory: false,
      is_component: false,
    }),
  );
}
