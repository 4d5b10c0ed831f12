import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";

/** The fault runs take minutes, so they start first and the other files run beside them. */
class FaultsFirst extends BaseSequencer {
  async sort(files) {
    const isLong = (file) => Number(file.moduleId.endsWith("/chaos.test.ts"));
    return (await super.sort(files)).sort((a, b) => isLong(b) - isLong(a));
  }
}

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/global-setup.ts",
    maxWorkers: 2,
    sequence: { sequencer: FaultsFirst },
    // Limits for a hang, far above what any test takes. No test asserts a speed.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 60_000, interval: 50 } },
  },
});
