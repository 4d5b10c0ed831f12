import type { Command } from "commander";
import { exitCodes } from "../exit.js";
import { type OperatorFlags, withOperatorFlags } from "../operator.js";
import { print, printJson } from "../user/terminal.js";

export function addDoctorCommand(program: Command): void {
  withOperatorFlags(program.command("doctor").description("check all that Turnkeep depends on, and name each fix"))
    .option("--json", "print JSON")
    .action(async (flags: OperatorFlags & { json?: boolean }) => {
      const { examine } = await import("../doctor.js");
      const findings = [];
      for await (const finding of examine(flags)) {
        findings.push(finding);
        if (!flags.json)
          print(
            `${finding.status.padEnd(4)}  ${finding.name.padEnd(13)}  ${finding.detail.replaceAll("\n", `\n${" ".repeat(21)}`)}`,
          );
      }
      if (flags.json) printJson(findings);
      if (findings.some(({ status }) => status === "fail")) process.exitCode = exitCodes.badNews;
    });
}
