/**
 * Codex reads files with commands, and once it asks at all, it asks for each. This tells those that need no approval
 * while it plans. It guards against a model that forgets its mode, and whatever it does not know is asked for.
 */
import { parse } from "shell-quote";

const SEPARATORS = new Set(["&&", "||", "|", ";"]);
/** What the parser takes for plain words, and a shell does not. */
const UNPARSED = /[`\n{#]|\$(?![ '"]|p\b|$)|\s\$['"]/;
const HIDDEN_ERRORS = / 2>(&1|\/dev\/null)(?![^\s;|&])/g;

const READERS = [
  /^(cat|head|tail|nl|wc|ls|pwd|cd|echo|grep|cut|stat|diff|du|which)( |$)/,
  /^rg (?!.*--(pre|hostname-bin))/,
  /^find (?!.*-(delete|exec|ok|fprint|fls))/,
  /^sed -n [\d,$p;]+( [^- ]\S*)*$/,
  /^sort( -[nru]+)*$/,
  /^git (status|log|show|diff|blame|ls-files|rev-parse)(?!.*--(out|ext))( |$)/,
];

/** `command` is as Codex shows it: a shell, its flag, and the script in quotes. */
export function onlyReads(command: string): boolean {
  if (command.includes("${")) return false;
  const [shell, flag, script, ...rest] = parse(command, (name) => `$${name}`);
  if (shell !== "/bin/bash" || (flag !== "-lc" && flag !== "-c") || typeof script !== "string") return false;
  if (rest.length > 0 || UNPARSED.test(script)) return false;
  const commands: string[][] = [[]];
  for (const token of parse(script.replace(HIDDEN_ERRORS, ""), (name) => `$${name}`)) {
    if (typeof token === "string") commands.at(-1)?.push(token);
    else if ("pattern" in token) commands.at(-1)?.push(token.pattern);
    else if ("op" in token && SEPARATORS.has(token.op)) commands.push([]);
    else return false;
  }
  return commands.every((words) => READERS.some((reader) => reader.test(words.join(" "))));
}
