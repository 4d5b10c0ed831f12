// A container like a computer, with no Turnkeep in it. It runs what the rows set Turnkeep beside.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { AgentSettings } from "../../dist/schemas/agent.js";
import { attach } from "../../dist/services/sandbox-docker/attach.js";
import { containerOptions } from "../../dist/services/sandbox-docker/container-options.js";
import { openEngine } from "../../dist/services/sandbox-docker/engine.js";
import { defaultImage } from "../../dist/shared/base/programs.js";
import { root } from "../../scripts/prepare.mjs";

export const docker = openEngine(undefined);
const [image, engine] = [defaultImage(), await docker.info()];

/** It runs a `program` of this folder, and sees the folder `exchange` as /exchange. */
export async function createBare(program, exchange) {
  const spec = { session_id: randomUUID(), generation: 1, agent: AgentSettings.parse({ harness: "claude" }) };
  const owner = { namespace: "bare", deployment_id: "bare", worker_id: "bare" };
  const options = containerOptions({ environment: {} }, owner, spec, { image, network: "none", engine });
  options.Entrypoint = ["node", `/bench/test/bench/${program}`];
  options.HostConfig.Binds = [
    `${root}:/bench:ro`,
    `${process.env.TURNKEEP_BENCH_PEERS}:/peers:ro`,
    `${exchange}:/exchange`,
  ];
  const container = await docker.createContainer(options);
  return { container, ...(await attach(container)) };
}

/** `ask(name, ...args)` runs a function of bare-inside.mjs. */
export async function startBare(exchange) {
  const { container, channel, errors } = await createBare("bare-inside.mjs", exchange);
  const lines = createInterface({ input: channel });
  channel.on("close", () => lines.close());
  const answers = lines[Symbol.asyncIterator]();
  await container.start();
  return {
    ask: async (...call) => {
      channel.write(`${JSON.stringify(call)}\n`);
      const { done, value } = await answers.next();
      if (done) throw new Error(`The bare container ended: ${errors()}`);
      return JSON.parse(value);
    },
    stop: () => container.remove({ force: true }),
  };
}
