// Fails where an import points the wrong way: cli → services → shared → schemas, and no service imports another.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, normalize } from "node:path";
import { fileURLToPath } from "node:url";
import { root, SOURCE_FOLDERS } from "./prepare.mjs";

/** Why `file` may not import `specifier`, or undefined where it may. */
export function objection(file, specifier) {
  const [layer, service] = file.split("/");
  if (!specifier.startsWith(".")) {
    if (layer === "schemas" && specifier !== "zod") return "schemas import only zod";
    if (specifier === "nats" && !file.startsWith("shared/bus/")) return "only shared/bus uses nats";
    return undefined;
  }
  const [targetLayer, targetService] = normalize(join(dirname(file), specifier)).split("/");
  const rank = SOURCE_FOLDERS.indexOf(targetLayer);
  if (rank < 0 || rank > SOURCE_FOLDERS.indexOf(layer)) return `${layer} may not import ${targetLayer}`;
  if (layer === "services" && targetLayer === "services" && service !== targetService)
    return "no service imports another";
  return undefined;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const files = SOURCE_FOLDERS.flatMap((folder) =>
    readdirSync(join(root, folder), { recursive: true })
      .filter((path) => path.endsWith(".ts"))
      .map((path) => join(folder, path)),
  );
  for (const file of files) {
    const imports = readFileSync(join(root, file), "utf8").matchAll(/(?:\bfrom |^import |\bimport\()"([^"]+)"/gm);
    for (const [, specifier] of imports) {
      const reason = objection(file, specifier);
      if (!reason) continue;
      console.error(`${file} imports ${specifier}: ${reason}`);
      process.exitCode = 1;
    }
  }
  if (!process.exitCode) console.log(`Imports point one way in ${files.length} files.`);
}
