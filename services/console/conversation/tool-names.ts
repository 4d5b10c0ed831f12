const PLAIN_NAMES = new Map([
  ["ExitPlanMode", "Plan"],
  ["apply_patch", "Edit"],
]);

/** A harness's name for a tool, as a person would say it. */
export function plainName(toolName: string): string {
  return PLAIN_NAMES.get(toolName) ?? toolName.replace(/^mcp__turnkeep__/, "");
}
