// Installs and builds a checkout, and does nothing where that is done already. It needs only Node and npm.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));
export const SOURCE_FOLDERS = ["schemas", "shared", "services", "cli"];

/** Where the build puts a module of the product. Null for any other path, and for the console, which is only bundled. */
export function builtFileOf(path) {
  const inRoot = relative(root, path);
  const isBuilt = SOURCE_FOLDERS.includes(inRoot.split("/")[0]) && !inRoot.startsWith("services/console/");
  return isBuilt ? join(root, "dist", inRoot) : null;
}

export function run(program, args, options = {}) {
  const { status, error } = spawnSync(program, args, { cwd: root, stdio: "inherit", ...options });
  if (status !== 0) throw new Error(`${program} ${args.join(" ")} failed${error ? `: ${error.message}` : "."}`);
}

function whenChanged(stampFile, inputs, work) {
  const hash = createHash("sha256");
  for (const path of inputs.sort()) hash.update(path.slice(root.length)).update(readFileSync(path));
  const stamp = hash.digest("hex");
  if (existsSync(stampFile) && readFileSync(stampFile, "utf8") === stamp) return;
  work();
  writeFileSync(stampFile, stamp);
}

export function install() {
  whenChanged(join(root, "node_modules/.installed"), [join(root, "package-lock.json")], () => {
    console.log("Installing dependencies. The two harnesses make this about 700 MB…");
    run("npm", [
      "ci",
      "--include=dev",
      "--include=optional",
      "--ignore-scripts",
      "--no-audit",
      "--no-fund",
      "--loglevel=error",
    ]);
  });
}

export function prepare() {
  install();
  const sources = [...SOURCE_FOLDERS, "scripts"].flatMap((folder) =>
    readdirSync(join(root, folder), { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => join(entry.parentPath, entry.name)),
  );
  whenChanged(join(root, "dist/.built"), [...sources, join(root, "package-lock.json")], () => {
    console.log("Building…");
    run(process.execPath, [join(root, "scripts/build.mjs")]);
  });
}
