/** The terminal: the transcript, then what is going on, any question, the editor and a footer. */
import {
  CombinedAutocompleteProvider,
  Editor,
  isKeyRelease,
  matchesKey,
  ProcessTerminal,
  type SlashCommand,
  TUI,
} from "@earendil-works/pi-tui";
import { type Deferred, deferred } from "../../shared/base/async.js";
import type { Prompt } from "../user/answering.js";
import { addToHistory, readHistory } from "./history.js";
import { editorTheme, wrapped } from "./style.js";
import { fitted, Transcript } from "./transcript.js";

const TICK_MS = 250;
const CLEAR_SCREEN = "\x1b[2J\x1b[H";

export interface Controls {
  /** Lines above the editor, and below it. */
  status(width: number): string[];
  footer(width: number): string[];
  onEdit(draft: string): void;
  onSubmit(text: string): void;
  /** `draft` has been taken out of the editor if this returns true. */
  onEscape(draft: string): boolean;
  onCtrlC(): void;
  onLeave(): void;
  onTogglePlan(): void;
}

interface Asking {
  readonly prompt: Prompt;
  readonly reply: Deferred<string>;
  /** None at first, so that a stray Enter approves nothing. */
  selected?: number;
}

export class Screen {
  private readonly tui = new TUI(new ProcessTerminal());
  private readonly editor = new Editor(this.tui, editorTheme);
  readonly transcript = new Transcript(() => this.tui.requestRender());
  private asking: Asking | undefined;
  private ticking: NodeJS.Timeout | undefined;
  private isClosing = false;

  constructor(private readonly controls: Controls) {
    for (const entry of readHistory()) this.editor.addToHistory(entry);
    this.editor.onChange = (text) => controls.onEdit(text);
    this.editor.onSubmit = (text) => this.submit(text);
    this.tui.addChild({ render: (width) => this.render(width), invalidate: () => {} });
    this.tui.setFocus(this.editor);
    this.tui.addInputListener((data) => {
      if (isKeyRelease(data) || !this.handleKey(data)) return undefined;
      this.tui.requestRender();
      return { consume: true };
    });
  }

  complete(commands: SlashCommand[], folder: string): void {
    this.editor.setAutocompleteProvider(new CombinedAutocompleteProvider(commands, folder));
  }

  open(): void {
    this.tui.start();
    this.ticking = setInterval(() => this.tui.requestRender(), TICK_MS);
  }

  /** Leaves the transcript in the terminal. */
  async close(): Promise<void> {
    this.isClosing = true;
    this.tui.requestRender();
    await this.release();
  }

  /** Gives the terminal to another program. */
  async lend<Result>(work: () => Promise<Result>): Promise<Result> {
    await this.release();
    process.stdout.write(CLEAR_SCREEN);
    return work().finally(() => {
      this.open();
      this.tui.requestRender(true);
    });
  }

  /** Never settles if the question is withdrawn. */
  ask(prompt: Prompt): Promise<string> {
    this.asking = { prompt, reply: deferred<string>() };
    return this.asking.reply.promise;
  }

  withdrawQuestion(): void {
    this.asking = undefined;
  }

  /** For a message that did not get through. */
  giveBack(text: string): void {
    this.editor.setText([text, this.editor.getExpandedText()].filter(Boolean).join("\n"));
  }

  private async release(): Promise<void> {
    clearInterval(this.ticking);
    // Late answers of the terminal would otherwise be typed into the shell.
    await this.tui.terminal.drainInput();
    this.tui.stop();
  }

  private render(width: number): string[] {
    const earlier = this.transcript.render(width);
    if (this.isClosing) return earlier;
    const above = this.asking ? promptLines(this.asking, width) : [];
    const live = [
      "",
      ...this.controls.status(width),
      ...above,
      ...this.editor.render(width),
      ...this.controls.footer(width),
    ];
    return [...earlier, ...fitted(live, width)];
  }

  private submit(text: string): void {
    const { asking } = this;
    const chosen = asking?.selected === undefined ? "" : (asking.prompt.choices[asking.selected]?.key ?? "");
    const reply = text.trim() || chosen;
    if (reply === "") return;
    if (asking && !/^\/[a-z]+(\s|$)/.test(reply)) {
      this.asking = undefined;
      asking.reply.resolve(reply);
      return;
    }
    this.editor.addToHistory(text);
    addToHistory(text);
    this.controls.onSubmit(text);
  }

  /** True if the editor is not to have it. */
  private handleKey(data: string): boolean {
    const { editor, controls, asking } = this;
    const draft = editor.getExpandedText();
    const step = (matchesKey(data, "down") && 1) || (matchesKey(data, "up") && -1) || 0;
    if (asking && step !== 0 && draft === "") {
      const count = asking.prompt.choices.length;
      asking.selected = ((asking.selected ?? (step > 0 ? -1 : 0)) + step + count) % count;
    } else if (matchesKey(data, "escape") && !editor.isShowingAutocomplete()) {
      if (controls.onEscape(draft.trim())) editor.setText("");
    } else if (matchesKey(data, "ctrl+c")) {
      if (draft === "") controls.onCtrlC();
      editor.setText("");
    } else if (matchesKey(data, "ctrl+d") && draft === "") controls.onLeave();
    else if (matchesKey(data, "ctrl+o")) this.transcript.toggleFolding();
    else if (matchesKey(data, "shift+tab")) controls.onTogglePlan();
    else return false;
    return true;
  }
}

function promptLines({ prompt: { title, choices, otherwise }, selected }: Asking, width: number): string[] {
  return [
    ...wrapped(title, width, { style: ["bold", "yellow"] }),
    ...choices.flatMap(({ key, label }, at) =>
      wrapped(label, width, {
        mark: `${at === selected ? "❯" : " "} ${key}  `,
        style: at === selected ? "cyan" : undefined,
      }),
    ),
    ...wrapped(`Type or pick (↑↓) one, or ${otherwise}. Then Enter.`, width, { style: "dim" }),
  ];
}
