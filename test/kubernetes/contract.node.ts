import { test } from "vitest";
import { AGENTS_WITH_DISK, expectMappedWritesKept, providerContract } from "../contracts/provider.js";
import { usePods } from "./support.js";

const deployment = usePods({ agents: AGENTS_WITH_DISK });

providerContract("kubernetes", deployment);

test("a workspace on disk keeps a mapped write too", () => expectMappedWritesKept(deployment, "onDisk"));
