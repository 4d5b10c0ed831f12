/** The program inside a computer. It speaks on its standard input and output only, and ends when they close. */
import { Duplex } from "node:stream";
import { keepHeapSmall } from "../../shared/service/heap.js";
import { startRuntime } from "./runtime.js";

// The runtime signals every process that it can see. Outside a computer, those would be the user's own.
if (process.env.TURNKEEP_COMPUTER !== "1" || process.getuid?.() !== 1000) {
  process.stderr.write("The Turnkeep runtime runs only inside a computer that a provider has made.\n");
  process.exit(64);
}
process.umask(0o022);
keepHeapSmall();

// `Duplex.from` would copy and buffer all that comes in once more.
const { stdin, stdout } = process;
const channel = new Duplex({
  read: () => void stdin.resume(),
  write: (bytes, _, done) => void stdout.write(bytes, done),
});
stdin.on("data", (bytes) => channel.push(bytes) || stdin.pause()).on("end", () => channel.push(null));
for (const stream of [stdin, stdout]) stream.on("error", () => process.exit(0));

const runtime = await startRuntime(channel);
runtime.closed.addEventListener("abort", () => process.exit(0));
if (runtime.closed.aborted) process.exit(0);
