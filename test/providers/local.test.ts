import { providerContract } from "../contracts/provider.js";
import { useDeployment } from "../support/deployment.js";

const deployment = useDeployment({ provider: "local" });
providerContract("local", deployment);
