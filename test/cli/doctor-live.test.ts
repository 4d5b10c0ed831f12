// `doctor --live` against the stand-ins: the scripted model behind a server, a real S3 store, and AgentCore's.
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { StoreSettings } from "../../schemas/settings/store.js";
import { openStore } from "../../shared/store/open-store.js";
import { json, needsToken, remoteCounter, serve } from "../agents/servers.js";
import { startModel } from "../support/model.js";
import { hasProgram } from "../support/needs.js";
import { startS3 } from "../support/s3.js";
import { turnkeep } from "../support/up.js";

const servers = JSON.parse(process.env.TURNKEEP_TEST_SERVERS);
const folder = mkdtempSync(join(tmpdir(), "turnkeep-live-"));
const model = await startModel();
const mcp = await serve(needsToken(() => "made-up-token", remoteCounter()));
const web = await serve(({ path }) => json({}, path.startsWith("/acme/app") ? 200 : 404));
const gone = await serve(() => json({}));
gone.stop();
afterAll(() => {
  for (const server of [model, mcp, web]) server.stop();
  rmSync(folder, { recursive: true });
});

async function doctor(config, flags = ["--json"]) {
  const [file, TMPDIR] = [join(folder, "config.json"), mkdtempSync(join(folder, "tmp-"))];
  writeFileSync(file, JSON.stringify({ provider: "local", ...config }));
  const started = turnkeep(["doctor", "--live", "--config", file, ...flags], { cwd: folder, env: { TMPDIR } });
  const ended = started.ended.then((said) => ({ ...said, left: readdirSync(TMPDIR) }));
  return { ...started, ended };
}

const byName = (stdout) =>
  Object.fromEntries(JSON.parse(stdout).map(({ name, status, detail }) => [name, `${status}: ${detail}`]));

async function trialSchemas() {
  const client = new pg.Client(servers.postgres.url);
  await client.connect();
  const query = client.query("select nspname from pg_namespace where nspname like '%doctor%'");
  return (await query.finally(() => client.end())).rows;
}

test.runIf(hasProgram("weed"))("uses each thing once, says the cost first, and leaves nothing", async () => {
  const s3 = await startS3();
  onTestFinished(s3.stop);
  const store = s3.store();
  const { code, stdout, stderr, left } = await (
    await doctor({
      ...servers,
      store,
      models: { ...model.settings, routes: { aws: model.bedrockRoute() } },
      upstreams: {
        tracker: { kind: "mcp", url: `${mcp.url}/mcp`, token: "made-up-token" },
        app: { kind: "git", url: `${web.url}/acme/app` },
        acme: { kind: "git", url: `${web.url}/acme` },
      },
    })
  ).ended;
  const recalled = expect.stringMatching(
    /^ok: .* called a tool, and recalled that turn in a new computer, for \$0\.\d+/,
  );
  expect(byName(stdout)).toEqual({
    store: expect.stringMatching(/^ok/),
    "upstream tracker": expect.stringMatching(/^ok/),
    "upstream app": expect.stringMatching(/^ok/),
    "upstream acme": expect.stringMatching(/^warn: .*does not show/),
    "provider local": expect.stringMatching(/^ok/),
    claude: recalled,
    "claude on aws": recalled,
    codex: recalled,
    "clean-up": expect.stringMatching(/^ok/),
  });
  expect(stderr).toMatch(
    /This may cost:\n {2}store: .*\n {2}claude: up to about .*\$\d.*\n {2}codex: .*\n {2}claude on aws: /,
  );
  expect([code, left, model.requests.length, await trialSchemas()]).toEqual([0, [], 9, []]);
  const bucket = await openStore({ store: StoreSettings.parse(store) });
  onTestFinished(() => bucket.close());
  expect(await bucket.list("").next()).toMatchObject({ done: true });
});

test("names the cause and the remedy of each failure, with no Postgres or NATS given", async () => {
  onTestFinished(
    model.intercept(({ headers }) => (headers["x-api-key"] === "stale" ? json("Bad key.", 401) : undefined)),
  );
  const { code, stdout, left } = await (
    await doctor({
      agents: {
        stale: { harness: "claude" },
        lost: { harness: "claude", model_route: "down" },
        personal: { harness: "codex", model_route: "own" },
        boxed: { harness: "shell", provider: "docker" },
      },
      models: {
        anthropic: { ...model.settings.anthropic, api_key: "stale" },
        routes: {
          down: { base_url: gone.url },
          aws: model.bedrockRoute({ secret_access_key: "mistaken" }),
          idle: model.settings.openai,
          own: { base_url: gone.url, own_credentials: "required" },
        },
      },
      upstreams: {
        tracker: { kind: "mcp", url: `${mcp.url}/mcp`, token: "mistaken" },
        down: { kind: "npm", url: gone.url },
      },
    })
  ).ended;
  expect(byName(stdout)).toEqual({
    store: expect.stringMatching(/^ok/),
    "upstream tracker": expect.stringMatching(/^fail: .*401.*upstreams.tracker.token/),
    "upstream down": expect.stringMatching(/^fail: .*ECONNREFUSED.*upstreams.down.url/),
    "provider local": expect.stringMatching(/^ok/),
    "provider docker": expect.stringMatching(/^fail: .*Start Docker/),
    claude: expect.stringMatching(/^fail: .*refused the credentials of models.anthropic/),
    "claude on down": expect.stringMatching(/^fail: .*ECONNREFUSED.*models.routes.down/s),
    "claude on aws": expect.stringMatching(/^fail: .*refused the credentials of models.routes.aws.*signature/),
    "codex on own": expect.stringMatching(/^warn: .*own keys/),
    "route idle": expect.stringMatching(/^warn: No agent names it/),
    "clean-up": expect.stringMatching(/^ok/),
  });
  expect([code, left]).toEqual([2, []]);
});

test("cleans up after Ctrl-C in the middle of a turn", async () => {
  const { child, ended } = await doctor({ ...servers, models: model.settings }, []);
  onTestFinished(model.intercept(() => new Promise(() => child.kill("SIGINT"))));
  const { stdout, left } = await ended;
  expect(stdout).toMatch(/fail +claude +It was stopped.\nok +clean-up/);
  expect([left, await trialSchemas()]).toEqual([[], []]);
});
