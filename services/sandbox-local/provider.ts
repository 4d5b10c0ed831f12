/** Computers on this machine, isolated by bubblewrap. They end with their worker, so none is ever left behind. */
import { spawn } from "node:child_process";
import { Duplex, type Readable, type Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { AgentSettings } from "../../schemas/agent.js";
import type { LocalSettings } from "../../schemas/settings/providers.js";
import { within } from "../../shared/base/async.js";
import { describeError, SetupError, TurnFailure } from "../../shared/base/errors.js";
import { Tail } from "../../shared/base/tail.js";
import { Computer } from "../../shared/worker/computer.js";
import type { ComputerSpec, ProvidedComputer, Provider } from "../../shared/worker/provider.js";
import { bubblewrapCommand, INFO_FD, type LocalOptions, WRITTEN_FILES } from "./bubblewrap.js";
import { adviseOnFailure, canSizeFolders, inheritedDescriptors, linuxFacts } from "./machine.js";

/** Refuses to start where a computer cannot be isolated. There is no fallback. */
export async function connectLocal(given: LocalSettings): Promise<Provider> {
  const facts = linuxFacts();
  if (facts.platform !== "linux") throw new SetupError(`The local provider cannot run here. ${adviseOnFailure(facts)}`);
  const settings = { ...given, sizesFolders: canSizeFolders(facts), inherited: inheritedDescriptors() };
  const provider: Provider = {
    keepsSpares: true,
    create: async (spec) => createComputer(settings, spec),
    list: async () => [],
  };
  const trial = new Computer(
    createComputer(settings, { session_id: "trial", generation: 0, agent: AgentSettings.parse({ harness: "shell" }) }),
    0,
  );
  try {
    await within(30_000, trial.checkProtocol(), () => new Error("The runtime does not answer."));
  } catch (error) {
    throw new SetupError(
      `The local provider cannot isolate a computer here: ${describeError(await trial.explain(error))}\n` +
        adviseOnFailure(facts),
    );
  } finally {
    await trial.destroy();
  }
  return provider;
}

/** An idle pipe takes the place of each descriptor that the computer would otherwise inherit. */
function descriptorsBeside(inherited: readonly number[]): Array<"pipe" | "ignore"> {
  const length = Math.max(INFO_FD, ...inherited) + 1;
  return Array.from({ length }, (_, at) => (at <= INFO_FD || inherited.includes(at) ? "pipe" : "ignore"));
}

function createComputer(settings: LocalOptions & { inherited: number[] }, { agent }: ComputerSpec): ProvidedComputer {
  if (agent.network !== "none") {
    throw new TurnFailure(
      "agent_unavailable",
      "The local provider has no network but the tunnel. Use network: none, or the docker provider.",
    );
  }
  if (agent.workspace_storage === "disk") {
    throw new TurnFailure(
      "agent_unavailable",
      "The local provider keeps workspaces in memory. Use workspace_storage: memory, or the docker provider.",
    );
  }
  const [program, ...args] = bubblewrapCommand(settings, agent.limits) as [string, ...string[]];
  // Detached, so that Ctrl-C in the worker's terminal does not end turns that the worker would let finish.
  const child = spawn(program, args, {
    env: { PATH: process.env.PATH },
    detached: true,
    stdio: descriptorsBeside(settings.inherited),
  });
  // Out of descriptors, a child has no streams, and an error that nobody hears would end the process.
  child.on("error", () => {});
  if (!child.stdio) throw new Error("Could not start bubblewrap: too many open files. Raise the limit (ulimit -n).");
  for (const stream of child.stdio) stream?.on("error", () => {});
  for (const [at, content] of Object.values(WRITTEN_FILES).entries()) (child.stdio[3 + at] as Writable).end(content);

  const errors = new Tail(child.stderr);
  let hasEnded = false;
  const ended = new Promise<void>((resolve) => {
    child.on("exit", () => resolve());
    child.on("error", (error) => {
      errors.add(error.message);
      resolve();
    });
  }).then(() => {
    hasEnded = true;
  });
  const firstProcess = text((child.stdio as unknown[])[INFO_FD] as Readable)
    .then((info): number => JSON.parse(info)["child-pid"])
    .catch(() => undefined);

  return {
    channel: Duplex.from({ readable: child.stdout, writable: child.stdin }),
    explainLoss: async () => {
      await ended;
      return {
        code: "computer_lost",
        message: `The computer ended (${child.signalCode ?? `status ${child.exitCode}`}). ${errors.text}`.trim(),
      };
    },
    destroy: async () => {
      // The kernel ends every process of a PID namespace before its first one is gone, and bubblewrap waits for that.
      const pid = await firstProcess;
      try {
        if (!hasEnded && pid !== undefined) process.kill(pid, "SIGKILL");
        else child.kill("SIGKILL");
      } catch {}
      await ended;
      for (const stream of child.stdio) stream?.destroy();
    },
  };
}
