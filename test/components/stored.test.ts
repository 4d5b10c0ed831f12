import { describe, expect, test } from "vitest";
import { CORE_SERVICES, startDeployment, useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { api, complete, publish, script, submit } from "./support.js";

const says = (word) => ({ steps: [script("say", `echo ${word}`)] });
const members = { critic: { description: "Finds faults.", prompt: "Find faults." } };

describe("a stored component", () => {
  const deployment = useDeployment({
    settings: {
      agents: {
        shell: { harness: "shell" },
        online: { harness: "claude", allowed_hosts: ["pypi"] },
        lent: { harness: "claude", allowed_hosts: ["pypi"] },
      },
      upstreams: { tracker: { kind: "mcp", url: "http://127.0.0.1:1/", token: "made-up" } },
      stored_agents: { allow: { allowed_hosts: ["npm"], model: ["small"] }, max_limits: { pids: 512 }, lend: ["lent"] },
    },
  });
  const call = (...rest) => api(deployment, ...rest);

  test("has error codes of its own", async () => {
    const id = await publish(deployment, "agent", { harness: "shell" });
    const body = { name: id, component_type: "agent" };
    const refusals = [
      await call(404, "GET /components/nothing"),
      await call(404, `DELETE /components/${id}/configs/9`),
      await call(409, "POST /components", body),
      await call(409, `PATCH /components/${id}`, { guard: { current_version: 9 } }),
    ];
    expect(refusals.map(({ code }) => code).join()).toBe(
      "component_not_found,component_not_found,component_conflict,component_conflict",
    );
  });

  test("is drafted, published, rolled back, archived and restored, with no restart", async () => {
    const body = { name: "Say It!", component_type: "workflow", config: says("one"), metadata: { nul: "\0" } };
    expect(await call(201, "POST /components", body)).toMatchObject({ component_id: "say-it", current_version: null });
    await call(409, "POST /components", body);
    const say = async (fields = {}) => {
      const { content, metadata } = await complete(deployment, "workflow", "say-it", "go", fields);
      return [content.trim(), metadata.agno_component_version];
    };
    await expect(say()).rejects.toThrow("no published version");
    await call(404, "GET /components/say-it/configs/current");
    await call(400, "POST /components/say-it/configs/1/set-current");

    await call(200, "PATCH /components/say-it/configs/1", { stage: "published" });
    await call(400, "PATCH /components/say-it/configs/1", { config: says("other") });
    await call(400, "DELETE /components/say-it/configs/1");
    await call(201, "POST /components/say-it/configs", { config: says("two"), stage: "published" });
    expect([await say(), await say({ version: 1 })]).toEqual([
      ["two", 2],
      ["one", 1],
    ]);
    await call(200, "POST /components/say-it/configs/1/set-current");
    expect(await say({ metadata: { agno_component_version: 2 } })).toEqual(["one", 1]);

    await call(201, "POST /components/say-it/configs", { config: says("three") });
    await call(204, "DELETE /components/say-it/configs/3");
    await call(201, "POST /components/say-it/configs", { config: says("four") });
    expect((await call(200, "GET /components/say-it/configs")).map(({ version }) => version)).toEqual([4, 2, 1]);
    await expect(say({ version: 3 })).rejects.toThrow("no version 3");
    await expect(say({ version: 2 ** 40 })).rejects.toThrow("no version");

    await call(204, "DELETE /components/say-it");
    await call(404, "GET /components/say-it");
    await expect(say()).rejects.toMatchObject({ code: "unknown_agent" });
    expect((await call(200, "GET /components?component_type=workflow")).data).toEqual([]);
    expect((await call(200, "GET /components?component_type=workflow&include_deleted=true")).meta.total_count).toBe(1);
    await call(200, "POST /components/say-it/restore");
    const edited = await call(200, "PATCH /components/say-it", { description: "Talks." });
    expect(edited).toMatchObject({ name: "Say It!", description: "Talks.", metadata: { nul: "\0" }, deleted_at: null });
    expect(await say()).toEqual(["one", 1]);
  });

  test("takes one of several writes that have the same guard", async () => {
    const id = await publish(deployment, "agent", { harness: "shell" });
    const body = JSON.stringify({ config: { harness: "shell" }, guard: { latest_version: 1 } });
    const write = () =>
      deployment.request(`/components/${id}/configs`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body,
      });
    const statuses = (await Promise.all([write(), write(), write(), write()])).map(({ status }) => status);
    expect(statuses.sort()).toEqual([201, 409, 409, 409]);
  });

  test("cannot take a configured id, and an id is only text", async () => {
    const agent = { component_type: "agent", config: { harness: "shell" }, stage: "published" };
    await call(409, "POST /components", { ...agent, name: "shell" });
    await call(400, "POST /components", { ...agent, name: "?!" });
    for (const component_id of ["constructor", "a.b/*> '--"]) {
      await call(201, "POST /components", { ...agent, name: "Odd", component_id });
      expect((await deployment.complete(component_id, newId(), "echo hi")).content).toBe("hi\n");
    }
    const page = await call(200, "GET /components?limit=1&page=2");
    expect(page).toMatchObject({ data: [{ component_id: "constructor" }], meta: { page: 2, limit: 1 } });
  });

  test.each([
    ["agent", { image: "mine" }, "stored_agents.allow.image"],
    ["agent", { provider: "docker" }, "stored_agents.allow.provider"],
    ["agent", { network: "isolated" }, "stored_agents.allow.network"],
    ["agent", { allowed_hosts: ["npm", "*"] }, '"*" is not in stored_agents.allow.allowed_hosts'],
    ["agent", { upstreams: ["tracker"] }, "stored_agents.allow.upstreams"],
    ["agent", { mcp_servers: { t: { upstream: "tracker" } } }, "stored_agents.allow.upstreams"],
    ["agent", { model_route: "costly" }, "stored_agents.allow.model_route"],
    ["agent", { subagents: { critic: { ...members.critic, model: "large" } } }, "stored_agents.allow.model"],
    ["agent", { limits: { pids: 600 } }, "stored_agents.max_limits.pids is 512"],
    ["agent", { timeout_seconds: 1e6 }, "stored_agents.max_timeout_seconds"],
    ["agent", { max_attempts: 9 }, "stored_agents.max_attempts"],
    ["team", { leader: { harness: "claude", image: "mine" }, members }, "stored_agents.allow.image"],
    ["team", { leader: "online", members }, "stored_agents.lend"],
    [
      "team",
      { leader: "lent", members: { critic: { ...members.critic, model: "large" } } },
      "stored_agents.allow.model",
    ],
    [
      "workflow",
      { agents: { a: { harness: "shell", image: "mine" } }, steps: [script("a", "true", { agent: "a" })] },
      "allow.image",
    ],
    ["workflow", { steps: [script("a", "true"), { name: "b", agent: "online" }] }, "stored_agents.lend"],
  ])("cannot grant itself more than the operator allows: %s %j", async (component_type, config, setting) => {
    const body = {
      name: "greedy",
      component_type,
      config: component_type === "agent" ? { harness: "claude", ...config } : config,
    };
    expect((await call(403, "POST /components", body)).detail).toContain(setting);
    await call(404, "GET /components/greedy");
  });

  test("may have what the operator allows", async () => {
    const agent = await publish(deployment, "agent", {
      harness: "claude",
      model: "small",
      allowed_hosts: ["npm"],
      limits: { pids: 512 },
    });
    await publish(deployment, "workflow", {
      steps: [
        { name: "a", agent },
        { name: "b", agent: "lent" },
      ],
    });
    const team = { name: "t", component_type: "team", config: { leader: { harness: "abacus" }, members } };
    expect((await call(400, "POST /components", team)).detail).toContain("harness: Invalid option");
  });
});

test("a run is resolved again by the scheduler that claims it, at the version that it was admitted with", async () => {
  const settings = { stored_agents: { allow: { allowed_hosts: ["npm"] } } };
  const deployment = await startDeployment({ settings, start: CORE_SERVICES });
  try {
    const versioned = await publish(deployment, "workflow", says("one"));
    const archived = await publish(deployment, "agent", { harness: "shell" });
    const online = await publish(deployment, "agent", { harness: "shell", allowed_hosts: ["npm"] });
    const runs = [
      await submit(deployment, "workflow", versioned, "go", { version: 1 }),
      await submit(deployment, "workflow", versioned, "go"),
      await submit(deployment, "agent", archived, "true"),
      await submit(deployment, "agent", online, "true"),
    ];
    await api(deployment, 201, `POST /components/${versioned}/configs`, { config: says("two"), stage: "published" });
    await api(deployment, 204, `DELETE /components/${archived}`);
    runs.push(await submit(deployment, "workflow", versioned, "go"));
    await deployment.service("scheduler").stop();
    await deployment.start("scheduler", { stored_agents: { allow: { allowed_hosts: [] } } });
    await deployment.start("sandbox-local");

    expect(await Promise.all(runs.map((run) => run.ended()))).toMatchObject([
      { content: "one\n", metadata: { agno_component_version: 1 } },
      { content: "one\n", metadata: { agno_component_version: 1 } },
      { error_type: "agent_unavailable", content: expect.stringContaining("archived") },
      { error_type: "agent_unavailable", content: expect.stringContaining("stored_agents.allow.allowed_hosts") },
      { content: "two\n", metadata: { agno_component_version: 2 } },
    ]);
  } finally {
    await deployment.stop();
  }
});
