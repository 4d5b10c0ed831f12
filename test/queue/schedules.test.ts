import { describe, expect, test } from "vitest";
import { nextFiring } from "../../services/scheduler/schedules/timetable.js";
import { decodeRequest } from "../../shared/db/reads.js";
import { bearer, got, HOLD, outcome, sendJson, startIssuer } from "../http/support.js";
import { setClockBack } from "../support/clock.js";
import { useDeployment } from "../support/deployment.js";
import { httpUser, newId } from "../support/http.js";

const issuer = await startIssuer();
const SCOPES = ["schedules:read", "schedules:write", "schedules:delete", "agents:shell:run", "agents:read"];
/** Half a year away, so that it is the same occasion in every time zone, and never comes during a test. */
const YEARLY = `0 0 2 ${((new Date().getUTCMonth() + 6) % 12) + 1} *`;

describe("with three schedulers", () => {
  const others = ["committer", "checkpointer", "gateway", "sandbox-local"];
  const deployment = useDeployment({
    start: ["scheduler", "scheduler", "scheduler", ...others],
    settings: { gateway: { jwt: { jwks_url: issuer.jwks_url } } },
  });
  const as = async (sub, scopes = SCOPES) => httpUser(deployment.url, bearer(await issuer.sign({ sub, scopes })));
  const terms = (message, more = {}) => ({
    name: newId(),
    cron_expr: YEARLY,
    endpoint: "/agents/shell/runs",
    payload: { message },
    ...more,
  });

  async function create(message, more = {}, owner = "ada") {
    const user = await as(owner);
    const { status, body } = await sendJson(user, "POST", "/schedules", terms(message, more));
    expect(status, JSON.stringify(body)).toBe(201);
    const path = `/schedules/${body.id}`;
    const firings = async () => (await got(user, `${path}/runs?sort_order=asc`)).data;
    return {
      ...body,
      user,
      path,
      firings,
      post: (action) => sendJson(user, "POST", `${path}/${action}`),
      /** As if its time had come this long ago. */
      due: (agoMs = 0) =>
        deployment.sql("update schedules set next_run_at = now_ms() - $2 where id = $1", [body.id, agoMs]),
      reaches: (...statuses) =>
        expect.poll(async () => (await firings()).map(({ status }) => status)).toEqual(statuses),
    };
  }

  test("has AgentOS's routes, and keeps each user's apart", async () => {
    const { user, path, post, id, name, next_run_at } = await create("echo hello", { timezone: "Asia/Tokyo" }, "grace");
    expect(new Date(next_run_at * 1000).toISOString()).toMatch(/-01T15:00:00/);
    expect((await got(user, "/schedules")).data).toMatchObject([
      { id, method: "POST", enabled: true, user_id: "grace" },
    ]);
    expect((await sendJson(user, "POST", "/schedules", terms("true", { name }))).status).toBe(409);
    const edited = await sendJson(user, "PATCH", path, { timezone: "UTC", description: "Daily" });
    expect(edited.body).toMatchObject({
      description: "Daily",
      payload: { message: "echo hello" },
      next_run_at: next_run_at + 9 * 3600,
    });
    expect((await post("disable")).body).toMatchObject({ enabled: false, next_run_at: null });
    expect([(await post("trigger")).status, (await got(user, "/schedules?enabled=true")).data]).toEqual([409, []]);
    expect((await post("enable")).body.enabled).toBe(true);

    const bob = await as("bob");
    expect((await got(bob, "/schedules")).data).toEqual([]);
    for (const [method, action] of [
      ["GET", ""],
      ["PATCH", ""],
      ["DELETE", ""],
      ["POST", "/trigger"],
      ["POST", "/disable"],
      ["GET", "/runs"],
    ])
      expect(
        (await sendJson(bob, method, path + action, method === "GET" ? undefined : {})).status,
        method + action,
      ).toBe(404);
    expect((await outcome(user.request(path, { method: "DELETE" }))).status).toBe(204);
    expect((await outcome(user.request(path))).status).toBe(404);
  });

  test.for([
    [{ cron_expr: "61 * * * *" }, 422, /cron_expr is not valid/],
    [{ cron_expr: "0 0 30 2 *" }, 422, /never comes/],
    [{ timezone: "Mars/Olympus" }, 422, /no time zone/],
    [{ endpoint: "/sessions" }, 422, /starts a run/],
    [{ payload: { mesage: "x" } }, 422, /mesage/],
    [{ endpoint: "/agents/claude/runs" }, 403, /agents:run/],
  ])("refuses %o", async ([more, status, reason]) => {
    const answer = await sendJson(await as("ada"), "POST", "/schedules", terms("true", more));
    expect([answer.status, JSON.stringify(answer.body)]).toEqual([status, expect.stringMatching(reason)]);
  });

  test("each firing gives one run, with its author's rights, and missed firings become one", async () => {
    const schedules = await Promise.all(Array.from({ length: 6 }, () => create("echo fired")));
    await Promise.all(schedules.map(({ due }, years) => due(years * 366 * 86_400_000)));
    for (const { reaches, firings, user, path, next_run_at, id } of schedules) {
      await reaches("success");
      const [firing] = await firings();
      expect(await user.poll({ ...firing, agent: "shell" })).toMatchObject({
        content: "fired\n",
        metadata: { schedule_id: id },
      });
      expect(await got(user, `${path}/runs/${firing.id}`)).toEqual(firing);
      expect((await got(user, path)).next_run_at).toBe(next_run_at);
    }
    const admitted = (await deployment.sql("select request from admissions")).map(({ request }) =>
      decodeRequest(request),
    );
    expect(admitted).toMatchObject(schedules.map(() => ({ user_id: "ada", trusted: { scopes: SCOPES } })));
  });

  test("a firing that would overlap is skipped, a run is stopped at its timeout, and a failure is tried again", async () => {
    const slow = await create(HOLD);
    await slow.post("trigger");
    await slow.reaches("running");
    await slow.due();
    await slow.reaches("running", "skipped");
    await deployment.sql("update firings set deadline_at = now_ms(), due_at = now_ms() where status = 'running'");
    await slow.reaches("timeout", "skipped");

    const failing = await create("exit 3", { max_retries: 1, retry_delay_seconds: 1 });
    await failing.post("trigger");
    await failing.reaches("failed", "failed");
    expect(await failing.firings()).toMatchObject(
      [1, 2].map((attempt) => ({ attempt, error: expect.stringContaining("status 3") })),
    );
  });

  test("does not run for an owner who has been disabled, or in another's session", async () => {
    const { session_id } = await (await as("bob")).complete("shell", newId(), "true");
    const intruding = await create("", { payload: { message: "true", session_id } });
    await intruding.due();
    await intruding.reaches("failed");
    expect(await intruding.firings()).toMatchObject([{ run_id: null, error: expect.stringContaining("not found") }]);

    const { id, due } = await create("true", {}, "gone");
    await sendJson(await as("root", ["agent_os:admin"]), "PATCH", "/people/gone", { disabled: true });
    await due();
    await expect
      .poll(() => deployment.sql("select status from firings where schedule_id = $1", [id]))
      .toEqual([{ status: "skipped" }]);
  });

  test("stops with the token that made it, until somebody else sets what it runs", async () => {
    const ada = await as("ada");
    const { id, token } = (await sendJson(ada, "POST", "/tokens", { name: "nightly" })).body;
    const made = await sendJson(httpUser(deployment.url, bearer(token)), "POST", "/schedules", terms("true"));
    const path = `/schedules/${made.body.id}`;
    const fire = async () => (await sendJson(ada, "POST", `${path}/trigger`)).body;
    expect((await fire()).error).toBeNull();
    await expect.poll(async () => (await got(ada, `${path}/runs`)).data[0].status).toBe("success");

    await ada.request(`/tokens/${id}`, { method: "DELETE" });
    expect(await fire()).toMatchObject({ status: "skipped", error: expect.stringContaining("revoked") });
    await sendJson(ada, "PATCH", path, { payload: { message: "true" } });
    expect((await fire()).error).toBeNull();
  });
});

describe("with one scheduler", () => {
  const deployment = useDeployment();

  test("a firing whose scheduler died, before or after it sent the request, gives one run", async () => {
    const payload = { message: "echo once >> log; cat log", session_id: newId() };
    const terms = { name: "nightly", cron_expr: YEARLY, endpoint: "/agents/shell/runs", payload };
    const { id } = (await sendJson(deployment, "POST", "/schedules", terms)).body;
    const { id: run_id } = (await sendJson(deployment, "POST", `/schedules/${id}/trigger`)).body;
    const statuses = async () => (await got(deployment, `/schedules/${id}/runs`)).data.map(({ status }) => status);
    for (let restart = 0; restart < 3; restart++) {
      await deployment.service("scheduler").stop();
      // As if it had died before it could note how far it had come.
      await deployment.sql("update firings set status = 'pending', due_at = 0 where due_at is not null");
      await deployment.start("scheduler");
      await expect.poll(() => deployment.sql("select from firings where due_at = 0")).toEqual([]);
    }
    await expect.poll(statuses).toEqual(["success"]);
    expect(await deployment.sql("select run_id, content_preview from runs")).toEqual([
      { run_id, content_preview: "once\n" },
    ]);
  });

  test("after the clock has stepped back, a schedule goes by it, and does not repeat its last time", async () => {
    const create = async (cron_expr) => {
      const terms = { name: newId(), cron_expr, endpoint: "/agents/shell/runs", payload: { message: "true" } };
      return (await sendJson(deployment, "POST", "/schedules", terms)).body;
    };
    const nextOf = async ({ id }) => (await got(deployment, `/schedules/${id}`)).next_run_at;
    const hour = (new Date().getUTCHours() + 22) % 24;
    const [hourly, daily] = [await create("0 * * * *"), await create(`0 ${hour} * * *`)];
    // By the end of a firing, the scheduler has read the old clock.
    await sendJson(deployment, "POST", `/schedules/${daily.id}/trigger`);
    await expect
      .poll(async () => (await got(deployment, `/schedules/${daily.id}/runs`)).data[0].status)
      .toBe("success");
    await setClockBack(deployment, 5 * 3600000);
    await expect.poll(() => nextOf(hourly)).toBeLessThanOrEqual(hourly.next_run_at - 4 * 3600);
    // Stopping waits for the rest of the schedules.
    await deployment.service("scheduler").stop();
    expect(await nextOf(daily)).toBe(daily.next_run_at);
  });
});

test.for([
  [
    "a time that the spring skips fires at the change",
    "30 2 * * *",
    "2027-03-27T12:00Z",
    ["03-28T01:00", "03-29T00:30"],
  ],
  ["a time that the autumn repeats fires once", "30 2 * * *", "2027-10-30T12:00Z", ["10-31T00:30", "11-01T01:30"]],
  ["also if it is asked inside the repeated hour", "30 2 * * *", "2027-10-31T01:10Z", ["11-01T01:30"]],
  [
    "an hourly one fires in both of those hours",
    "0 * * * *",
    "2027-10-30T23:30Z",
    ["10-31T00:00", "10-31T01:00", "10-31T02:00"],
  ],
  ["a step may have a start", "5/30 9 * * mon-fri", "2027-01-02T00:00Z", ["01-04T08:05", "01-04T08:35"]],
])("in Berlin, %s", ([, cron_expr, from, expected]) => {
  let at = Date.parse(from);
  const next = () => {
    at = nextFiring({ cron_expr, timezone: "Europe/Berlin" }, at);
    return new Date(at).toISOString().slice(5, 16);
  };
  expect(expected.map(next)).toEqual(expected);
});
