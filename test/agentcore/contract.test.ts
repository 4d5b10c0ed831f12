// With TURNKEEP_AGENTCORE_ARN set, this runs against that runtime on AWS, with the SDK's usual credentials.
import { test } from "vitest";
import { providerContract } from "../contracts/provider.js";
import { compareScripts } from "../contracts/warm-is-cold.js";
import { useDeployment } from "../support/deployment.js";
import { useStandIn } from "./stand-in.js";

const runtime_arn = process.env.TURNKEEP_AGENTCORE_ARN;
const standIn = runtime_arn ? undefined : useStandIn();
const deployment = useDeployment(() => ({
  provider: "agentcore",
  settings: { agentcore: standIn?.aws.settings ?? { runtime_arn } },
}));
providerContract("agentcore", deployment);

test("scripts find the same warm as cold", () => compareScripts(deployment, 0));
