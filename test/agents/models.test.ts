// Routes to models, what their calls are counted as, and the caps on that.
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { isOpenAiItself } from "../../schemas/settings/models.js";
import { answerFromScript } from "../../shared/scripted-model/scripted-model.js";
import { BEDROCK_MODEL } from "../support/bedrock.js";
import { useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { rejection, startModel } from "../support/model.js";
import { companyAuthority, companyProxy, serve } from "./servers.js";

const gateway = await serve(
  ({ path, body }) => answerFromScript({ path: path.replace("/llm", ""), body }),
  "llm.acme.test",
);
const bedrock = await startModel();
const proxy = await companyProxy({ "llm.acme.test:443": gateway.port });
afterAll(() => {
  for (const server of [gateway, bedrock, proxy]) server.stop();
});

const viaGateway = { base_url: "https://llm.acme.test/llm/v1", headers: { "X-Gateway-Key": "made-up-gateway-key" } };
const models = { claude: "claude-sonnet-4-6", codex: "gpt-5.5" };
const kinds = {
  gateway: { model_route: "gateway" },
  metered: {},
  run: { max_budget_usd: 0.5 },
};
const agents = {
  ...Object.fromEntries(
    Object.entries(models).flatMap(([harness, model]) =>
      Object.entries(kinds).map(([kind, own]) => [`${harness}-${kind}`, { harness, model, ...own }]),
    ),
  ),
  session: { harness: "claude", model: models.claude, budget: { session: { tokens: 2020 } } },
  unpriced: { harness: "claude", model: "acme-coder", max_budget_usd: 1 },
  untrusted: { harness: "claude", model_route: "untrusted" },
  bedrock: { harness: "claude", model: BEDROCK_MODEL, model_route: "bedrock" },
  unsigned: { harness: "claude", model: BEDROCK_MODEL, model_route: "unsigned" },
  lost: { harness: "shell", upstreams: ["nowhere"] },
  shell: { harness: "shell" },
};
const deployment = useDeployment({
  settings: {
    agents,
    egress: { proxy: proxy.url },
    models: {
      routes: {
        gateway: { ...viaGateway, ca: companyAuthority.certificate },
        untrusted: viaGateway,
        bedrock: bedrock.bedrockRoute(),
        unsigned: bedrock.bedrockRoute({ secret_access_key: "made-up-and-wrong" }),
      },
      prices: { "claude-sonnet-*": { input: 90, output: 1000 }, "gpt-5.5": { input: 90, output: 1000 } },
    },
  },
});

/** Until the test ends, every call reports 1,000 tokens in and 10 out, which costs $0.10. */
function fixUsage() {
  const fixed = (text) =>
    text.replace(/"input_tokens":\d+/g, '"input_tokens":1000').replace(/"output_tokens":\d+/g, '"output_tokens":10');
  onTestFinished(
    deployment.model.intercept((request) => {
      if (request.text.includes("DOOMED-42")) return rejection("made to fail");
      const answer = answerFromScript(request);
      return { ...answer, body: [fixed(answer.body.join(""))] };
    }),
  );
}
const spent = ({ metrics }) => [metrics.input_tokens, metrics.output_tokens, Number(metrics.cost.toFixed(6))];

describe.each(["claude", "codex"])("%s", (harness) => {
  test("calls a company's gateway, through its proxy, with its headers and its authority", async () => {
    expect((await deployment.complete(`${harness}-gateway`, newId(), "$ echo hi")).content).toBe(
      "[scripted model]\nhi",
    );
    const { path, headers } = gateway.requests.at(-1);
    expect(path).toMatch(/^\/llm\/v1\/(messages|responses)/);
    expect(headers).toMatchObject({ host: "llm.acme.test", "x-gateway-key": "made-up-gateway-key" });
    expect([headers.authorization, headers["x-api-key"]]).toEqual([undefined, undefined]);
  });

  test("is charged for each turn's own calls, a failed turn's too", async () => {
    fixUsage();
    const [agent, session] = [`${harness}-metered`, newId()];
    expect(spent(await deployment.complete(agent, session, "hello"))).toEqual([1000, 10, 0.1]);
    expect(spent(await deployment.complete(agent, session, "$ true"))).toEqual([2000, 20, 0.2]);
    const failed = await deployment.run(agent, session, "$ echo DOOMED-$((6*7))");
    expect([failed.status, ...spent(failed)]).toEqual(["ERROR", 1000, 10, 0.1]);
    const total = await deployment.sql("select sum(output_tokens)::int as n from spend where session_id = $1", [
      session,
    ]);
    expect(total).toEqual([{ n: 40 }]);
  });

  test("is stopped in a loop by the call that reaches its cap", async () => {
    fixUsage();
    const probe = newId("probe");
    const run = await deployment.run(`${harness}-run`, newId(), `$ true ${probe}\n`.repeat(50));
    expect(run).toMatchObject({ error_type: "budget_exceeded", content: expect.stringContaining("max_budget_usd") });
    expect(spent(run)).toEqual([5000, 50, 0.5]);
    expect(deployment.model.requestsWith(probe)).toHaveLength(5);
  });
});

test("Codex asks a gateway for a plain summary, and leaves OpenAI's own compaction to OpenAI", async () => {
  const run = await deployment.complete("codex-gateway", newId(), "@fill\n$ echo a\n$ echo b");
  expect(run.content).toBe("[scripted model]\na\nb");
  expect(String(gateway.requests.at(-1).body)).toContain("<summary>");
  const routes = [{}, { base_url: "https://api.openai.com/v1" }, viaGateway, { ...viaGateway, passes_through: true }];
  expect(routes.map(isOpenAiItself)).toEqual([true, true, false, true]);
});

test("Claude works on Bedrock, with calls that the worker signs and counts", async () => {
  const run = await deployment.complete("bedrock", newId(), "$ echo hi; env | grep -c MADEUP; true");
  expect(run).toMatchObject({ content: "[scripted model]\nhi\n0", model_provider: "bedrock" });
  const last = bedrock.requests.at(-1);
  expect(decodeURIComponent(last.path)).toBe(`/model/${BEDROCK_MODEL}/invoke-with-response-stream`);
  expect(JSON.parse(last.body).anthropic_version).toBe("bedrock-2023-05-31");
  expect(run.metrics.output_tokens).toBeGreaterThan(0);
});

test("a session's cap holds over its runs, and for calls that a tool makes side by side", async () => {
  fixUsage();
  const [session, probe] = [newId(), newId("probe")];
  const call = `curl -s -d '{"model":"x","max_tokens":9,"messages":[{"role":"user","content":"${probe}"}]}' $ANTHROPIC_BASE_URL/v1/messages`;
  const run = await deployment.run("session", session, `$ for n in 1 2 3 4 5 6; do ${call} & done; wait`);
  expect([run.error_type, run.metrics.output_tokens]).toEqual(["budget_exceeded", 20]);
  expect((await deployment.run("session", session, probe)).content).toContain("budget.session.tokens");
  expect(deployment.model.requestsWith(probe)).toHaveLength(2);
});

test("only the model API's own paths are forwarded", async () => {
  const paths = ["v1/files", "v1/messages/batches", "v1/messages/../files", "v1/responses"];
  const command = `for p in ${paths.join(" ")}; do curl -s --path-as-is -o /dev/null -w '%{http_code} ' -d {} $ANTHROPIC_BASE_URL/$p; done`;
  expect((await deployment.complete("claude-metered", newId(), `$ ${command}`)).content).toBe(
    "[scripted model]\n403 403 403 403",
  );
});

test.each([
  ["unpriced", "model_not_configured", "Add it to models.prices"],
  ["untrusted", "model_not_configured", "models.routes.untrusted.ca"],
  ["unsigned", "model_not_configured", "refused the credentials of models.routes.unsigned"],
  ["lost", "agent_unavailable", 'There is no "nowhere" in upstreams'],
])("the %s agent fails at once, with the remedy", async (agent, error_type, remedy) => {
  expect(await deployment.run(agent, newId(), "hello")).toMatchObject({
    error_type,
    content: expect.stringContaining(remedy),
  });
});

test("a key that the vendor refuses and repeats fails the turn at once, and is not shown", async () => {
  onTestFinished(
    deployment.model.intercept(({ headers }) => ({ status: 401, body: [`Wrong key: ${headers["x-api-key"]}.`] })),
  );
  const run = await deployment.run("claude-metered", newId(), "hello");
  expect(run).toMatchObject({
    error_type: "model_not_configured",
    content: expect.stringMatching(/Wrong key: \*+\.$/),
  });
});

test("the deployment's cap on a user holds over their sessions, and spares other users", async () => {
  fixUsage();
  await deployment.service("sandbox-local").stop();
  await deployment.start("sandbox-local", { budget: { user: { usd: 0.1 } } });
  const ask = async (user_id) => (await deployment.run("claude-metered", newId(), "hello", { user_id })).error_type;
  expect([await ask("first"), await ask("first"), await ask("second")]).toEqual([
    undefined,
    "budget_exceeded",
    undefined,
  ]);
});
