/** What checkpoints leave out. A pattern that starts with `~/` is about the home folder, any other about the workspace. */
import ignore from "ignore";
import { displayPath } from "../../../shared/checkpoint/tree.js";
import type { TreeRules } from "./scan.js";

const HOME_CACHES = new Set([
  ".cache",
  ".npm/_cacache",
  ".npm/_logs",
  ".npm/_update-notifier-last-checked",
  ".cargo/registry/cache",
]);
const IN_HOME = /^(!?)~\//;
/** A matcher remembers every path that it was asked about, so it is replaced after so many. */
const PATHS_PER_MATCHER = 10_000;

export function workspaceExcluder(patterns: readonly string[]): TreeRules["isExcluded"] {
  return excluder(patterns.filter((pattern) => !IN_HOME.test(pattern)));
}

export function homeExcluder(patterns: readonly string[]): TreeRules["isExcluded"] {
  const own = excluder(
    patterns.filter((pattern) => IN_HOME.test(pattern)).map((pattern) => pattern.replace(IN_HOME, "$1/")),
  );
  return (path, isDirectory) => HOME_CACHES.has(path) || (own?.(path, isDirectory) ?? false);
}

function excluder(patterns: readonly string[]): TreeRules["isExcluded"] {
  if (patterns.length === 0) return undefined;
  const newMatcher = (): ignore.Ignore => ignore({ ignorecase: false, allowRelativePaths: true }).add(patterns);
  let matcher = newMatcher();
  let asked = 0;
  return (path, isDirectory) => {
    if (++asked % PATHS_PER_MATCHER === 0) matcher = newMatcher();
    return matcher.ignores(displayPath(path) + (isDirectory ? "/" : ""));
  };
}
