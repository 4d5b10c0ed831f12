import type { RunRecord } from "../../shared/session/run-record.js";

/** A run as AgentOS's RunOutput. */
export function runOutput(run: RunRecord): Record<string, unknown> {
  const { component, input, created_at, reasoning_content, user_id, ...rest } = run;
  return {
    ...rest,
    [`${component.type}_id`]: component.id,
    [`${component.type}_name`]: component.name,
    user_id: user_id ?? undefined,
    content_type: "str",
    reasoning_content: reasoning_content || undefined,
    created_at: Math.floor(created_at / 1000),
    input: { input_content: input.message },
  };
}
