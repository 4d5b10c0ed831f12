// Runs the built command line again and again in one process, since starting Node is most of a short command's cost.
// Each message is a command. The entry point is evaluated afresh, in that folder and with that environment.
import { pathToFileURL } from "node:url";

const entry = pathToFileURL(process.argv[2]);
const exit = process.exit.bind(process);
let [count, said] = [0, {}];

for (const name of ["stdout", "stderr"]) {
  process[name].setMaxListeners(0).write = (text, ...rest) => {
    said[name] += Buffer.from(text).toString();
    queueMicrotask(() => rest.findLast((each) => typeof each === "function")?.());
    return true;
  };
}
process.setMaxListeners(0);
process.exit = () => {};
process.on("disconnect", exit).on("message", async ({ args, cwd, env }) => {
  said = { stdout: "", stderr: "" };
  process.chdir(cwd);
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, env);
  process.argv.splice(2, Number.POSITIVE_INFINITY, ...args);
  process.exitCode = 0;
  await import(`${entry}?${++count}`);
  process.send({ code: process.exitCode, ...said });
});
