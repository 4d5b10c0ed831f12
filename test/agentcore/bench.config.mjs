import suite from "../../vitest.config.mjs";

export default { test: { ...suite.test, include: ["test/agentcore/*.bench.ts"], testTimeout: 3_600_000 } };
