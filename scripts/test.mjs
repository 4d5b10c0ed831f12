// `npm test`: sets up all that the tests need, runs vitest with our arguments, and cleans up.
import { prepare } from "./prepare.mjs";

prepare();
const { runInTestbed, withTestbed } = await import("./testbed/testbed.mjs");
process.exit(
  await withTestbed(({ env }) =>
    runInTestbed(env, ["node_modules/vitest/vitest.mjs", "run", ...process.argv.slice(2)]),
  ),
);
