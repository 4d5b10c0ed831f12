// Follows docs/tutorial.md as a reader does: its `sh` blocks are typed, and its `text` blocks must be printed.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { marked } from "marked";
import { expect, onTestFinished } from "vitest";
import { packageRoot } from "../../shared/base/programs.js";
import { CLI } from "../support/deployment.js";

/** The lines must come in their order. Others may stand between them, and `…` is any text. */
function patternOf(shown) {
  const escaped = shown.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/ ?… ?/g, ".*");
  return new RegExp(escaped.replaceAll("\n", "[^]*?"));
}

/** A reader's home, with `turnkeep` on the path, and a checkout. The tests' own may be an export with no history. */
function prepareReader(home, url) {
  const [bin, checkout] = [join(home, "bin"), join(home, "turnkeep")];
  for (const folder of [bin, checkout]) mkdirSync(folder, { recursive: true });
  writeFileSync(join(bin, "turnkeep"), `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`, { mode: 0o755 });
  writeFileSync(join(home, ".gitconfig"), "[user]\nname = reader\nemail = reader@example.com\n");
  const env = { HOME: home, PATH: `${bin}:${process.env.PATH}`, TURNKEEP_URL: url };
  const commit = 'git init -q; git --work-tree="$0" add -A; git commit -qm Turnkeep';
  execFileSync("sh", ["-ec", commit, packageRoot], { cwd: checkout, env });
  return { env, checkout };
}

/** `url` stands for the first block, `npm start`. Returns all that was printed, by command. */
export async function followTutorial(home, url) {
  const page = readFileSync(join(packageRoot, "docs/tutorial.md"), "utf8");
  const [start, ...blocks] = marked.lexer(page).filter(({ type }) => type === "code");
  expect(start.text).toBe("npm start -- --model scripted");
  const { env, checkout } = prepareReader(home, url);
  const whereabouts = join(home, "cwd");
  writeFileSync(whereabouts, checkout);
  const printed = new Map();
  const running = [];
  let screen = "";

  for (const { lang, text } of blocks) {
    if (lang === "sh") {
      screen = "";
      const script = `exec 2>&1; cd "$(cat "$0")"\n${text}\npwd > "$0"`;
      const shell = spawn("sh", ["-ec", script, whereabouts], { env, stdio: ["ignore", "pipe", "ignore"] });
      onTestFinished(() => void shell.kill());
      printed.set(text, "");
      shell.stdout.setEncoding("utf8").on("data", (output) => {
        screen += output;
        printed.set(text, printed.get(text) + output);
      });
      running.push({ text, closed: once(shell, "close") });
      // The reader leaves this one running, and types the next block in another terminal.
      if (text.includes("sleep 600")) continue;
      for (const { text: command, closed } of running.splice(0).reverse())
        expect((await closed)[0], `${command}\n${printed.get(command)}`).toBe(0);
    } else if (running.length > 0) await expect.poll(() => screen).toMatch(patternOf(text));
    else expect(screen).toMatch(patternOf(text));
  }
  return printed;
}
