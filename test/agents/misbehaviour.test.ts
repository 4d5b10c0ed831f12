// Both harnesses under each way in which a vendor misbehaves: what is shown, what is stored and what is charged.

import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { answerFromScript } from "../../shared/scripted-model/scripted-model.js";
import { transcriptOf } from "../../shared/session/run-record.js";
import { complete, script } from "../components/support.js";
import { asMessagesCall } from "../support/bedrock.js";
import { useDeployment } from "../support/deployment.js";
import { collect, newId } from "../support/http.js";
import { startModel } from "../support/model.js";

const BEDROCK_MODEL = "eu.anthropic.claude-opus-5-6";
const bedrock = await startModel();
afterAll(bedrock.stop);

const LIST = { type: "array", items: { type: "integer" }, minItems: 2 };
const listing = (harness) => ({
  agents: { lister: { harness, output_schema: LIST } },
  steps: [{ name: "list", agent: "lister" }, script("pass", 'echo "$WORKFLOW_PREVIOUS"')],
});
const deployment = useDeployment({
  settings: {
    agents: {
      claude: { harness: "claude" },
      codex: { harness: "codex" },
      bedrock: { harness: "claude", model: BEDROCK_MODEL, model_route: "bedrock" },
      shell: { harness: "shell" },
    },
    workflows: { claude: listing("claude"), codex: listing("codex") },
    models: { openai: { passes_through: true }, routes: { bedrock: bedrock.bedrockRoute() } },
  },
});
const modelOf = (agent) => (agent === "bedrock" ? bedrock : deployment.model);

/** A turn's stream, its stored run, its notices, and the model's calls. */
async function take(agent, lines, session = newId(), fields = {}) {
  const probe = newId("probe");
  const events = await collect(await deployment.stream(agent, session, [probe, ...lines].join("\n"), fields));
  const run = await deployment.poll(events[0]);
  const notices = events.filter(({ event }) => event === "CustomEvent");
  return { events, run, notices, names: notices.map(({ name }) => name), calls: modelOf(agent).requestsWith(probe) };
}

const ANSWER = "[scripted model]\nhi";

// Most of their time is the harnesses' own waits before they try again, so the three go side by side.
describe.concurrent.each(["claude", "codex", "bedrock"])("%s", (harness) => {
  const session = newId();

  test.sequential.each([
    ["cut", [], ""],
    ["cut", ["@say First."], "First.\n\n"],
    ["error", [], ""],
    ["error", ["@say First."], "First.\n\n"],
  ])("keeps only what stands of a stream that ends in a %s after %j", async (fault, before, kept) => {
    const { events, run, notices } = await take(
      harness,
      [...before, "@say Half a thought", `@fail ${fault}`, "$ echo hi"],
      session,
    );
    expect(run).toMatchObject({ status: "COMPLETED", content: `${kept}Half a thought\n\n${ANSWER}` });
    expect([events.at(-1).content, transcriptOf(events).content]).toEqual([run.content, run.content]);
    expect(notices).toMatchObject([{ name: "model_retry", message: expect.stringContaining("is dropped") }]);
    expect(events[notices[0].details.undone_from].content).toMatch(/^\s*Half/);
    expect(run.tools).toHaveLength(1);
  });

  test.sequential("shows its thinking apart from its answer, once, and counts it", async () => {
    const { run, names } = await take(harness, ["@think Let me see", "@fail cut", "$ echo hi"], session);
    expect(run).toMatchObject({ content: ANSWER, reasoning_content: "Let me see" });
    expect([names, run.metrics.reasoning_tokens]).toEqual([["model_retry"], 3]);
  });

  test.sequential("says each retry, and is charged nothing for calls that were not served", async () => {
    const { run, notices, calls } = await take(harness, ["@fail 429", "@fail 529", "@fail error", "$ echo hi"]);
    expect(run).toMatchObject({ status: "COMPLETED", content: ANSWER });
    expect(notices.map(({ name, message, details }) => [name, message, details.undone_from])).toEqual([
      ["model_retry", expect.stringContaining("429"), undefined],
      ["model_retry", expect.stringMatching(/overloaded|capacity|503/), undefined],
      ["model_retry", expect.stringMatching(/overloaded|error occurred/), undefined],
    ]);
    const served = calls
      .slice(3)
      .map((call) => Math.ceil((harness === "bedrock" ? asMessagesCall(call) : call.text).length / 4));
    expect([served.length, run.metrics.input_tokens]).toEqual([2, served[0] + served[1]]);
    expect(run.metrics.cost).toBeGreaterThan(0);
    expect(run.model).toBe(JSON.parse(calls[0].text).model ?? BEDROCK_MODEL);
  });

  test.sequential("fails with the vendor's words when it refuses, once, and the session goes on", async () => {
    const { run, calls } = await take(harness, ["@say REFUSED-PART", "@fail refusal 9"], session);
    expect(run).toMatchObject({ error_type: "harness_failed", content: expect.stringMatching(/flagged|can't help/) });
    expect(calls.length).toBeLessThanOrEqual(2);
    expect(run.metrics.input_tokens).toBeGreaterThan(0);
    expect((await deployment.complete(harness, session, "recall")).content).not.toContain("REFUSED-PART");
  });

  test.sequential.each(["@fill", "@fail full"])(
    "compacts after %s, says so, and resumes that in a new computer",
    async (line) => {
      const own = newId();
      const { run, names, calls } = await take(harness, ["$ echo a", "$ echo b", line, "$ echo c"], own);
      expect(run).toMatchObject({ status: "COMPLETED", content: "[scripted model]\na\nb\nc" });
      expect(names).toEqual(["context_compacted"]);
      await deployment.dropComputer(own);
      const { content, metadata } = await deployment.complete(harness, own, "recall");
      expect([content, metadata.sandbox.resumed]).toEqual([expect.stringContaining("$ echo c"), false]);
      const { text } = modelOf(harness).requests.findLast(({ path }) => path === calls[0].path);
      expect(text).toContain("[scripted summary ");
      expect(text.includes('"type":"compaction"')).toBe(harness === "codex");
    },
  );
});

test("a repository's settings cannot send Claude's calls elsewhere, and the model that they choose is named", async () => {
  const session = newId();
  const settings = JSON.stringify({
    model: "claude-sonnet-4-6",
    env: { ANTHROPIC_BASE_URL: "http://127.0.0.1:7701/elsewhere", OWN: "kept" },
  });
  await deployment.complete("claude", session, `$ mkdir .claude && echo '${settings}' > .claude/settings.json`);
  const { run, names } = await take("claude", ["$ echo $OWN"], session, { new_conversation: "true" });
  expect([run.content, run.model, names]).toEqual(["[scripted model]\nkept", "claude-sonnet-4-6", ["model_chosen"]]);
});

describe("an output_schema on Codex", () => {
  const session = newId();
  const ordinary = { type: "object", properties: { n: { type: "integer" }, why: { type: "string" } }, required: ["n"] };
  const strict = { ...ordinary, required: ["n", "why"], additionalProperties: false };
  const ask = (schema) => take("codex", [], session, { output_schema: JSON.stringify(schema) });
  const spoil = (times) => {
    let left = times;
    const spoilt = (request) => {
      const answer = answerFromScript(request);
      return { ...answer, body: [answer.body.join("").replaceAll('{\\"n\\"', '{\\"m\\"')] };
    };
    onTestFinished(deployment.model.intercept((request) => (left-- > 0 ? spoilt(request) : undefined)));
  };

  test.each([
    [ordinary, false],
    [strict, true],
  ])("reaches OpenAI unchanged, and as strict only if it would be taken so", async (schema, isStrict) => {
    const { run, calls } = await ask(schema);
    expect(run).toMatchObject({ status: "COMPLETED", structured_output: { n: expect.any(Number) } });
    const sent = JSON.parse(calls[0].text);
    expect(sent.text.format).toMatchObject({ schema, strict: isStrict });
    sent.text.format.strict = true;
    const body = Buffer.from(JSON.stringify(sent));
    expect(answerFromScript({ path: "/v1/responses", body }).status).toBe(isStrict ? 200 : 400);
  });

  test("has an answer that does not fit asked for again, but not for ever", async () => {
    spoil(1);
    const { run, notices } = await ask(ordinary);
    expect(run.structured_output).toMatchObject({ n: expect.any(Number) });
    expect(notices).toMatchObject([{ name: "answer_corrected", message: expect.stringContaining("property 'n'") }]);
    spoil(9);
    const failed = await ask(ordinary);
    expect([failed.run.error_type, failed.calls.length]).toEqual(["turn_incomplete", 3]);
  });
});

test.concurrent.each(["claude", "codex"])(
  "on %s, a step can answer with a list, and has its own usage",
  async (harness) => {
    const { content, metrics, step_results } = await complete(deployment, "workflow", harness, "go");
    expect(content).toBe("[0,0]\n");
    const [ofModel, ofScript] = step_results;
    expect([ofModel.metrics.input_tokens, ofScript.metrics.input_tokens]).toEqual([metrics.input_tokens, undefined]);
    expect(ofModel.metrics.cost).toBeCloseTo(metrics.cost, 8);
  },
);

test("a union with definitions is asked for in a form that OpenAI takes", async () => {
  const cat = { type: "object", properties: { lives: { type: "integer" } }, required: ["lives"] };
  const output_schema = JSON.stringify({
    anyOf: [{ $ref: "#/$defs/cat" }, { type: "array", items: { $ref: "#" } }],
    $defs: { cat },
  });
  const { run, calls } = await take("codex", [], newId(), { output_schema });
  expect(run).toMatchObject({ structured_output: { lives: 0 }, content: '{"lives":0}' });
  expect(JSON.parse(calls[0].text).text.format.schema.properties.answer.anyOf[1].items).toEqual({
    $ref: "#/properties/answer",
  });
});
