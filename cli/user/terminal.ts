/** Results go to standard output, and all that is said about them to standard error. */
import { styleText } from "node:util";
import { MiB } from "../../schemas/limits.js";
import { head } from "../../shared/base/text.js";

const PROGRESS_MS = 1000;

/** An agent's text must not be able to move the cursor, hide a command that awaits approval, or set the clipboard. */
export function plain(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, "\ufffd");
}

export function oneLine(text: string, chars: number): string {
  const line = plain(text).replace(/\s+/g, " ").trim();
  return line.length > chars ? `${head(line, chars - 1)}…` : line;
}

/** For people it is made plain. A pipe gets it as it is. */
export function write(text: string): void {
  process.stdout.write(process.stdout.isTTY ? plain(text) : text);
}

export function print(line: string): void {
  process.stdout.write(`${plain(line)}\n`);
}

export function printJson(value: unknown): void {
  process.stdout.write(`${JSON.stringify(value)}\n`);
}

export type NoteStyle = "dim" | "red" | "yellow" | "green" | "cyan";

let takeNote: ((line: string, style?: NoteStyle) => void) | undefined;

/** For a program that has taken over the screen. */
export function redirectNotes(to: typeof takeNote): void {
  takeNote = to;
}

export function diffStyle(line: string): NoteStyle | undefined {
  if (/^(diff --git |index |--- ("?a\/|\/dev\/null)|\+\+\+ ("?b\/|\/dev\/null))/.test(line)) return "dim";
  return ({ "+": "green", "-": "red", "@": "cyan" } as const)[line[0] as "+" | "-" | "@"];
}

export function note(line: string, style?: NoteStyle): void {
  if (takeNote) takeNote(line, style);
  else
    process.stderr.write(
      `${style && process.stderr.isTTY && !process.env.NO_COLOR ? styleText(style, plain(line)) : plain(line)}\n`,
    );
}

/** For what another program prints, which need not come in whole lines. */
export function noteOutput(text: string): void {
  if (!takeNote) process.stderr.write(plain(text));
  else if (text.trim() !== "") takeNote(text.trimEnd());
}

export function printTable(titles: string[], rows: string[][]): void {
  const widths = titles.map((_, column) => Math.max(...[titles, ...rows].map((row) => row[column]?.length ?? 0)));
  for (const row of [titles, ...rows])
    print(
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    );
}

export function formatBytes(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < MiB ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / MiB).toFixed(1)} MiB`;
}

/** Passes bytes on, and says about once a second how many. */
export async function* withProgress(bytes: AsyncIterable<Uint8Array>, label: string): AsyncGenerator<Uint8Array> {
  let [total, saidAt] = [0, performance.now()];
  for await (const part of bytes) {
    total += part.length;
    if (performance.now() - saidAt > PROGRESS_MS) {
      saidAt = performance.now();
      note(`  ${label} ${formatBytes(total)}`, "dim");
    }
    yield part;
  }
}

export async function copyOut(body: AsyncIterable<Uint8Array>): Promise<void> {
  const decoder = new TextDecoder();
  for await (const bytes of body) {
    const shown = process.stdout.isTTY ? plain(decoder.decode(bytes, { stream: true })) : bytes;
    if (await new Promise((done) => process.stdout.write(shown, done))) return;
  }
}
