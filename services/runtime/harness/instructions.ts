/** What a harness is told besides the prompt: by the agent's settings, and by files that it reads as it starts. */
import { readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { AgentSettings } from "../../../schemas/agent.js";
import { computerPaths } from "../../../schemas/frames.js";
import { MiB } from "../../../schemas/limits.js";
import { workingFolderAndAbove } from "./working-folder.js";

const MARKDOWN = "Format your answers as Markdown.";
const CHARTS =
  "When a chart would make numbers clearer, call the create_chart tool of the turnkeep server: bar or bar-horizontal to " +
  "compare, line or area for change over time, pie or a stacked type for parts of a whole. Give flat rows with plain " +
  "numbers. It returns a fenced chart block: copy that into your answer exactly, and never write one yourself. " +
  'If the result starts with "Chart validation failed", correct what it names and call the tool again.';
const MAX_WATCHED_FILES = 2000;

export function addedInstructions({
  instructions,
  markdown,
  charts,
  subagents = {},
}: AgentSettings): string | undefined {
  const names = Object.keys(subagents).join(", ");
  // Codex delegates only where it is asked to.
  const delegation =
    names && `Delegate to these sub-agents where their descriptions fit, and wait for their answers: ${names}.`;
  return [instructions, markdown && MARKDOWN, charts && CHARTS, delegation].filter(Boolean).join("\n\n") || undefined;
}

/**
 * Notes the state of these files and folders of the workspace, and of what a CLAUDE.md imports. The result tells whether
 * they are still the same: if not, a harness that was kept alive would not act as a new one.
 */
export function watchFiles(names: readonly string[]): () => boolean {
  const before = describeFiles(names);
  return () => before !== undefined && describeFiles(names) === before;
}

/** Undefined where there are too many to tell. */
function describeFiles(names: readonly string[]): string | undefined {
  const folders = workingFolderAndAbove();
  const paths = new Set(folders.flatMap((folder) => names.map((name) => resolve(folder, name))));
  const states = [...folders];
  for (const path of paths) {
    if (paths.size > MAX_WATCHED_FILES) return undefined;
    try {
      const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
      if (stats?.isDirectory()) for (const name of readdirSync(path)) paths.add(`${path}/${name}`);
      if (!stats?.isFile()) continue;
      states.push(`${path} ${stats.ino} ${stats.size} ${stats.ctimeNs}`);
      if (!path.endsWith(".md") || path.includes("/skills/") || stats.size > MiB) continue;
      for (const [, name = ""] of readFileSync(path, "utf8").matchAll(/(?:^|\s)@(\S+)/g))
        paths.add(resolve(dirname(path), name.replace(/^~/, computerPaths.home)));
    } catch {
      states.push(`${path} is unreadable`);
    }
  }
  return states.join("\n");
}
