import type { Command } from "commander";
import type Docker from "dockerode";
import type { ImageOrder } from "../../services/sandbox-docker/image.js";
import { say } from "../lifetime.js";

type Flags = { base?: string; tag?: string; config?: string };

async function prepare({ config, ...order }: Flags): Promise<[Docker, ImageOrder]> {
  const { loadSettings } = await import("../config.js");
  const { docker, egress } = loadSettings(config);
  const { reachEngine } = await import("../../services/sandbox-docker/engine.js");
  return [await reachEngine(docker.host), { ...order, egress, progress: say }];
}

export function addImageCommand(program: Command): void {
  const image = program.command("image").description("build Docker images");
  image
    .command("build")
    .description("build the image that agents work in")
    .option("--base <image>", "the image to start from; it needs bash and Node", process.env.TURNKEEP_BASE_IMAGE)
    .option("--tag <name>", "the name to give it, for docker.image or an agent's image")
    .option("--config <file>", "the configuration file, for docker.host and egress")
    .action(async (flags: Flags) => {
      const { buildImage } = await import("../../services/sandbox-docker/image.js");
      say(`Built ${await buildImage(...(await prepare(flags)))}`);
    });
  image
    .command("service")
    .description("build the image that Turnkeep's services run in")
    .option("--base <image>", "the image to start from; it needs Node", process.env.TURNKEEP_BASE_IMAGE)
    .option("--tag <name>", "the name to give it")
    .option("--config <file>", "the configuration file, for docker.host and egress")
    .action(async (flags: Flags) => {
      const { buildServiceImage } = await import("../service-image.js");
      say(`Built ${await buildServiceImage(...(await prepare(flags)))}`);
    });
}
