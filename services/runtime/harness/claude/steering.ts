/** Gives Claude Code a turn's steering messages. It queues them, and tells of each by its id. */
import type { SDKMessage, SDKResultMessage, SDKUserMessage } from "@anthropic-ai/claude-agent-sdk";
import type { Inbox, Letter } from "../inbox.js";
import type { TranscriptWatch } from "../transcript-watch.js";

export interface ClaudeProcess {
  send(message: SDKUserMessage): void;
  interrupt(): Promise<unknown>;
}

/** The SDK passes these on, and has no type for them. */
interface Lifecycle {
  readonly type: string;
  readonly command_uuid?: string;
  readonly state?: string;
}

export class ClaudeSteering {
  private sent = 0;
  private hasInterrupted = false;
  /** The last message that went with the prompt, until Claude Code has taken that. */
  private inPrompt: Letter | undefined;

  constructor(
    private readonly claude: ClaudeProcess,
    private readonly inbox: Inbox,
    private readonly watch: TranscriptWatch,
  ) {}

  /** With the messages that came while the services or Claude Code started, which its queue would hold for a call. */
  completePrompt(prompt: string): string {
    const letters = this.inbox.undelivered;
    for (const { number, id } of letters) this.watch.track(number, id);
    this.inPrompt = letters.at(-1);
    this.sent = this.inPrompt?.number ?? 0;
    if (this.inPrompt) this.inbox.markQueued(this.sent);
    return [prompt, ...letters.map(({ text }) => text)].join("\n\n");
  }

  /** True if the model has been given a message, and so owes another answer. */
  async follow(message: SDKMessage): Promise<boolean> {
    // Not sooner, or an interrupt could take the turn's own prompt with it.
    if (message.type === "system" && message.subtype === "init") {
      if (this.inPrompt) await this.inbox.markDelivered(this.inPrompt);
      this.inPrompt = undefined;
      this.inbox.onArrival = () => this.sendNew();
      this.sendNew();
    }
    const { type, command_uuid, state } = message as Lifecycle;
    const letter = type === "command_lifecycle" && this.inbox.undelivered.find(({ id }) => id === command_uuid);
    if (!letter) return false;
    if (state === "queued") this.inbox.markQueued(letter.number);
    if (state === "queued" && letter.interrupt) {
      this.hasInterrupted = true;
      this.claude.interrupt().catch(() => {});
    }
    if (state !== "started") return false;
    await this.inbox.markDelivered(letter);
    return true;
  }

  /** Whether the result only tells of an interrupt of ours. */
  isInterruption({ terminal_reason }: SDKResultMessage): boolean {
    return this.hasInterrupted && (terminal_reason?.startsWith("aborted") ?? false);
  }

  /** For an interrupt that came just after its message was taken, and so stopped the answer to it. */
  carryOn(): void {
    const content = "<system-reminder>Carry on, with the user's last message in mind.</system-reminder>";
    this.claude.send({ type: "user", parent_tool_use_id: null, message: { role: "user", content } });
  }

  private sendNew(): void {
    for (const { number, id, text } of this.inbox.undelivered.filter((letter) => letter.number > this.sent)) {
      this.sent = number;
      // As `uuid` or `source_uuid`. The text itself is also logged while it only waits in the queue.
      this.watch.track(number, `uuid":"${id}"`);
      this.claude.send({
        type: "user",
        uuid: id,
        priority: "next",
        parent_tool_use_id: null,
        message: { role: "user", content: text },
      });
    }
  }
}
