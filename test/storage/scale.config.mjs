// npm run bench:storage [-- -t name]
import base from "../../vitest.config.mjs";

export default {
  test: { ...base.test, projects: undefined, include: ["test/storage/scale.measure.ts"], testTimeout: 3_600_000 },
};
