import type Docker from "dockerode";
import type { Settings } from "../../schemas/settings/index.js";
import { sleep, within } from "../../shared/base/async.js";
import { SetupError, TurnFailure } from "../../shared/base/errors.js";
import { defaultImage } from "../../shared/base/programs.js";
import { createLog } from "../../shared/service/service.js";
import {
  type ComputerSpec,
  computerName,
  type Owner,
  type ProvidedComputer,
  type Provider,
} from "../../shared/worker/provider.js";
import { type EngineInfo, missingLimits } from "./abilities.js";
import { attach } from "./attach.js";
import { containerOptions, labels } from "./container-options.js";
import { hasImage, reachEngine, statusOf, unlessNotFound } from "./engine.js";
import { ensureIsolatedNetwork, removeIdleNetwork } from "./network.js";

const CONFLICT = 409;
const ENGINE_MS = 120_000;
const CREATE_TRIES = 3;
const REMOVE_TRIES = 200;

/** An engine that hangs must not hang the worker. Whatever it makes late is a stray, and is removed as one. */
function inTime<Result>(work: Promise<Result>): Promise<Result> {
  return within(ENGINE_MS, work, () => new Error("The Docker engine does not answer."));
}

function missingImage(image: string): string {
  return `Docker has no image ${image}. Build it: turnkeep image build --tag ${image}`;
}

export async function connectDocker(settings: Settings, owner: Owner): Promise<Provider> {
  const docker = await reachEngine(settings.docker.host);
  const image = settings.docker.image ?? defaultImage();
  const agents = Object.values(settings.agents).filter(
    (agent) => (agent.provider ?? settings.provider ?? "docker") === "docker",
  );
  for (const needed of new Set([image, ...agents.flatMap((agent) => agent.image ?? [])])) {
    if (!(await hasImage(docker, needed))) throw new SetupError(missingImage(needed));
  }
  const engine: EngineInfo = await docker.info();
  const warning = missingLimits(engine);
  if (warning) createLog(settings, "sandbox-docker").warn(warning);
  let beingMade = 0;

  const create = async (spec: ComputerSpec): Promise<ProvidedComputer> => {
    const network =
      spec.agent.network === "isolated" ? await ensureIsolatedNetwork(docker, owner, settings.docker.subnet) : "none";
    const options = containerOptions(settings.docker, owner, spec, {
      image: spec.agent.image ?? image,
      network,
      engine,
    });
    const container = await createOnce(docker, options);
    try {
      const { channel, errors } = await attach(container);
      await container.start().catch((error: unknown) => {
        channel.destroy();
        throw error;
      });
      return {
        channel,
        pause: () => container.pause(),
        resume: () => container.unpause(),
        assign: (to) => assign(docker, container, options.Image ?? image, computerName(owner, to)),
        destroy: () => removeContainer(container),
        explainLoss: async () => {
          await container.wait().catch(unlessNotFound);
          const state = (await container.inspect().catch(unlessNotFound))?.State;
          if (state?.OOMKilled)
            return {
              code: "out_of_memory",
              message: "The computer ran out of memory. Raise the agent's limits.memory_mb.",
            };
          return {
            code: "computer_lost",
            message:
              `The container ${state ? `ended with status ${state.ExitCode}` : "was removed"}. ${errors()}`.trim(),
          };
        },
      };
    } catch (error) {
      await removeContainer(container).catch(() => {});
      throw error;
    }
  };

  const listContainers = (): Promise<Docker.ContainerInfo[]> =>
    docker.listContainers({ all: true, filters: { label: [`${labels.deployment}=${owner.deployment_id}`] } });

  return {
    keepsSpares: true,
    create: (spec) => {
      beingMade++;
      return inTime(create(spec)).finally(() => beingMade--);
    },
    list: async () => {
      const containers = await inTime(listContainers());
      if (containers.length === 0 && beingMade === 0) await inTime(removeIdleNetwork(docker, owner));
      return containers.map(({ Id, Names, Labels }) => ({
        name: Names[0]?.slice(1) ?? Id,
        worker_id: Labels[labels.worker] ?? "",
        destroy: () => removeContainer(docker.getContainer(Id)),
      }));
    },
    close: () => inTime(removeIdleNetwork(docker, owner)).catch(() => {}),
  };
}

/** The name settles it: where a reply is lost or a try is repeated, the container that was made is found by it. */
async function createOnce(
  docker: Docker,
  options: Docker.ContainerCreateOptions & { name: string },
): Promise<Docker.Container> {
  for (let tries = 1; ; tries++) {
    try {
      return await docker.createContainer(options);
    } catch (error) {
      const status = statusOf(error);
      if (status === 404 && !(await hasImage(docker, options.Image ?? "")))
        throw new TurnFailure("agent_unavailable", missingImage(options.Image ?? ""));
      if (status !== undefined && status !== CONFLICT) throw error;
      const found = await docker.getContainer(options.name).inspect().catch(unlessNotFound);
      const isOurs = found?.Config.Labels[labels.worker] === options.Labels?.[labels.worker];
      if (found && isOurs && found.State.Status === "created") return docker.getContainer(found.Id);
      // One that has run, or that another worker made, may hold anything.
      if (found || tries === CREATE_TRIES) throw error;
      await sleep(100);
    }
  }
}

/** Labels cannot be changed, so only the name tells whose a spare has become. */
async function assign(docker: Docker, container: Docker.Container, image: string, name: string): Promise<void> {
  const [own, newest] = await Promise.all([container.inspect(), docker.getImage(image).inspect()]);
  if (own.Image !== newest.Id) throw new Error(`The image ${image} has been built again.`);
  await container.rename({ name });
}

async function removeContainer(container: Docker.Container): Promise<void> {
  for (let tries = 1; ; tries++) {
    try {
      await inTime(container.remove({ force: true, v: true })).catch(unlessNotFound);
      return;
    } catch (error) {
      // Somebody else is removing it. It is gone when the engine no longer knows it.
      if (statusOf(error) !== CONFLICT || tries === REMOVE_TRIES) throw error;
      await sleep(50);
    }
  }
}
