/** The ignore rules that hold in a folder but are not written inside it. They become the workspace's `.git/info/exclude`. */
import { existsSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import ignore from "ignore";
import { type ByteString, displayPath } from "../../../shared/checkpoint/tree.js";
import { type Git, joined, lines } from "./run-git.js";

export function readIfThere(file: string): ByteString {
  return existsSync(file) && statSync(file).isFile() ? readFileSync(file, "latin1").replace(/^\xef\xbb\xbf/, "") : "";
}

/** The file that a setting such as `core.excludesFile` names, or git's default for it. */
export async function personalFile(git: Git, setting: string, name: string): Promise<string> {
  const set = await git.ask(["config", "--path", setting]);
  const configFolder = process.env.XDG_CONFIG_HOME || join(homedir(), ".config");
  return set ? resolve(git.folder, displayPath(set)) : join(configFolder, "git", name);
}

/** Weakest first, as git ranks them: the user's own, the repository's, then each `.gitignore` above the folder. */
export async function outerIgnoreRules(git: Git): Promise<ByteString> {
  const [personal, place] = await Promise.all([
    personalFile(git, "core.excludesFile", "ignore"),
    git.ask(["rev-parse", "--path-format=absolute", "--git-path", "info/exclude", "--show-prefix"]),
  ]);
  const [own, prefix = ""] = lines(place ?? "");
  if (!own || (prefix && (await git.ask(["check-ignore", "-q", "."])) !== undefined))
    return `${readIfThere(personal)}\n`;
  const names = lines(prefix, "/");
  const sources = [personal, displayPath(own)].map((file) => ({ file, way: names }));
  for (const depth of names.keys())
    sources.push({ file: join(git.folder, "../".repeat(names.length - depth), ".gitignore"), way: names.slice(depth) });
  return joined(sources.flatMap(({ file, way }) => lines(readIfThere(file)).flatMap((rule) => seenFrom(way, rule))));
}

/** What a rule means inside the folder that `way` leads down to. */
function seenFrom(way: readonly ByteString[], rule: ByteString): ByteString[] {
  const [, negation = "", pattern = "", end = ""] = /^(!?)(.*?)(\/? *\r?)$/s.exec(rule) ?? [];
  if (way.length === 0 || rule.startsWith("#") || !pattern.includes("/")) return [rule];
  const rests = remainders(pattern.replace(/^\//, "").split("/"), way);
  return [...new Set(rests.map((rest) => `${negation}/${rest.join("/")}${end}`))];
}

function remainders(globs: readonly string[], way: readonly ByteString[]): Array<readonly string[]> {
  const [[glob, ...laterGlobs], [name, ...laterNames]] = [globs, way];
  if (glob === undefined) return [];
  if (name === undefined) return [globs];
  if (glob === "**") return [...remainders(laterGlobs, way), ...remainders(globs, laterNames)];
  const matches = ignore({ ignorecase: false, allowRelativePaths: true }).add(`/${glob}`).ignores(name);
  return matches ? remainders(laterGlobs, laterNames) : [];
}
