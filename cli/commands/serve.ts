import { Argument, type Command } from "commander";
import { say, stopRequested } from "../lifetime.js";
import { type ServiceName, services } from "../services.js";
import { applyFlags, parsePort, type SharedFlags, withSharedFlags } from "./flags.js";

export function addServeCommands(program: Command): void {
  withSharedFlags(program.command("serve").description("run one service"))
    .addArgument(new Argument("<service>").choices(Object.keys(services)))
    .option("--monitoring-port <port>", "serve /health, /ready and /metrics on this port", parsePort)
    .action(async (name: ServiceName, flags: SharedFlags & { monitoringPort?: number }) => {
      const stop = stopRequested();
      const { loadSettings } = await import("../config.js");
      const settings = applyFlags(loadSettings(flags.config), flags);
      settings.monitoring.port = flags.monitoringPort ?? settings.monitoring.port;
      const starting = services[name](settings);
      // A service that is still waiting for another has taken on nothing, so it can simply end.
      const running = await Promise.race([starting, stop]);
      if (!running) return;
      say(`${name} is ready${"url" in running ? ` at ${running.url}` : ""}`);
      await stop;
      await running.stop();
    });

  program
    .command("migrate")
    .description("bring the database up to this version; services also do this when they start")
    .option("--config <file>", "the configuration file")
    .action(async (flags: { config?: string }) => {
      const { migrate } = await import("../../shared/db/migrate.js");
      const { loadSettings } = await import("../config.js");
      const applied = await migrate(loadSettings(flags.config));
      say(applied.length === 0 ? "The database is up to date." : `Applied ${applied.join(", ")}.`);
    });
}
