// `npm run engine`: keeps a private Docker engine and its images until Ctrl-C, so that `npm test` starts at once.
import { once } from "node:events";
import { prepare } from "./prepare.mjs";

prepare();
const { withTestbed } = await import("./testbed/testbed.mjs");
const hold = async ({ env }) => {
  console.log("The engine is ready. In the shell that runs the tests:");
  for (const [name, value] of Object.entries(env)) console.log(`export ${name}=${value}`);
  await Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
};
await withTestbed(hold, { ownEngine: true });
process.exit();
