import { test } from "vitest";
import { expectMappedWritesKept, providerContract } from "../contracts/provider.js";
import { usePods } from "./support.js";

const deployment = usePods({ agents: { onDisk: { harness: "shell", workspace_storage: "disk" } } });

providerContract("kubernetes", deployment);

test("a workspace on disk keeps a mapped write too", () => expectMappedWritesKept(deployment, "onDisk"));
