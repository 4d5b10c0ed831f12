// The workspaces that are measured. They are real code: files of this checkout's own dependencies, chosen in name order.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, createReadStream, existsSync, lstatSync, mkdirSync, openAsBlob, readdirSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { root } from "../../scripts/prepare.mjs";
import { completed } from "./stack.mjs";

const SIZES = { small: { files: 50, bytes: 500_000 }, large: { files: 17_000, bytes: 180_000_000 } };
const MAX_FILE_BYTES = 8_000_000;

function choose({ files, bytes }) {
  const modules = join(root, "node_modules");
  const all = readdirSync(modules, { recursive: true })
    .sort()
    .map((path) => ({ path, stats: lstatSync(join(modules, path)) }))
    .filter(
      ({ path, stats }) =>
        !path.startsWith(".") && stats.isFile() && stats.size <= Math.min(MAX_FILE_BYTES, bytes / 10),
    );
  // The largest files are taken until the rest, at their usual size, would make up the total.
  const bySize = all.toSorted((a, b) => b.stats.size - a.stats.size);
  const sizeOf = (some) => some.reduce((sum, { stats }) => sum + stats.size, 0);
  for (let big = 0; ; big += Math.ceil(files / 500)) {
    const first = new Set(bySize.slice(0, big));
    const chosen = [...first, ...all.filter((file) => !first.has(file)).slice(0, files - big)];
    if (sizeOf(chosen) >= bytes || big >= files)
      return { paths: chosen.map(({ path }) => path).sort(), bytes: sizeOf(chosen) };
  }
}

/** Makes the workspace's archive once, in the folder that bare containers see. */
export function archiveOf(bench, size) {
  const exchange = join(bench.folder, "exchange");
  const [name, path] = [`${size}.tar`, join(exchange, `${size}.tar`)];
  if (!existsSync(path)) {
    mkdirSync(exchange, { recursive: true });
    chmodSync(exchange, 0o777);
    const { paths, bytes } = choose(SIZES[size]);
    execFileSync("tar", ["-cf", path, "-C", join(root, "node_modules"), "--hard-dereference", "--null", "-T", "-"], {
      input: paths.join("\0"),
    });
    console.log(`  the ${size} workspace: ${paths.length} files, ${(bytes / 1e6).toFixed(1)} MB`);
  }
  return { exchange, name, path };
}

/** An upstream that serves the archive, and a `setup` script that unpacks it. */
export async function serveArchive(bench, { path }) {
  const server = createServer((_, response) => createReadStream(path).pipe(response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  bench.after(() => server.close());
  const url = `http://127.0.0.1:${server.address().port}`;
  const download = `import shutil, sys, urllib.request; shutil.copyfileobj(urllib.request.urlopen("${url}"), sys.stdout.buffer)`;
  return { upstreams: { archive: { kind: "http", url } }, script: `python3 -c '${download}' | tar -x` };
}

export async function importInto(client, session, { path }) {
  return completed(client.session(session).importArchive(await openAsBlob(path)));
}

/** The one-line change of a turn. */
export const change = (turn) => `echo "line ${turn}" >> notes.txt`;
