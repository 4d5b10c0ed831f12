/** The checks that take turns: of each provider, and of each model on each route. */
import { randomBytes } from "node:crypto";
import { AgentSettings } from "../../schemas/agent.js";
import { harnesses } from "../../schemas/harnesses.js";
import type { Settings } from "../../schemas/settings/index.js";
import { addressOf, isConfigured, type VendorRoute } from "../../schemas/settings/models.js";
import type { RunResult } from "../../shared/client/index.js";
import { costOf, priceOf } from "../../shared/proxy/budget.js";
import { NO_USAGE } from "../../shared/proxy/usage.js";
import { need, Unproven } from "./finding.js";
import type { LiveCheck, LiveParts } from "./live-check.js";

/** Two turns make three calls, each with the harness's whole system prompt. */
const EXPECTED = { ...NO_USAGE, input_tokens: 75_000, output_tokens: 3000 };
const SESSION_TOKENS = 150_000;
/** A harness would try for minutes. */
const MAX_RETRIES = 2;

type CheckAgent = NonNullable<LiveCheck["agent"]>;

const newWord = (): string => randomBytes(6).toString("hex");

function unproven(name: string, reason: string): LiveCheck {
  return { name, run: () => Promise.reject(new Unproven(reason)) };
}

export function providerChecks(settings: Settings): LiveCheck[] {
  const used = Object.values(settings.agents).map(({ provider = settings.provider, image }) => ({ provider, image }));
  const all = [...used, ...(settings.agentcore.runtime_arn ? [{ provider: "agentcore", image: undefined }] : [])];
  const named = all.map((it) => [`provider ${it.provider}${it.image ? ` with ${it.image}` : ""}`, it] as const);
  return [...new Map(named)].map(([name, where]) => ({
    name,
    cost: where.provider === "agentcore" ? "about a minute of an AgentCore session" : undefined,
    agent: AgentSettings.parse({ harness: "shell", ...where }) as CheckAgent,
    run: async (parts) => {
      const [word, remedy] = [newWord(), "See docs/providers.md."];
      await take(parts, name, `echo ${word} > probe`, remedy);
      const { content } = await take(parts, name, "cat probe", remedy);
      return need(
        content.trim() === word,
        "ran a command, and restored its file in a new computer",
        "The file was not restored.",
      );
    },
  }));
}

export function modelChecks(settings: Settings): LiveCheck[] {
  const { models } = settings;
  const checks = new Map<string, LiveCheck>();
  const agents = Object.values(settings.agents);
  const unused = Object.keys(models.routes).filter((route) => !agents.some(({ model_route }) => model_route === route));
  const onBedrock = unused.filter((route) => models.routes[route]?.bedrock);
  const assumed = onBedrock.map((model_route) => AgentSettings.parse({ harness: "claude", model_route }));
  const plain = (["claude", "codex"] as const)
    .filter((harness) => !agents.some((agent) => agent.harness === harness && !agent.model_route))
    .map((harness) => AgentSettings.parse({ harness }));
  for (const agent of [...agents, ...assumed, ...plain]) {
    const check = modelCheck(settings, agent);
    if (check && !checks.has(check.name)) checks.set(check.name, check);
  }
  const idle = unused
    .filter((route) => !onBedrock.includes(route))
    .map((route) =>
      unproven(`route ${route}`, "No agent names it, so its harness is unknown. Give one its model_route."),
    );
  const all = [...checks.values(), ...idle];
  return all.length > 0 ? all : [unproven("model", "No key is set here. Set ANTHROPIC_API_KEY or OPENAI_API_KEY.")];
}

function modelCheck(settings: Settings, real: AgentSettings): LiveCheck | undefined {
  const { harness, model, model_route, provider = settings.provider, image } = real;
  const { models } = settings;
  const api = harnesses[harness].model?.api;
  const route: VendorRoute | undefined = model_route ? models.routes[model_route] : api && models[api];
  if (!api || !route || !(models.scripted || isConfigured(route))) return undefined;
  const setting = model_route ? `models.routes.${model_route}` : `models.${api}`;
  const name = [harness, model, model_route && `on ${model_route}`].filter(Boolean).join(" ");
  const { own_credentials, api_key, headers, bedrock } = route;
  if (own_credentials === "required" || (own_credentials && !(api_key || headers || bedrock)))
    return unproven(name, `${setting} uses only people's own keys, so it was not tried.`);
  const address = models.scripted ? "the scripted model" : addressOf(api, route);
  const budget = { session: { tokens: SESSION_TOKENS } };
  const remedy = `Check ${setting} (${address})${model ? `, and that it serves ${model}` : ""}.`;
  return {
    name,
    cost: models.scripted ? undefined : estimate(settings, model ?? harnesses[harness].model?.default ?? ""),
    agent: AgentSettings.parse({
      harness,
      model,
      model_route,
      provider,
      image,
      budget,
      timeout_seconds: 300,
    }) as CheckAgent,
    run: async (parts) => {
      const word = newWord();
      const prompt = [
        `This is a check of your set-up. When I next say "recall", answer with the word ${word}, and use no tool.`,
        "Now run this command, and reply with its output:",
        "$ echo $((6 * 7))",
      ];
      const first = await take(parts, name, prompt.join("\n"), remedy);
      if (!first.tools.some(({ result }) => result?.includes("42")))
        throw new Error(`The model answered, but ran no command. A gateway must pass tools on. ${remedy}`);
      const second = await take(parts, name, "recall", remedy);
      if (!second.content.includes(word))
        throw new Error(`The model did not recall its first turn. A gateway must pass every message on. ${remedy}`);
      const cost = (first.metrics.cost ?? 0) + (second.metrics.cost ?? 0);
      const found = `${address} called a tool, and recalled that turn in a new computer`;
      if (models.scripted) throw new Unproven(`Only ${found}. Turn off models.scripted to try the route.`);
      if (cost === 0) throw new Unproven(`${found}. Its calls have no cost, so add its model to models.prices.`);
      return `${found}, for $${cost.toFixed(3)}`;
    },
  };
}

function estimate({ models }: Settings, model: string): string {
  const price = priceOf(model, models.prices);
  const dollars = price ? `, or $${costOf(EXPECTED, price).toFixed(2)}` : "";
  const tokens = (count: number): string => `${count.toLocaleString("en")} tokens`;
  return `up to about ${tokens(EXPECTED.input_tokens + EXPECTED.output_tokens)}${dollars}; it is stopped past ${tokens(SESSION_TOKENS)}`;
}

async function take({ trial, signal }: LiveParts, check: string, message: string, remedy: string): Promise<RunResult> {
  const { run } = await trial.start(check, message, signal);
  const notices = new Map<unknown, unknown>();
  let retries = 0;
  for await (const { event, name, message: notice } of run) {
    if (event === "CustomEvent") notices.set(name, notice);
    if (name === "model_retry" && ++retries > MAX_RETRIES) await run.cancel();
  }
  const result = await run;
  if (result.status === "COMPLETED") return result;
  const cause =
    result.status === "CANCELLED" ? (notices.get("model_unreachable") ?? notices.get("model_retry")) : undefined;
  throw new Error(`${cause ?? `${result.error_type}: ${result.content}`}\n${remedy}`);
}
