import { join } from "node:path";
import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";
import { builtFileOf } from "./scripts/prepare.mjs";

const ALL = ["test/**/*.test.ts"];

/** `npm run test:long` has these, since CI has 25 minutes on two cores. */
export const LONG = [
  "test/agentcore/{deploy,sessions}.test.ts",
  "test/console/{operate,publish,review}.test.ts",
  "test/faults/{chaos,every-step}.test.ts",
  "test/forge/triggers.test.ts",
  "test/git/round-trip.test.ts",
  "test/operations/containers.test.ts",
];

/** They change or count what is global to a process: metrics, tracing, the environment or the timers. */
const ALONE = ["test/{agentcore,config,faults,operations,providers}/*.test.ts", "test/queue/output-sender.test.ts"];

/** The files that share a process come last, since a process is kept only for a next file of its own kind. */
class AloneFirst extends BaseSequencer {
  async sort(files) {
    const rank = ({ project }) => Number(project.name !== "alone");
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

// Limits for a hang, far above what any test takes. No test asserts a speed.
const patience = { testTimeout: 180_000, hookTimeout: 180_000, expect: { poll: { timeout: 60_000, interval: 100 } } };

/** Also for the benchmarks and the suites that have commands of their own. */
export const common = { ...patience, globalSetup: "test/support/global-setup.ts", maxWorkers: 3 };

/** Tests load the product as it was built, and with Node's own loader, which takes a fraction of the time of vitest's. */
const builtProduct = {
  name: "built-product",
  enforce: "pre",
  resolveId: (path, importer) => (importer && path.startsWith(".") ? builtFileOf(join(importer, "..", path)) : null),
};

const project = (test) => ({
  plugins: [builtProduct],
  test: { ...patience, server: { deps: { external: [/\/dist\/(schemas|shared|services|cli)\//] } }, ...test },
});

export default defineConfig({
  test: {
    ...common,
    provide: { mayUseMemory: true },
    sequence: { sequencer: AloneFirst },
    projects: [
      project({ name: "alone", include: ALONE, exclude: LONG }),
      // Loading the services again for each file would take a second or two each time.
      project({ name: "together", include: ALL, exclude: [...ALONE, ...LONG], isolate: false }),
    ],
  },
});
