import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { findProgram } from "./install.js";
import { choosePort, readIfThere, secretOf, startServer, stopServer } from "./processes.js";

export interface PrivateNats {
  readonly url: string;
  readonly token: string;
  stop(): Promise<void>;
}

/** On loopback, behind a token that stands in no command line. */
export async function startPrivateNats(folder: string): Promise<PrivateNats> {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  await stopServer(folder);
  const port = await choosePort(folder);
  const token = secretOf(folder);
  const config = `listen: "127.0.0.1:${port}"\nauthorization { token: "${token}" }\njetstream { store_dir: "data", max_file_store: 64GB }\n`;
  writeFileSync(join(folder, "nats.conf"), config, { mode: 0o600 });
  await startServer({
    folder,
    command: [findProgram("nats-server") ?? "nats-server", "--config", "nats.conf"],
    options: { cwd: folder },
    isReady: async () => readIfThere(join(folder, "log"))?.includes("Server is ready") ?? false,
  });
  return { url: `nats://127.0.0.1:${port}`, token, stop: () => stopServer(folder) };
}
