/** A workflow's steps: where each leads, and what it is told. Nothing here does I/O. */

import type { AgentSettings } from "../../../schemas/agent.js";
import { PLACEHOLDER, type WorkflowSettings, type WorkflowStep } from "../../../schemas/components.js";
import { MAX_BODY_CHARS, MAX_TITLE_CHARS, type PublishOperation, type PublishOptions } from "../../../schemas/forge.js";
import type { Step, Terms } from "../../../schemas/session-events.js";
import { RefusedError } from "../../../shared/base/errors.js";
import { head } from "../../../shared/base/text.js";
import { abridge } from "../../../shared/components/step-output.js";

export interface StepResult {
  readonly step_name: string;
  readonly content: string;
  readonly error?: string;
}

export function stepAt({ steps }: WorkflowSettings, index: number, loops = steps.map(() => 0)): Step | null {
  const step = steps[index];
  return step ? { index, name: step.name, agent: step.agent, loops, confirm: step.confirm } : null;
}

export function routeFrom(workflow: WorkflowSettings, step: Step): Terms["route"] {
  const { index, loops } = step;
  const retry = workflow.steps[index]?.on_failure;
  const looped = loops[index] ?? 0;
  const target = workflow.steps.findIndex(({ name }) => name === retry?.goto);
  return {
    step,
    passed: stepAt(workflow, index + 1, loops),
    failed: retry && looped < retry.max_loops ? stepAt(workflow, target, loops.with(index, looped + 1)) : null,
  };
}

/** Throws `RefusedError` where the step does not suit its agent's harness. */
export function checkStep({ name, message, on_failure, publish }: WorkflowStep, { harness }: AgentSettings): void {
  if (publish) return;
  const refuse = (why: string): never => {
    throw new RefusedError("invalid_request", `Step ${name} ${why}`);
  };
  if (harness !== "shell") {
    if (on_failure) refuse("has on_failure, which only a script can set off. Follow it with a shell step that checks.");
    return;
  }
  if (message === undefined) refuse("runs a script. Give the script as its message.");
  const [placeholder, key] = message?.matchAll(PLACEHOLDER).next().value ?? [];
  if (key) refuse(`is a script, where ${placeholder} would be run as code. Write "$${variableOf(key)}" instead.`);
}

/** `results` are those of the steps so far, oldest first. */
export function messageFor(
  step: WorkflowStep,
  agent: AgentSettings,
  input: string,
  results: readonly StepResult[],
): string {
  checkStep(step, agent);
  const previous = results.at(-1);
  const values = valuesOf(input, results);
  if (step.message === undefined) {
    const how = previous?.error === undefined ? "said" : "failed with";
    return previous ? `${input}\n\nThe step "${previous.step_name}" ${how}:\n${values.get("previous")}` : input;
  }
  // In one pass, so that a placeholder in a value stays text.
  if (agent.harness !== "shell") return step.message.replace(PLACEHOLDER, (_, key: string) => values.get(key) ?? "");

  // On the script's first line, so that bash's line numbers stay true.
  const named = new Set(step.message.match(/\bWORKFLOW_\w+/g));
  const assignments = [...values]
    .filter(([key]) => named.has(variableOf(key)))
    .map(([key, value]) => `${variableOf(key)}=${bashLiteral(value)}; `);
  return assignments.join("") + step.message;
}

export interface Publishing {
  readonly operation: PublishOperation;
  /** What the workflow was asked, and what its steps have answered. */
  readonly exchange: { readonly asked: string; readonly answered: string };
}

/** Undefined unless the step publishes. */
export function publishingOf(
  { publish }: WorkflowStep,
  input: string,
  results: readonly StepResult[],
): Publishing | undefined {
  if (!publish) return undefined;
  const values = valuesOf(input, results);
  const fill = (text: string, chars: number): string =>
    head(text.replace(PLACEHOLDER, (_, key: string) => values.get(key) ?? "").trim(), chars);
  const { title, body, ...others }: PublishOptions = publish === true ? {} : publish;
  const operation = {
    ...others,
    kind: "publish",
    title: fill(title ?? "", MAX_TITLE_CHARS).split("\n", 1)[0] || undefined,
    body: body && fill(body, MAX_BODY_CHARS),
  } as const;
  const latest = new Map(results.map((result) => [result.step_name, outputOf(result).trim()]));
  const said = [...latest].filter(([, output]) => output).map(([name, output]) => `**${name}**\n\n${output}`);
  return { operation, exchange: { asked: input, answered: said.join("\n\n") } };
}

function valuesOf(input: string, results: readonly StepResult[]): Map<string, string> {
  const previous = results.at(-1);
  return new Map([
    ["input", input],
    ["previous", previous ? outputOf(previous) : ""],
    ...results.map((result) => [`steps.${result.step_name}`, outputOf(result)] as const),
  ]);
}

function variableOf(key: string): string {
  return `WORKFLOW_${key.replace("steps.", "step_").toUpperCase()}`;
}

/** One line, in which bash expands nothing. A variable cannot hold NUL. */
function bashLiteral(text: string): string {
  return `$'${text.replace(/[\\']/g, "\\$&").replaceAll("\n", "\\n").replaceAll("\0", "\ufffd")}'`;
}

function outputOf({ content, error }: StepResult): string {
  return error === undefined ? content : abridge(`${content.trimEnd()}\n${error}`.trimStart());
}
