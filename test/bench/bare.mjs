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

/** `exchange` is a folder that it sees as /exchange. `ask(name, ...args)` runs a function of bare-inside.mjs. */
export async function startBare(exchange) {
  const spec = { session_id: randomUUID(), generation: 1, agent: AgentSettings.parse({ harness: "claude" }) };
  const owner = { namespace: "bare", deployment_id: "bare", worker_id: "bare" };
  const options = containerOptions({ environment: {} }, owner, spec, { image, network: "none", engine });
  options.Entrypoint = ["node", "/bench/test/bench/bare-inside.mjs"];
  options.HostConfig.Binds = [
    `${root}:/bench:ro`,
    `${process.env.TURNKEEP_BENCH_PEERS}:/peers:ro`,
    `${exchange}:/exchange`,
  ];
  const container = await docker.createContainer(options);
  const { channel, errors } = await attach(container);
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
