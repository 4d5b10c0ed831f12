import type { Command } from "commander";
import { LEFT_OUT_NOTICE, type PublishOptions, type ShownPullRequest } from "../../schemas/forge.js";
import type { RunEvent } from "../../shared/client/index.js";
import { openSession, sessionCommand, type UserFlags } from "../user/connection.js";
import { note, plain, printJson } from "../user/terminal.js";
import { interruptible, mustComplete } from "../user/watch.js";

export function addPublishCommand(program: Command): void {
  sessionCommand(program, "publish", "push the session's work to a branch, and open or update its pull request")
    .option("--branch <name>", "the branch to push (default: the one that the session published last, or a new one)")
    .option("--base <name>", "the branch to merge into (default: the one that the work began on)")
    .option("--title <text>", "the title (default: the session's name)")
    .option("--body <text>", "the description (default: the agent's answers)")
    .option("--draft", "open it as a draft")
    .action(async (flags: UserFlags & PublishOptions) => {
      const { branch, base, title, body, draft } = flags;
      const { session } = await openSession(flags);
      const onEvent = ({ event, name, message }: RunEvent): void => {
        if (event === "CustomEvent" && name === LEFT_OUT_NOTICE && !flags.json) note(`${message}`, "yellow");
      };
      const options = { branch, base, title, body, draft, onEvent };
      const run = await interruptible((signal) => session.publish({ ...options, signal }));
      if (flags.json) printJson(run);
      mustComplete(run, "Publishing");
      if (!flags.json) console.log(plain(run.content));
    });
}

export function describePullRequest({ url, state, draft, checks, problem }: ShownPullRequest): string {
  const standing = problem ? `as it was published. ${problem}` : draft && state === "open" ? "a draft" : state;
  const lines = checks.map((check) => `  ${check.state.padEnd(10)}${check.name}`);
  return plain([`Pull request ${url}: ${standing}`, ...lines].join("\n"));
}
