import { type Command, Option } from "commander";
import type Docker from "dockerode";
import type { Settings } from "../../schemas/settings/index.js";
import type { Account } from "../../services/sandbox-agentcore/deploy/account.js";
import type { DeployOrder } from "../../services/sandbox-agentcore/deploy/plan.js";
import { SetupError } from "../../shared/base/errors.js";
import { say } from "../lifetime.js";

interface Flags {
  readonly config?: string;
  readonly name: string;
  readonly region?: string;
  readonly dryRun?: boolean;
}

interface DeployFlags extends Flags {
  readonly base?: string;
  readonly image?: string;
  readonly subnets?: string[];
  readonly securityGroups?: string[];
  readonly public?: boolean;
}

export function addAgentCoreCommand(program: Command): void {
  const agentcore = program.command("agentcore").description("manage the runtime of the agentcore provider on AWS");
  const subcommand = (name: string, description: string): Command =>
    agentcore
      .command(name)
      .description(description)
      .option("--config <file>", "the configuration file, YAML or JSON")
      .option("--name <name>", "the runtime's name", "turnkeep")
      .option("--region <region>", "the AWS region (default: that of agentcore.runtime_arn, then AWS_REGION)")
      .option("--dry-run", "read the account, and only say what would change");

  subcommand("deploy", "build and push the image, and create or update the role and the runtime")
    .option("--base <image>", "the arm64 image to start from; it needs bash, Node and npm")
    .addOption(new Option("--image <image>", "push this AgentCore image, and build none").conflicts("base"))
    .option("--subnets <ids...>", "run in these private subnets")
    .option("--security-groups <ids...>", "the security groups that go with --subnets")
    .addOption(new Option("--public", "move a runtime out of its VPC").conflicts(["subnets", "securityGroups"]))
    .action(deploy);
  subcommand("teardown", "delete the runtime, the role and the repository; checkpoints are kept").action(teardown);
}

async function survey(settings: Settings, { name, region }: Flags): Promise<Account> {
  const { clientOptions } = await import("../../services/sandbox-agentcore/aws.js");
  const { surveyAccount } = await import("../../services/sandbox-agentcore/deploy/account.js");
  const { Outbound } = await import("../../shared/outbound/outbound.js");
  return surveyAccount(clientOptions(settings.agentcore, new Outbound(settings.egress), region), name);
}

function networkOf({ subnets, securityGroups, public: isPublic }: DeployFlags): DeployOrder["network"] {
  if (subnets && securityGroups) return { networkMode: "VPC", networkModeConfig: { subnets, securityGroups } };
  if (subnets || securityGroups) throw new SetupError("Give --subnets and --security-groups together.");
  return isPublic ? { networkMode: "PUBLIC" } : undefined;
}

async function buildForAgentCore(docker: Docker, base: string | undefined, { egress }: Settings): Promise<string> {
  const { buildImage } = await import("../../services/sandbox-docker/image.js");
  const { defaultImage } = await import("../../shared/base/programs.js");
  const { buildAgentCoreImage } = await import("../../services/sandbox-agentcore/image.js");
  const order = { base, egress, tag: `${defaultImage()}-arm64`, platform: "linux/arm64", progress: say };
  const computer = await buildImage(docker, order).catch((error: unknown) => {
    if (!(error instanceof SetupError)) throw error;
    throw new SetupError(`${error.message}\nAgentCore needs arm64: build on such a machine, or with QEMU emulation.`);
  });
  return buildAgentCoreImage(docker, computer);
}

async function deploy(flags: DeployFlags): Promise<void> {
  const { loadSettings } = await import("../config.js");
  const settings = loadSettings(flags.config);
  const network = networkOf(flags);
  const { openEngine, reachEngine } = await import("../../services/sandbox-docker/engine.js");
  const { carryOut, planDeploy } = await import("../../services/sandbox-agentcore/deploy/plan.js");
  const { workerPolicy } = await import("../../services/sandbox-agentcore/deploy/policies.js");
  const docker = await (flags.dryRun ? openEngine : reachEngine)(settings.docker.host);
  const steps = planDeploy(await survey(settings, flags), {
    settings: settings.agentcore,
    docker,
    network,
    image: {
      action: flags.image ? `use the image ${flags.image}` : "build the image for linux/arm64",
      obtain: async () => flags.image ?? buildForAgentCore(docker, flags.base, settings),
    },
    onReady: (arn) => {
      say(`The runtime is ready. Put this in the configuration:\n\nagentcore:\n  runtime_arn: ${arn}\n`);
      say(`Workers need this policy:\n\n${JSON.stringify(workerPolicy(arn), null, 2)}`);
    },
  });
  await carryOut(steps, flags.dryRun ?? false, say);
}

async function teardown(flags: Flags): Promise<void> {
  const { carryOut, planTeardown } = await import("../../services/sandbox-agentcore/deploy/plan.js");
  const { loadSettings } = await import("../config.js");
  const account = await survey(loadSettings(flags.config), flags);
  const steps = planTeardown(account);
  if (steps.length === 0) say(`There is nothing of "${flags.name}" in ${account.place.region}.`);
  await carryOut(steps, flags.dryRun ?? false, say);
}
