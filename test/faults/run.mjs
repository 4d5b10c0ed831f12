// `npm run chaos` and `npm run overload`: sets up the testbed, and runs the command inside it.
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { builtFileOf, prepare, root } from "../../scripts/prepare.mjs";

prepare();
const { build } = await import("esbuild");
const { runInTestbed, withTestbed } = await import("../../scripts/testbed/testbed.mjs");
const [command, ...flags] = process.argv.slice(2);

/** Only the test code is bundled. It uses the product as it was built. */
function useBuiltProduct(plugin) {
  plugin.onResolve({ filter: /^\./ }, ({ path, resolveDir }) => {
    const built = builtFileOf(resolve(resolveDir, path));
    return built && { path: built, external: true };
  });
}

const cache = join(root, "node_modules/.cache");
mkdirSync(cache, { recursive: true });
const folders = [cache, tmpdir()].map((parent) => mkdtempSync(join(parent, "turnkeep-faults-")));
process.on("exit", () => folders.map((folder) => rmSync(folder, { recursive: true, force: true })));
const outfile = join(folders[0], `${command}.mjs`);
await build({
  absWorkingDir: root,
  entryPoints: [`test/faults/${command}/main.ts`],
  outfile,
  bundle: true,
  packages: "external",
  platform: "node",
  target: "node20",
  format: "esm",
  logLevel: "warning",
  plugins: [{ name: "built-product", setup: useBuiltProduct }],
});

async function run({ env, engine }) {
  if (!engine) return runInTestbed(env, [outfile, ...flags]);
  // The engine is this process's child. A connection here restarts it, and ends when it is back.
  const restarter = join(folders[1], "restart-engine");
  const server = createServer((socket) => engine.restart().finally(() => socket.end()));
  await once(server.listen(restarter), "listening");
  return runInTestbed({ ...env, TURNKEEP_TEST_ENGINE_RESTARTER: restarter }, [outfile, ...flags]);
}

const ownEngine = command === "chaos" && !flags.includes("--keep-engine") && !flags.includes("--help");
process.exit(await withTestbed(run, { ownEngine }));
