// No error is a dead end. Each is brought about, its remedy is taken, and the session's next turn completes.

import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { FailureCode, RefusalCode } from "../../schemas/errors.js";
import { subjects } from "../../schemas/subjects.js";
import { packageRoot } from "../../shared/base/programs.js";
import { packKey } from "../../shared/checkpoint/pack.js";
import { signTrusted } from "../../shared/service/trusted.js";
import { run as runComponent, script, submit } from "../components/support.js";
import { bearer, cancel, got, holding, multipart, outcome, runPath, sendForm, sendJson } from "../http/support.js";
import { useDeployment } from "../support/deployment.js";
import { httpUser, newId } from "../support/http.js";
import { rejection } from "../support/model.js";

const factory = (name, rest) => ({
  module: join(import.meta.dirname, "../components/factories", name),
  timeout_seconds: 120,
  ...rest,
});
const shell = { harness: "shell" };
const claude = { harness: "claude" };
const app = useDeployment({
  settings: {
    agents: { shell, claude, tuned: shell },
    company: {},
    workflows: { asking: { steps: [script("ask", "true", { confirm: true })] } },
    factories: { unruly: factory("unruly.mjs"), tenant: factory("tenant.ts", { type: "workflow" }) },
  },
});

/** Starts a service anew with these settings, or with its own. */
async function restart(name, changes = {}) {
  await app.service(name).stop();
  await app.start(name, changes);
}

/** Runs `work` while a service has other settings, or with none given, is stopped. Taking that back is the remedy. */
async function misconfigured(name, changes, work) {
  await (changes ? restart(name, changes) : app.service(name).stop());
  try {
    return await work();
  } finally {
    await restart(name);
  }
}
const withQueue = (queue, work) => misconfigured("scheduler", { queue }, work);

/** The same request fails under the first settings of an agent, and completes under the second. */
const raising = (low, high, message) => async (session) => {
  const under = async (tuned) => {
    await restart("scheduler", { agents: { tuned } });
    return app.run("tuned", session, message);
  };
  const failed = await under(low);
  expect(await under({ ...low, ...high })).toMatchObject({ status: "COMPLETED" });
  return failed;
};

const operate = async (session, action, body) =>
  (await sendJson(app, "POST", `/sessions/${session}/${action}`, body)).body;
const refusal = async (response) => (await outcome(response)).body;
const ask = (session_id) => submit(app, "workflow", "asking", "go", { session_id });

/** Each gives the failed run or the refusal, and has taken the remedy by then. `first` is the session's first run. */
const WAYS_OUT = {
  invalid_request: (session) => operate(session, "fork", { session_id: "turnkeep:setup" }),
  request_too_large: (session) =>
    refusal(
      app.request("/agents/shell/runs", {
        method: "POST",
        body: multipart({ session_id: session, message: "true" }, [["a.txt", "x".repeat(600_000), "text/plain"]]),
      }),
    ),
  unknown_version: async (session_id, { run_id }) =>
    (
      await app.bus.call(
        subjects.cancel,
        { session: session_id },
        { type: "cancel.requested", v: 99, session_id, run_id },
      )
    ).refused,
  forbidden: (session_id) =>
    submit(app, "workflow", "tenant", "go", { session_id, trusted: { claims: {}, scopes: [], signature: "0" } }).catch(
      (error) => error,
    ),
  unknown_agent: (session) => refusal(app.post("nobody", session, "true")),
  session_not_found: (session) => refusal(app.post("shell", session, "true", { user_id: "another" })),
  run_not_found: (session) => operate(session, "rewind", { run_id: "none" }),
  component_not_found: () => refusal(app.request("/components/none")),
  run_conflict: (session) => operate(session, "fork", { session_id: session }),
  component_conflict: async () => {
    const create = (name) => sendJson(app, "POST", "/components", { name, component_type: "agent", config: shell });
    await create("taken");
    const { body } = await create("taken");
    expect((await create("free")).status).toBe(201);
    return body;
  },
  schedule_not_found: () => refusal(app.request("/schedules/none")),
  schedule_conflict: async () => {
    const terms = { cron_expr: "0 0 1 1 *", endpoint: "/agents/shell/runs", payload: { message: "true" } };
    const create = (name) => sendJson(app, "POST", "/schedules", { name, ...terms });
    await create("taken");
    const { body } = await create("taken");
    expect((await create("free")).status).toBe(201);
    return body;
  },
  turn_ended: async (session) => {
    const ended = await app.complete("claude", session, "hello");
    return refusal(sendForm(app, `${runPath(ended)}/steer`, { message: "and this" }));
  },
  not_paused: async (session_id, { run_id }) => {
    const request = {
      type: "continue.requested",
      v: 1,
      session_id,
      run_id,
      answers: [{ tool_call_id: "a", confirmed: true }],
    };
    return (await app.bus.call(subjects.continue, { session: session_id }, request)).refused;
  },
  queue_full: (session) =>
    withQueue({ max_queue_depth: 1 }, async () => {
      const runs = [await holding(app, session), await app.submit("shell", session, "true")];
      const refused = await refusal(app.post("shell", session, "true", { background: "true", stream: "false" }));
      for (const run of runs) await cancel(app, run);
      return refused;
    }),
  unauthenticated: async (session) => {
    const gateway = await app.start("gateway", { gateway: { security_key: "made-up-key-of-some-length" } });
    const refused = await refusal(httpUser(gateway.url).post("shell", session, "true"));
    await httpUser(gateway.url, bearer("made-up-key-of-some-length")).complete("shell", session, "true");
    await gateway.stop();
    return refused;
  },
  not_found: (session) => refusal(app.request(`/sessions/${session}/files/none`)),
  conflict: async () => {
    const write = (expected_version) => sendJson(app, "PUT", "/company/wiki/a.md", { content: "", expected_version });
    await write(0);
    const { body } = await write(0);
    expect((await write((await got(app, "/company/wiki/a.md")).version)).status).toBe(200);
    return body;
  },
  unavailable: async (session) => {
    const rename = () => sendJson(app, "POST", `/sessions/${session}/rename`, { session_name: "Renamed" });
    const { body } = await misconfigured("scheduler", undefined, rename);
    expect((await rename()).status).toBe(200);
    return body;
  },

  cancelled: async (session) => cancel(app, await holding(app, session)),
  command_failed: (session) => app.run("shell", session, "rm kept; false"),
  harness_failed: async (session) => {
    const failed = await app.run("claude", session, "hello").finally(app.model.intercept(() => rejection("No.")));
    await app.complete("claude", session, "hello");
    return failed;
  },
  turn_incomplete: raising({ ...claude, max_turns: 1 }, { max_turns: 5 }, "$ true\n$ true"),
  model_not_configured: async (session) => {
    const keyless = { models: { anthropic: { base_url: undefined, api_key: undefined } } };
    const failed = await misconfigured("sandbox-local", keyless, () => app.run("claude", session, "hello"));
    await app.complete("claude", session, "hello");
    return failed;
  },
  budget_exceeded: raising(
    { ...claude, budget: { session: { tokens: 1 } } },
    { budget: { session: { tokens: 1e9 } } },
    "$ true",
  ),
  workspace_full: raising(
    { ...shell, limits: { workspace_mb: 16 } },
    { limits: { workspace_mb: 64 } },
    "head -c 20M /dev/zero > a",
  ),
  checkpoint_too_large: raising({ ...shell, limits: { files: 100 } }, { limits: { files: 500 } }, "touch {1..200}"),
  native_state_missing: async (session) => {
    const under = async (harness) => {
      await restart("scheduler", { agents: { tuned: { harness } } });
      return app.run("tuned", session, "hello");
    };
    await under("claude");
    const failed = await under("codex");
    await app.complete("tuned", session, "hello", { new_conversation: "true" });
    return failed;
  },
  checkpoint_damaged: async (session, first) => {
    const { checkpoint } = (await app.complete("shell", session, "echo more > more")).metadata.sandbox;
    const [{ packs }] = await app.sql("select packs from checkpoints where id = $1", [checkpoint]);
    rmSync(join(app.settings.store.path, packKey(packs.at(-1))));
    await app.dropComputer(session);
    const failed = await app.run("shell", session, "true");
    expect(failed.content).toContain(first.run_id);
    await operate(session, "rewind", { run_id: first.run_id });
    return failed;
  },
  session_moved: async (session) => {
    const { run_id } = await app.run("shell", session, "touch stopped; false");
    await app.complete("shell", session, "touch later");
    const failed = await operate(session, "keep", { run_id });
    for (const action of ["rewind", "keep"])
      expect(await operate(session, action, { run_id })).toMatchObject({ status: "COMPLETED" });
    return failed;
  },
  store_failed: (session) =>
    withQueue({ capture_timeout_seconds: 1 }, async () => {
      const unfinished = join(app.settings.store.path, "unfinished");
      renameSync(unfinished, `${unfinished}.away`);
      writeFileSync(unfinished, "");
      const failed = await app.run("shell", session, "touch a");
      rmSync(unfinished);
      renameSync(`${unfinished}.away`, unfinished);
      return failed;
    }),
  computer_lost: (session) => app.run("shell", session, "kill -9 $PPID; sleep 60"),
  worker_lost: async (session) => {
    const run = await holding(app, session);
    await app.sql("update turns set lease_expires_at = 0 where run_id = $1", [run.run_id]);
    return app.ended(run);
  },
  worker_stopped: async (session) => {
    const run = await holding(app, session);
    return misconfigured("sandbox-local", undefined, () => app.ended(run));
  },
  agent_unavailable: raising({ ...shell, workspace_storage: "disk" }, { workspace_storage: "memory" }, "true"),
  factory_failed: async (session_id) => {
    const failed = await runComponent(app, "agent", "unruly", "true", { session_id, factory_input: { way: "throw" } });
    await app.complete("unruly", session_id, "true", { factory_input: '{"way": "behave"}' });
    return failed;
  },
  factory_denied: async (session_id) => {
    const [{ secret }] = await app.sql("select secret from deployment");
    const ids = { run_id: newId("r"), session_id };
    const trusted = signTrusted(secret, ids, { claims: { plan: "free" }, scopes: [] });
    return runComponent(app, "workflow", "tenant", "go", { ...ids, trusted, factory_input: {} });
  },
  setup_failed: () => raising({ ...shell, setup: "false" }, { setup: "true" }, "true")(newId()),
  step_rejected: async (session) => {
    const run = await ask(session);
    await (await run.paused())(false);
    return run.ended();
  },
  no_worker: (session) =>
    withQueue({ wait_timeout_seconds: 0.2 }, () =>
      misconfigured("sandbox-local", undefined, () => app.run("shell", session, "true")),
    ),
  queue_timeout: async (session) => {
    const ahead = await holding(app, session);
    const failed = await withQueue({ wait_timeout_seconds: 0.2 }, () => app.run("shell", session, "true"));
    await cancel(app, ahead);
    return failed;
  },
  start_timeout: async (session) => {
    await app.dropComputer(session);
    return withQueue({ start_timeout_seconds: 0.001 }, () => app.run("shell", session, "true"));
  },
  turn_timeout: raising({ ...shell, timeout_seconds: 0.1 }, { timeout_seconds: 120 }, "sleep 0.5"),
  approval_expired: (session) => withQueue({ approval_timeout_seconds: 0.1 }, async () => (await ask(session)).ended()),
  capture_timeout: (session) =>
    withQueue({ capture_timeout_seconds: 0.001 }, () => app.run("shell", session, "head -c 5M /dev/urandom > a")),
  commit_timeout: (session) =>
    withQueue({ commit_timeout_seconds: 0.2 }, () =>
      misconfigured("checkpointer", undefined, () => app.run("shell", session, "touch a")),
    ),
};

/** These need Docker, a forge or a crash. Their tests, too, end with a turn that completes. */
const ELSEWHERE = {
  out_of_memory: "providers/docker.test.ts",
  computer_start_failed: "providers/docker.test.ts",
  checkpoint_rejected: "spine/answers.test.ts",
  internal_error: "spine/answers.test.ts",
  nothing_to_publish: "forge/publish.test.ts",
  publish_conflict: "forge/publish.test.ts",
  publish_failed: "forge/publish.test.ts",
};

// One session meets them all, so only an error that ends its computer costs a new one.
const session = newId();
const RESET = "find . -mindepth 1 -delete";

test.each(Object.entries(WAYS_OUT))("%s", async (code, bringAbout) => {
  const first = await app.complete("shell", session, `${RESET}; echo ${code} > kept`);
  const error = await bringAbout(session, first);
  expect(error.error_type ?? error.code, error.content ?? JSON.stringify(error)).toBe(code);
  expect((await app.complete("shell", session, "cat kept")).content).toBe(`${code}\n`);
});

test("every error is in the manual, and has such a test", () => {
  const page = (name) => readFileSync(join(packageRoot, "docs", name), "utf8");
  const codes = [
    ...[...page("errors.md").matchAll(/^\| (`.*?) \|/gm)].flatMap(([, cell]) => cell.match(/\w+/g)),
    ...[...page("http.md").matchAll(/^\| [45]\d\d \| `(\w+)` \|/gm)].map(([, code]) => code),
    "cancelled",
  ];
  expect([...RefusalCode.options, ...FailureCode.options].filter((code) => !codes.includes(code))).toEqual([]);
  expect(codes.filter((code) => !(code in WAYS_OUT || code in ELSEWHERE))).toEqual([]);
  for (const [code, file] of Object.entries(ELSEWHERE))
    expect(readFileSync(join(packageRoot, "test", file), "utf8")).toContain(code);
});
