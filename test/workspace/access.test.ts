import { SignJWT } from "jose";
import { expect, test } from "vitest";
import { useDeployment } from "../support/deployment.js";
import { httpUser, newId } from "../support/http.js";
import { workspaceUser } from "./support.js";

const secret = "a-made-up-secret-of-at-least-32-bytes";
const deployment = useDeployment({
  settings: { gateway: { jwt: { verification_key: secret, algorithms: ["HS256"] } } },
});

async function as(subject, scopes = ["sessions:read", "sessions:write", "agents:run"]) {
  const claims = new SignJWT({ scopes }).setSubject(subject).setExpirationTime("1h");
  const token = await claims.setProtectedHeader({ alg: "HS256" }).sign(Buffer.from(secret));
  return workspaceUser(httpUser(deployment.url, { authorization: `Bearer ${token}` }));
}

test("another user can neither read a workspace nor run anything in it", async () => {
  const [owner, other, session] = [await as("owner"), await as("other"), newId()];
  const { run_id, user_id } = await owner.task(session, "commands", { command: "touch a", user_id: "other" });
  expect(user_id).toBe("owner");
  const answers = await Promise.all([
    ...["files", "files/a", "archive", "diff"].map((action) => other.get(session, action)),
    ...["fork", "rewind"].map((action) => other.post(session, action, { run_id, user_id })),
    other.post(session, "commands", { command: "true", user_id }),
    other.upload(session, Buffer.alloc(1024), { user_id }),
  ]);
  expect(answers.map(({ status }) => status)).toEqual(Array(8).fill(404));
});

test("commands and imports need the right to the agent, and a diff the right to both sessions", async () => {
  const [owner, session] = [await as("owner"), newId()];
  const { run_id } = await owner.task(session, "commands", { command: "touch a" });
  const editor = await as("owner", ["sessions:write", "agents:codex:run"]);
  expect((await editor.post(session, "commands", { command: "true", agent_id: "shell" })).status).toBe(403);
  expect((await editor.upload(session, Buffer.alloc(1024), { agent_id: "shell" })).status).toBe(403);

  const fork = await editor.task(session, "fork", { run_id });
  const reader = await as("owner", [`sessions:${fork.session_id}:read`]);
  expect(await reader.names(fork.session_id)).toEqual(["a"]);
  expect((await reader.get(fork.session_id, "diff", { from: run_id })).status).toBe(403);
});
