import base from "../../vitest.config.mjs";

export default { test: { ...base.test, include: ["test/http/lists.bench.ts"], testTimeout: 3_600_000 } };
