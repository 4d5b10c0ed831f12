// `npm run test:package`: installs Turnkeep outside the checkout, from `npm pack` and from a git URL, and uses it.
// It needs the registry or npm's cache, which is why it is not under `npm test`, where there is no network.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { root } from "../../scripts/prepare.mjs";

const USER_PROGRAM = `
import { connect, type RunResult } from "turnkeep";

export async function greet(connection: { http: string; nats?: string }): Promise<string> {
  const client = await connect(connection);
  const run: RunResult = await client.run({ agent_id: "claude", message: "$ echo $((6 * 7))" });
  await client.close();
  return \`\${run.status} \${run.content}\`;
}

// These compile only while the types are real, and not \`any\`.
type IsAny<Type> = 0 extends 1 & Type ? true : false;
export const typed: Array<IsAny<RunResult["status"]> | IsAny<import("turnkeep").RunEvent["event_index"]>> = [false];
export const exact: (typeof typed)[number] extends false ? true : never = true;
`;

const folder = mkdtempSync(join(tmpdir(), "turnkeep-package-"));
const project = join(folder, "project");
const installed = join(project, "node_modules/turnkeep");
// Without what `npm run` sets for this checkout, and without any model's key.
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(npm_(package|lifecycle|config_local_prefix)|ANTHROPIC|OPENAI|TURNKEEP)/.test(name),
  ),
);
Object.assign(env, { npm_config_prefer_offline: "true", npm_config_audit: "false", npm_config_fund: "false" });

function run(program, args, cwd = project) {
  try {
    return execFileSync(program, args, { cwd, env, encoding: "utf8", stdio: "pipe" });
  } catch (error) {
    throw new Error(`${program} ${args.join(" ")} failed:\n${error.stdout}${error.stderr}`);
  }
}

async function useUp(greet) {
  const data = mkdtempSync(join(folder, "data-"));
  const flags = ["--data", data, "--port", "0", "--provider", "local", "--model", "scripted"];
  const up = spawn(join(project, "node_modules/.bin/turnkeep"), ["up", ...flags], {
    cwd: project,
    env,
    stdio: ["ignore", "ignore", "inherit"],
  });
  const exit = once(up, "exit");
  try {
    const file = join(data, "connection.json");
    for (const giveUpAt = Date.now() + 180_000; !existsSync(file); await sleep(100))
      assert(up.exitCode === null && Date.now() < giveUpAt, "turnkeep up did not start");
    const connection = JSON.parse(readFileSync(file, "utf8"));
    for (const options of [connection, { http: connection.http }])
      assert.match(await greet(options), /^COMPLETED.*42/s);
    assert.match(
      await (await fetch(`${connection.http}/metrics`)).text(),
      /^turnkeep_runs_ended_total.*COMPLETED.* 2$/m,
    );
  } finally {
    up.kill("SIGTERM");
    await exit;
  }
  assert.equal(up.exitCode, 0);
}

/** Both ways share one project, so that the harnesses are unpacked into it once. Turnkeep itself is removed between. */
async function check(way, specifier) {
  const startedAt = performance.now();
  for (const path of [installed, join(project, "package-lock.json")]) rmSync(path, { recursive: true, force: true });
  writeFileSync(join(project, "package.json"), JSON.stringify({ private: true, type: "module" }));
  run("npm", ["install", specifier]);
  const shipped = readdirSync(installed).filter((name) => !["README.md", "node_modules", "docs"].includes(name));
  assert.deepEqual(shipped.sort(), ["LICENSE", "deploy", "dist", "package.json"]);

  // With no skipLibCheck and no types but those that the package brought.
  writeFileSync(join(project, `${way}.ts`), USER_PROGRAM);
  run(join(root, "node_modules/.bin/tsc"), ["--strict", "--module", "nodenext", "--target", "es2023", `${way}.ts`]);
  await useUp((await import(pathToFileURL(join(project, `${way}.js`)))).greet);
  console.log(
    `From ${way}: installed, type-checked and ran turns in ${Math.round((performance.now() - startedAt) / 1000)} s.`,
  );
}

try {
  mkdirSync(project);
  const [{ filename }] = Object.values(
    JSON.parse(run("npm", ["pack", "--json", "--pack-destination", folder], root)),
  ).flat();
  await check("pack", join(folder, filename));
  await check("git", `git+${pathToFileURL(root)}#${run("git", ["rev-parse", "HEAD"], root).trim()}`);
} finally {
  rmSync(folder, { recursive: true, force: true });
}
