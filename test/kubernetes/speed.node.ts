// Turns on pods and under gVisor, beside Docker's in one run. It measures, and asserts no speed.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { interleave, Report, timed } from "../bench/report.mjs";
import { useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { nodeFolder, podsIn, usePods } from "./support.js";

const sides = {
  docker: useDeployment({ provider: "docker" }),
  kubernetes: usePods(),
  gvisor: useDeployment({ provider: "docker", settings: { docker: { runtime: "runsc" } } }),
};
const session = newId();
const turn = (deployment) => deployment.complete("claude", session, "$ echo line >> notes");
const report = new Report();

/** The sides take turns. `before` is not timed. */
async function compare(label, schedule, { before = async (_side) => {}, work, podTarget = undefined }) {
  const runs = Object.fromEntries(Object.keys(sides).map((name) => [name, []]));
  const measure = async (name) => {
    await before(sides[name]);
    return timed(async () => runs[name].push(await work(sides[name])));
  };
  const samples = await interleave(
    schedule,
    Object.fromEntries(Object.keys(sides).map((name) => [name, () => measure(name)])),
  );
  const medians = {};
  for (const name of Object.keys(sides)) {
    medians[name] = report.times(`${label}, ${name}`, samples[name]);
    report.phases(runs[name].slice(-schedule.rounds));
  }
  report.compare(`${label}, pods over Docker`, medians.kubernetes / medians.docker, { atMost: podTarget });
  report.compare(`${label}, gVisor over Docker`, medians.gvisor / medians.docker);
}

/** The worker's calls, from the API server's own log. The watch and the search for strays follow the clock, not turns. */
function callsSoFar() {
  const { namespace } = sides.kubernetes.settings.kubernetes;
  return readFileSync(join(nodeFolder, "audit.log"), "utf8")
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line))
    .filter(({ stage, objectRef }) => stage === "RequestReceived" && objectRef?.namespace === namespace)
    .filter(({ user, verb }) => user.username.endsWith("turnkeep-worker") && !["list", "watch"].includes(verb))
    .map(({ verb, objectRef }) => `${verb} ${objectRef.subresource ?? objectRef.resource}`);
}

test("the calls of the API that a turn makes", async () => {
  const { kubernetes } = sides;
  const callsOf = async (label, work) => {
    const { length } = callsSoFar();
    await work();
    const calls = callsSoFar().slice(length);
    console.log(`  calls of the API, ${label}: ${calls.join(", ") || "none"}`);
    return calls;
  };
  const { namespace } = kubernetes.settings.kubernetes;
  await turn(kubernetes);
  await expect.poll(() => podsIn(namespace, "turnkeep.trial"), { interval: 1000 }).toEqual([]);
  expect(await callsOf("warm turn", () => turn(kubernetes))).toEqual([]);
  expect(await callsOf("a computer's end", () => kubernetes.dropComputer(session))).toEqual(["delete pods"]);
  expect(await callsOf("cold turn", () => turn(kubernetes))).toEqual(["create pods", "get exec"]);
});

test("warm and cold turns of Claude Code", async () => {
  await compare("warm", { rounds: 11, warmUp: 3, settleMs: 100 }, { work: turn, podTarget: 1.3 });
  await compare("cold", { rounds: 3 }, { before: (side) => side.dropComputer(session), work: turn });
});

test("warm scripts among 2,000 files, which show what a capture costs", async () => {
  const filled = newId();
  for (const side of Object.values(sides))
    await side.complete("shell", filled, "head -c 20000K /dev/urandom | split -b 10K -a 3");
  const work = (side) => side.complete("shell", filled, "echo line >> notes");
  await compare("warm script among 2,000 files", { rounds: 3, warmUp: 1, settleMs: 100 }, { work });
  report.printVerdicts();
});
