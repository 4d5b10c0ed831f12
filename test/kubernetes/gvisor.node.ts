// The provider contract under the real runsc, through Docker.
import { expect, test } from "vitest";
import { AGENTS_WITH_DISK, expectMappedWritesKept, providerContract } from "../contracts/provider.js";
import { useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";

const deployment = useDeployment({
  provider: "docker",
  settings: { docker: { runtime: "runsc" }, agents: AGENTS_WITH_DISK },
});

test("the computer has gVisor's kernel", async () => {
  expect((await deployment.complete("shell", newId(), "dmesg")).content).toContain("gVisor");
});

providerContract("docker", deployment);

test("a workspace on disk keeps a mapped write too", () => expectMappedWritesKept(deployment, "onDisk"));
