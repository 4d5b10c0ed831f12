// `npm run bench [-- ROW... --write]`: installs the peers, sets up the testbed, and measures.
import { chmodSync, existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { prepare, run } from "../../scripts/prepare.mjs";
import { cacheFolder, ensurePackages } from "../../scripts/testbed/programs.mjs";

prepare();
ensurePackages({ restic: "command -v restic" });
const peers = join(cacheFolder, "peers");
if (!existsSync(join(peers, "node_modules/.bin/claude-agent-acp"))) {
  console.log("Installing sandbox-agent, to measure beside it…");
  mkdirSync(peers, { recursive: true });
  run("npm", [
    "install",
    "--prefix",
    peers,
    "--ignore-scripts",
    "--loglevel=error",
    "sandbox-agent@0.4.2",
    "@agentclientprotocol/claude-agent-acp@0.101.0",
  ]);
}
// Its launcher would do this itself, but sees it on a read-only mount.
chmodSync(join(peers, `node_modules/@sandbox-agent/cli-linux-${process.arch}/bin/sandbox-agent`), 0o755);
const { runInTestbed, withTestbed } = await import("../../scripts/testbed/testbed.mjs");
const measure = ({ env }) =>
  runInTestbed({ ...env, TURNKEEP_BENCH_PEERS: peers }, ["test/bench/run.mjs", ...process.argv.slice(2)]);
process.exit(await withTestbed(measure));
