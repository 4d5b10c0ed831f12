/** What the scripted model does next, whichever vendor's protocol asked. */

export interface Exchange {
  /** Every prompt that the harness sent, oldest first, without the harness's own additions. */
  readonly prompts: readonly string[];
  /** The outputs of the tool calls since the last prompt. */
  readonly results: readonly string[];
}

export type Move = { readonly command: string } | { readonly text: string };

const LABEL = "[scripted model]";

/** The harnesses put context of their own into the user's role, each part wrapped in a tag or under a known title. */
export function isPrompt(text: string): boolean {
  const trimmed = text.trim();
  return (
    !/^<([\w -]+)[^>]*>[\s\S]*<\/[\w -]+>$/.test(trimmed) && !/^(# AGENTS\.md instructions|<\/?image\b)/.test(trimmed)
  );
}

export function nextMove({ prompts, results }: Exchange): Move {
  const prompt = prompts.at(-1) ?? "";
  if (prompt.trim() === "recall") {
    const earlier = prompts.slice(0, -1);
    return {
      text:
        earlier.length > 0
          ? `${LABEL} Earlier prompts:\n${earlier.join("\n")}`
          : `${LABEL} There are no earlier prompts.`,
    };
  }
  const commands = prompt.split(/\r?\n/).filter((line) => line.startsWith("$ "));
  const command = commands[results.length];
  if (command !== undefined) return { command: command.slice(2) };
  if (commands.length > 0) return { text: `${LABEL}\n${results.join("\n")}` };
  return { text: `${LABEL} No real model is connected. Start a line with "$ " to run a command, or say "recall".` };
}

/** A rough count, so that usage is never zero. */
export function tokensIn(text: string): number {
  return Math.ceil(text.length / 4);
}

export type ServerEvent = { readonly type: string } & Record<string, unknown>;
