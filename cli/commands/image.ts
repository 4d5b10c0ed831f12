import type { Command } from "commander";
import { SetupError } from "../../shared/errors.js";
import { say } from "../lifetime.js";

export function addImageCommand(program: Command): void {
  program
    .command("image")
    .description("manage the image of the docker provider")
    .command("build")
    .description("build the image that agents work in")
    .option("--base <image>", "the image to start from; it needs bash, Node and npm", process.env.TURNKEEP_BASE_IMAGE)
    .option("--tag <name>", "the name to give it, for docker.image or an agent's image")
    .action(async (order: { base?: string; tag?: string }) => {
      const { engineAnswers, openEngine } = await import("../../services/sandbox-docker/engine.js");
      const { buildImage } = await import("../../services/sandbox-docker/image.js");
      const docker = openEngine(undefined);
      if (!(await engineAnswers(docker)))
        throw new SetupError("No Docker engine answers. Start Docker, or set DOCKER_HOST.");
      say(`Built ${await buildImage(docker, { ...order, progress: say })}`);
    });
}
