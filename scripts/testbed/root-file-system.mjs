// The files of a base image for machines that can pull none: Debian from its packages, with this machine's Node and npm.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, realpathSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { run } from "../prepare.mjs";
import { cacheFolder, ensurePackages } from "./programs.mjs";

const PACKAGES =
  "git,git-lfs,ca-certificates,curl,procps,ripgrep,libstdc++6,python3,python3-venv,gcc,g++,make,libc6-dev";
export const VERSION = createHash("sha256")
  .update(PACKAGES + process.version)
  .digest("hex")
  .slice(0, 12);

export function ensureMaker() {
  ensurePackages({ mmdebstrap: "command -v mmdebstrap" });
}

export function makeRootFileSystem() {
  const archive = join(cacheFolder, `base-${VERSION}.tar`);
  if (existsSync(archive)) return archive;
  ensureMaker();
  console.log("Making a Debian base image. This takes a minute or two, once…");
  mkdirSync(cacheFolder, { recursive: true });
  const unfinished = join(cacheFolder, `unfinished-${process.pid}.tar`);
  const node = realpathSync(process.execPath);
  run("mmdebstrap", [
    "--quiet",
    "--variant=apt",
    `--include=${PACKAGES}`,
    '--customize-hook=mkdir -p "$1/usr/local/lib/node_modules"',
    `--customize-hook=copy-in "${node}" /usr/local/bin`,
    `--customize-hook=copy-in "${join(dirname(node), "../lib/node_modules/npm")}" /usr/local/lib/node_modules`,
    ...["npm", "npx"].map(
      (name) => `--customize-hook=ln -s ../lib/node_modules/npm/bin/${name}-cli.js "$1/usr/local/bin/${name}"`,
    ),
    "bookworm",
    unfinished,
  ]);
  renameSync(unfinished, archive);
  return archive;
}
