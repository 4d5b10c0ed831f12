import type { TakeTurn } from "../../../schemas/frames.js";
import type { HarnessName } from "../../../schemas/harnesses.js";
import { TurnFailure } from "../../../shared/base/errors.js";
import { dismissLauncher } from "../launcher.js";
import { claude } from "./claude/index.js";
import { codex } from "./codex/index.js";
import type { Environment } from "./environment.js";
import type { Harness, HarnessDriver } from "./harness.js";

const drivers: Partial<Record<HarnessName, HarnessDriver>> = { claude, codex };

/** A failure is met again, and reported, when the harness is opened. */
export function preloadHarness(name: HarnessName): void {
  drivers[name]?.preload?.().catch(() => {});
}

export function mayStartAhead(agent: TakeTurn["agent"]): boolean {
  return drivers[agent.harness]?.startsQuietly?.(agent) ?? false;
}

/** Starts the agent's harness on its conversation, or on a new one where it has none. */
export async function openHarness(request: TakeTurn, environment: Environment): Promise<Harness> {
  const { agent, agent_id, conversation } = request;
  if (conversation && conversation.harness !== agent.harness) {
    throw new TurnFailure(
      "native_state_missing",
      `Agent ${agent_id} now uses ${agent.harness}, but its conversation was held by ${conversation.harness}. ` +
        "Send new_conversation, or set require_native_resume: false, to start afresh on the same files.",
    );
  }
  const driver = drivers[agent.harness];
  if (!driver) throw new TurnFailure("harness_failed", `This computer has no ${agent.harness} harness.`);
  await dismissLauncher();
  return driver.open(request, environment);
}
