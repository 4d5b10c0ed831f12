import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { SignJWT } from "jose";
import { expect, test } from "vitest";
import { WebSocket } from "ws";
import { useDeployment } from "../support/deployment.js";
import { collect, httpUser, newId, serverEvents } from "../support/http.js";
import { api, publish, script } from "./support.js";

const key = randomBytes(32).toString("hex");
const input_schema = { type: "object", properties: { word: { type: "string" } }, required: ["word"] };
const module = join(import.meta.dirname, "factories/tenant.ts");
const deployment = useDeployment({
  settings: {
    gateway: { jwt: { verification_key: key, algorithms: ["HS256"] } },
    factories: { tenant: { type: "workflow", module, input_schema, timeout_seconds: 120 } },
  },
});

const RUNNER = ["agents:run", "workflows:run", "workflows:read", "components:read"];
const EDITOR = [...RUNNER, "components:write", "components:delete"];

async function signIn(sub, scopes, claims = {}) {
  const unsigned = new SignJWT({ sub, scopes, ...claims }).setProtectedHeader({ alg: "HS256" }).setExpirationTime("1h");
  const token = await unsigned.sign(Buffer.from(key));
  return { ...httpUser(deployment.url, { authorization: `Bearer ${token}` }), token };
}

const post = (user, path, fields = {}, headers = {}) =>
  user.request(path, {
    method: "POST",
    headers,
    body: new URLSearchParams({ message: "true", stream: "false", ...fields }),
  });

test("a user's component is hidden from other users, in every way that it could be reached", async () => {
  const [ada, bo, admin] = [
    await signIn("ada", EDITOR),
    await signIn("bo", EDITOR),
    await signIn("root", ["agent_os:admin"]),
  ];
  const agent = await publish(ada, "agent", { harness: "shell" });
  const config = { steps: [script("a", "true", { agent })] };
  const workflow = await publish(ada, "workflow", config);
  expect(await api(ada, 200, `GET /components/${agent}`)).toMatchObject({ user_id: "ada" });
  expect(await api(ada, 200, "GET /workflows")).toContainEqual(
    expect.objectContaining({ id: workflow, is_component: true }),
  );
  for (const user of [ada, admin]) await user.complete(agent, newId(), "true");

  for (const rest of ["", "/configs", "/configs/1", "/configs/current"])
    await api(bo, 404, `GET /components/${agent}${rest}`);
  await api(bo, 404, `DELETE /components/${agent}`);
  await api(bo, 404, `POST /components/${agent}/configs`, { config: { harness: "shell" } });
  expect((await post(bo, `/agents/${agent}/runs`, { user_id: "ada" })).status).toBeOneOf([403, 404]);
  expect((await post(bo, `/agents/${agent}/runs`)).status).toBe(404);
  for (const user of [bo, admin])
    await api(user, 400, "POST /components", { name: "borrow", component_type: "workflow", config });
  expect((await api(bo, 200, "GET /components")).data.map(({ user_id }) => user_id)).not.toContain("ada");
  expect((await api(bo, 200, "GET /workflows")).map(({ id }) => id)).not.toContain(workflow);
});

test("a shared component runs for all, changes only for an administrator, and shows drafts only to editors", async () => {
  const [admin, editor, runner] = [
    await signIn("root", ["agent_os:admin"]),
    await signIn("bo", EDITOR),
    await signIn("cy", RUNNER),
  ];
  const id = await publish(admin, "agent", { harness: "shell" });
  await api(admin, 201, `POST /components/${id}/configs`, { config: { harness: "shell" } });
  await api(editor, 403, `PATCH /components/${id}`, { name: "Mine" });
  expect((await runner.complete(id, newId(), "true")).metadata.agno_component_version).toBe(1);
  expect((await post(runner, `/agents/${id}/runs`, { version: "2" })).status).toBe(404);
  expect((await editor.complete(id, newId(), "true", { version: "2" })).metadata.agno_component_version).toBe(2);
});

test("a factory's workflow gets the token's claims, and is started once, continued and replayed over HTTP", async () => {
  const ada = await signIn("ada", RUNNER, { plan: "pro" });
  const runs = "/workflows/tenant/runs";
  expect(await api(ada, 200, "GET /workflows/tenant")).toMatchObject({
    is_factory: true,
    factory_input_schema: input_schema,
  });
  expect((await post(ada, runs, { factory_input: "{}" })).status).toBe(400);

  const session_id = newId();
  const fields = { session_id, factory_input: '{"word": "fig", "confirm": true}' };
  const start = async () => (await post(ada, runs, fields, { "idempotency-key": session_id })).json();
  const { run_id, status, step_requirements } = await start();
  expect(status).toBe("PAUSED");
  expect((await start()).run_id).toBe(run_id);

  const answers = JSON.stringify(step_requirements.map((asked) => ({ ...asked, confirmed: true })));
  const ended = await (
    await post(ada, `${runs}/${run_id}/continue`, { session_id, step_requirements: answers })
  ).json();
  expect(ended).toMatchObject({ status: "COMPLETED", workflow_id: "tenant", content: `ada fig pro ${RUNNER}\n` });
  const replayed = await collect(serverEvents(await post(ada, `${runs}/${run_id}/resume`, { session_id })));
  expect(replayed.filter(({ event }) => event === "StepCompleted").map(({ step_name }) => step_name)).toEqual([
    "first",
    "second",
  ]);
});

test("a stored workflow is started on the socket, at a pinned version", async () => {
  const admin = await signIn("root", ["agent_os:admin"]);
  const workflow_id = await publish(admin, "workflow", { steps: [script("a", "echo one")] });
  const newer = { config: { steps: [script("a", "echo two")] }, stage: "published" };
  await api(admin, 201, `POST /components/${workflow_id}/configs`, newer);
  const socket = new WebSocket(`${deployment.url.replace("http", "ws")}/workflows/ws`);
  const heard = [];
  socket.on("message", (data) => heard.push(JSON.parse(data)));
  const hear = (event) => expect.poll(() => heard).toContainEqual(expect.objectContaining(event));
  await hear({ event: "connected" });
  socket.send(JSON.stringify({ action: "authenticate", token: admin.token }));
  await hear({ event: "authenticated" });
  socket.send(JSON.stringify({ action: "start-workflow", workflow_id, message: "go", version: 1 }));
  await hear({ event: "WorkflowCompleted", content: "one\n" });
  socket.close();
});
