import { type Command, Option } from "commander";

export function addDemoCommand(program: Command): void {
  program
    .command("demo")
    .description("kill a worker in mid-turn, and watch the turn finish; needs no key, and keeps nothing")
    .addOption(new Option("--provider <provider>", "what makes computers").choices(["local", "docker"]))
    .action(async (flags) => (await import("../demo/demo.js")).demo(flags.provider));
}
