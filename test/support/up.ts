// `turnkeep up` and other commands, as a user runs them.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { CLI } from "./deployment.js";
import { httpUser } from "./http.js";

/** `prefix` is a command that runs Node, and `cli` the path of the program as that sees it. */
export function turnkeep(args, { env = {}, prefix = [], cli = CLI, cwd = undefined } = {}) {
  const [program, ...rest] = [...prefix, process.execPath, cli, ...args];
  const child = spawn(program, rest, {
    cwd,
    env: { PATH: process.env.PATH, DOCKER_HOST: "unix:///nonexistent", ...env },
  });
  const said = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (said[name] += text));
  return { child, said, ended: once(child, "close").then(([code]) => ({ code, ...said })) };
}

/** Resolves once it is ready. */
export async function up(data, args = [], options = {}) {
  const started = turnkeep(["up", "--data", data, "--port", "0", ...args], options);
  const ready = new Promise((resolve) =>
    started.child.stdout.on("data", () => started.said.stdout.includes("is ready at") && resolve()),
  );
  await Promise.race([ready, started.ended.then(({ stdout, stderr }) => Promise.reject(new Error(stdout + stderr)))]);
  const connection = JSON.parse(readFileSync(join(data, "connection.json"), "utf8"));
  const end = (signal) => {
    if (started.child.exitCode === null && started.child.signalCode === null) process.kill(connection.pid, signal);
    return started.ended;
  };
  return {
    ...started,
    ...httpUser(connection.http),
    connection,
    stop: () => end("SIGTERM"),
    kill: () => end("SIGKILL"),
  };
}
