// The base of the images that the tests build.
import { createReadStream } from "node:fs";
import { hasImage } from "../../dist/services/sandbox-docker/engine.js";
import { DEFAULT_BASE } from "../../dist/services/sandbox-docker/image.js";
import { makeRootFileSystem, VERSION } from "./root-file-system.mjs";

function finished(docker, stream) {
  return new Promise((resolve, reject) =>
    docker.modem.followProgress(stream, (error) => (error ? reject(error) : resolve())),
  );
}

/** The name of a base that the engine has. A private engine has no network to pull one with. */
export async function ensureBaseImage(docker, mayPull) {
  const made = `turnkeep-test-base:${VERSION}`;
  if (await hasImage(docker, made)) return made;
  if (mayPull && !(await hasImage(docker, DEFAULT_BASE)))
    await docker.pull(DEFAULT_BASE).then(
      (stream) => finished(docker, stream),
      () => {},
    );
  if (await hasImage(docker, DEFAULT_BASE)) return DEFAULT_BASE;
  const archive = createReadStream(makeRootFileSystem(), { highWaterMark: 1 << 20 });
  await finished(docker, await docker.importImage(archive, { repo: "turnkeep-test-base", tag: VERSION }));
  return made;
}
