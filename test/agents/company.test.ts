// An agent with no network and no keys, at work on a company's private servers, behind its proxy and its own authority.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { node22 } from "../../scripts/testbed/programs.mjs";
import { CORE_SERVICES, useDeployment } from "../support/deployment.js";
import { collect, newId } from "../support/http.js";
import { MADE_UP_KEYS } from "../support/model.js";
import { hasProgram } from "../support/needs.js";
import { listenToNats, rowsText, spellings, storedText } from "./search.js";
import {
  companyAuthority,
  companyProxy,
  git,
  gitHost,
  makeRepository,
  needsToken,
  npmRegistry,
  pythonIndex,
  serve,
} from "./servers.js";

const secrets = {
  git: "made-up-git-token-71aa03",
  rotated: "made-up-next-git-token-c3d9",
  npm: "made-up-npm-token-40be17",
  pypi: "made-up-pypi-token-8c2f65",
  proxy: "made-up-proxy-password-e19b",
  ...MADE_UP_KEYS,
};
let gitToken = secrets.git;

const folder = mkdtempSync(join(tmpdir(), "turnkeep-company-"));
const repository = join(folder, "git/acme/app.git");
makeRepository(repository, {
  "package.json": JSON.stringify({
    name: "app",
    scripts: { test: "node test.js" },
    dependencies: { "@acme/add": "1.0.0" },
  }),
  ".gitignore": "node_modules\n",
  "double.js": 'module.exports = (n) => require("@acme/add")(n, 1);\n',
  "test.js": 'require("assert").equal(require("./double.js")(21), 42);\n',
});
const repositories = needsToken(() => gitToken, gitHost(join(folder, "git")));
const servers = {
  git: await serve(repositories, "git.acme.test"),
  npm: await serve(
    needsToken(
      () => secrets.npm,
      npmRegistry(folder, () => "https://npm.acme.test/private"),
    ),
    "npm.acme.test",
  ),
  pypi: await serve(
    needsToken(() => secrets.pypi, pythonIndex(folder)),
    "pypi.acme.test",
  ),
  nearGit: await serve(repositories),
  open: await serve(() => ({ body: "open to all" })),
  web: await serve(() => ({ body: "over https" }), "web.acme.test"),
  closed: await serve(() => ({ body: "not for agents" })),
};
const proxy = await companyProxy(
  Object.fromEntries(["git", "npm", "pypi", "web"].map((name) => [`${name}.acme.test:443`, servers[name].port])),
);
afterAll(() => {
  for (const server of [...Object.values(servers), proxy]) server.stop();
  rmSync(folder, { recursive: true });
});

const access = { network: "none", upstreams: ["git", "npm", "pypi"], keep_stopped_work: true };
const deployment = useDeployment({
  provider: "docker",
  start: CORE_SERVICES,
  settings: {
    egress: { proxy: proxy.url.replace("//", `//worker:${secrets.proxy}@`), ca: companyAuthority.certificate },
    upstreams: {
      git: { kind: "git", url: "https://git.acme.test/acme", token: secrets.git },
      npm: { kind: "npm", url: "https://npm.acme.test/private/", token: secrets.npm },
      pypi: { kind: "pypi", url: "https://pypi.acme.test/private/simple/", token: secrets.pypi },
      mirror: { kind: "git", url: servers.nearGit.url, token: secrets.git, read_only: true },
      scoped: { kind: "npm", url: "https://npm.acme.test/private/", token: secrets.npm, scopes: ["@acme"] },
    },
    agents: {
      claude: { harness: "claude", ...access },
      codex: { harness: "codex", ...access },
      shell: { harness: "shell", ...access },
      modern: { harness: "shell", provider: "local", upstreams: ["npm"], allowed_hosts: ["web.acme.test"] },
      confined: { harness: "codex", sandbox_mode: "workspace-write" },
      visitor: { harness: "shell", upstreams: ["mirror", "scoped"], allowed_hosts: [`127.0.0.1:${servers.open.port}`] },
    },
  },
});
const workers = [];
const startWorker = async (changes = {}) =>
  workers.push(await deployment.start("sandbox-docker", { ...changes, log_level: "debug" }, { apart: true }));
let heardOnNats: () => Promise<string>;
beforeAll(async () => {
  heardOnNats = await listenToNats(deployment);
  await startWorker();
});

async function script(agent, text, session = newId()) {
  const events = await collect(await deployment.stream(agent, session, text));
  return { content: events.at(-1).content, notices: events.filter(({ event }) => event === "CustomEvent") };
}

const sessions = { claude: newId(), codex: newId() };

test.each(["claude", "codex"])("the real %s clones, installs, fixes a test and pushes", async (harness) => {
  const steps = [
    "git clone -q https://git.acme.test/acme/app.git . && ls /sys/class/net | grep -c eth; true",
    "npm install --no-audit >/dev/null && echo installed",
    "node test.js >/dev/null 2>&1 || echo red",
    "sed -i 's/(n, 1)/(n, n)/' double.js && npm test >/dev/null && echo green",
    `git add . && git commit -qm 'Fix double' && git push -q origin HEAD:${harness} && echo pushed`,
  ];
  const { content, notices } = await script(harness, steps.map((step) => `$ ${step}`).join("\n"), sessions[harness]);
  expect(content).toBe("[scripted model]\n0\ninstalled\nred\ngreen\npushed");
  expect(notices).toMatchObject([{ name: "git_pushed" }]);
  expect(git(repository, "show", `${harness}:double.js`)).toContain("(n, n)");
  expect(git(repository, "show", `${harness}:package-lock.json`)).toContain(
    '"resolved": "https://npm.acme.test/private/@acme/',
  );
  expect(proxy.requests[0].headers["proxy-authorization"]).toBe(`Basic ${btoa(`worker:${secrets.proxy}`)}`);
});

test("pip installs from a private index, and a remote written for SSH works", async () => {
  const { content } = await script(
    "shell",
    `set -e; wheel=$(python3 -c 'import ensurepip as e, glob; print((glob.glob(e.__path__[0] + "/_bundled/pip-*") + glob.glob("/usr/share/python-wheels/pip-*"))[0])')
     python3 "$wheel/pip" install -q --target . acme; python3 -c 'import acme; print(acme.answer)'
     git ls-remote git@git.acme.test:acme/app.git main | cut -f2`,
  );
  expect(content).toBe("42\nrefs/heads/main\n");
});

test("Node is told to use the proxy, and keeps all its warnings but the one about that", async () => {
  const program = `for (const code of ["UNDICI-EHPA", "OWN"]) process.emitWarning("", { code }); process.env.NODE_USE_ENV_PROXY`;
  const { content } = await script("shell", `node -p '${program}' 2>&1`);
  expect([content[0], content.match(/\[.*\]/g)]).toEqual(["1", ["[OWN]"]]);
});

test.runIf(hasProgram("micromamba"))(
  "Node 22's fetch works unconfigured, and git's upkeep leaves nothing",
  async () => {
    const worker = await deployment.start("sandbox-local", {}, { apart: true, node: node22 });
    // The worker does not read an allowed host's https, so the script itself must trust the company's authority.
    const fetching = `for (const url of ["https://web.acme.test/", "https://npm.acme.test/private/@acme%2fadd"])
    console.log((await (await fetch(url)).text()).slice(0, 10))`;
    const { content, notices } = await script(
      "modern",
      `exec 2>&1; echo '${companyAuthority.certificate}' | cat $NODE_EXTRA_CA_CERTS - > /tmp/ca.pem
     NODE_EXTRA_CA_CERTS=/tmp/ca.pem node --input-type=module -e '${fetching}'
     git init -q -b main; git config gc.autoPackLimit 1; git config user.name a; git config user.email a@example.com
     for n in 1 2 3; do git repack -q; seq $n > f; git add f; git commit -qm $n; done
     ls .git/objects/pack/*.pack | wc -l; find .git -name 'gc.*' -o -name '*.lock' -o -name '*tmp*'`,
    );
    await worker.stop();
    expect([content, notices]).toEqual(['over https\n{"name":"@\n1\n', []]);
  },
);

describe("what is not allowed", () => {
  const visit = newId();
  const asVisitor = (text) => script("visitor", text, visit);

  test("is denied, with one event that names the host and the setting", async () => {
    const { open, closed } = servers;
    const viaProxy = "curl -s --noproxy ''";
    const { content, notices } = await asVisitor(
      `curl -s ${open.url}; echo; ${viaProxy} ${open.url}; echo; ${viaProxy} -p ${open.url}; echo
       ${viaProxy} ${closed.url}; ${viaProxy} -p -w '%{http_connect}\\n' ${closed.url}; curl -s ${closed.url}; echo $?`,
    );
    const host = `127.0.0.1:${closed.port}`;
    expect(content).toBe(
      `${"open to all\n".repeat(3)}${host} is not allowed. Add it to the agent's allowed_hosts.\n403\n7\n`,
    );
    expect(notices).toMatchObject([{ name: "network_denied", details: { host, setting: "allowed_hosts" } }]);
    expect(closed.requests).toEqual([]);
  });

  test("includes another agent's upstream, other paths of its host, publishing, and a model for a script", async () => {
    const before = [servers.git, servers.npm, deployment.model].map(({ requests }) => requests.length);
    const status = "curl -s -o /dev/null -w '%{http_connect} %{http_code}\\n'";
    const { content } = await asVisitor(
      `${status} https://git.acme.test/acme/app.git/info/refs; ${status} https://npm.acme.test/admin
       ${status} -X PUT https://npm.acme.test/private/@acme/add; ${status} -d '{}' $HTTP_PROXY/model/v1/messages`,
    );
    expect(content).toBe("403 000\n200 403\n200 403\n000 404\n");
    expect([servers.git, servers.npm, deployment.model].map(({ requests }) => requests.length)).toEqual(before);
  });

  test("includes a push to a read-only upstream, which can still be cloned", async () => {
    const { content, notices } = await asVisitor(
      `git clone -q ${servers.nearGit.url}/acme/app.git . && npm view @acme/add version; git push origin HEAD:x 2>&1 | head -1`,
    );
    expect(content).toMatch(/^1.0.0\nremote: The upstream mirror .* may only be read/);
    expect(notices).toMatchObject([{ details: { setting: "upstreams.mirror.read_only" } }]);
  });
});

test("Codex's own sandbox, which a container cannot give it, fails the turn and is not skipped", async () => {
  expect((await script("confined", "$ true")).content).toContain("needs user namespaces");
});

test("after an import, a revoked token is named, and once it is replaced a cold computer fetches again", async () => {
  const session = newId();
  const imported = await deployment.request(`/sessions/${session}/import`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ url: "https://git.acme.test/acme/app.git" }),
  });
  expect(await imported.json()).toMatchObject({ status: "COMPLETED" });
  gitToken = secrets.rotated;
  const fetch = "git fetch -q 2>&1 && echo fetched; true";
  const refused = await script("shell", fetch, session);
  expect(refused.notices).toMatchObject([{ name: "upstream_refused", details: { setting: "upstreams.git.token" } }]);
  expect(refused.content).not.toContain("fetched");
  await workers[0].stop();
  await startWorker({ upstreams: { git: { token: secrets.rotated } } });
  expect((await script("shell", fetch, session)).content).toBe("fetched\n");
});

test("after all that, no secret is in a computer, a checkpoint, a message, a row or a log", async () => {
  // It goes wherever a leaked secret would, to show that each search can find something.
  const control = newId("control");
  const survey = [
    `echo ${control} > /tmp/control`,
    "curl -si https://npm.acme.test/private/echo > echoed",
    "(cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; find /workspace /home /runtime /tmp -type f -size -4M ! -name survey -exec cat {} +) 2>/dev/null | tr -cs '[:print:]' '\\n' | sort -u > /tmp/survey; mv /tmp/survey .",
  ].join("; ");
  let computers = "";
  for (const [harness, session] of Object.entries(sessions)) {
    await deployment.complete(harness, session, `$ ${survey}`);
    computers += (await deployment.complete("shell", session, "cat survey")).content;
  }
  await script(
    "shell",
    `curl -s https://npm.acme.test/private/echo; curl -s -X PUT https://npm.acme.test/private/x`,
    control,
  );
  for (const seen of [`{"given":"${"*".repeat(secrets.npm.length)}"`, "ANTHROPIC_API_KEY=turnkeep-holds"])
    expect(computers.includes(seen), seen).toBe(true);
  expect(computers.includes("[cut: a turn streams")).toBe(false);

  const places = {
    computers,
    checkpoints: await storedText(deployment),
    messages: await heardOnNats(),
    rows: await rowsText(deployment),
    logs: workers.map((worker) => worker.output()).join(),
  };
  const holding = (text) =>
    Object.keys(places).filter((place) => spellings(text).some((each) => places[place].includes(each)));
  expect(holding(control)).toEqual(Object.keys(places));
  for (const [name, secret] of Object.entries(secrets)) expect(holding(secret), name).toEqual([]);
  expect(deployment.model.requests.map(({ headers }) => headers["x-api-key"])).toContain(secrets.anthropic);
});
