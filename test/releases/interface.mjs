// What programs may rely on, read from any built checkout in the same way.
import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { z } from "zod";

const output = async (program, args, options) => (await promisify(execFile)(program, args, options)).stdout;

/** `url` is that of the checkout's running gateway. */
export async function describeInterface(checkout, url) {
  const { subjects } = await import(join(checkout, "dist/schemas/subjects.js"));
  const { configJsonSchema } = await import(join(checkout, "dist/cli/config/problems.js"));
  const jsonSchema = (schema) => schema && z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });
  const messages = Object.values(subjects).map(({ pattern, message, reply }) => [
    pattern,
    { message: jsonSchema(message), reply: jsonSchema(reply) },
  ]);
  return {
    messages: Object.fromEntries(messages),
    openapi: await (await fetch(`${url}/openapi.json`)).json(),
    configuration: configJsonSchema(),
    commands: describeCommands(await helpPages(checkout), []),
    client: await describeClient(checkout),
  };
}

/** Every command's help, by its words. One start of the program gives them all. */
async function helpPages(checkout) {
  const preload = join(import.meta.dirname, "print-help-pages.mjs");
  return JSON.parse(await output(process.execPath, ["--import", preload, join(checkout, "dist/cli/main.js")]));
}

/** By each command's words: its arguments, and for each spelling of a flag its value and its choices. */
function describeCommands(pages, words) {
  const [usage, ...sections] = pages[words.join(" ")].split(/\n(?=\S)/);
  const entriesOf = (section) => section.split(/\n {2}(?=\S)/).slice(1);
  const choicesIn = (text) => /\(choices:([^)]*)\)/.exec(text)?.[1].match(/(?<=")[\w-]+(?=")/g) ?? null;

  const command = { arguments: usage.match(/[<[](?!options|command\])[^>\]]+[>\]]/g) ?? [], choices: null, flags: {} };
  const all = { [["turnkeep", ...words].join(" ")]: command };
  for (const section of sections) {
    if (section.startsWith("Arguments:")) {
      command.choices = choicesIn(section);
    } else if (section.startsWith("Options:")) {
      for (const entry of entriesOf(section)) {
        const [, spellings, value = ""] = /^(-[\w-]+(?:, -[\w-]+)?)(?: ([<[]))?/.exec(entry);
        for (const flag of spellings.split(", ")) command.flags[flag] = { value, choices: choicesIn(entry) };
      }
    } else if (/^\w+:\n/.test(section) && !section.startsWith("Example")) {
      for (const name of entriesOf(section).map((entry) => /^[\w-]+/.exec(entry)[0]))
        if (name !== "help") Object.assign(all, describeCommands(pages, [...words, name]));
    }
  }
  return all;
}

/** By each exported name: the declarations of its public members. */
async function describeClient(checkout) {
  const folder = mkdtempSync(join(tmpdir(), "turnkeep-declarations-"));
  try {
    const flags = ["--declaration", "--emitDeclarationOnly", "--noCheck", "--removeComments", "--outDir", folder];
    await output(join(checkout, "node_modules/.bin/tsc"), flags, { cwd: checkout });
    const index = readFileSync(join(folder, "shared/client/index.d.ts"), "utf8");
    const declared = ["shared/client", "shared/components"]
      .flatMap((part) => readdirSync(join(folder, part)).map((file) => readFileSync(join(folder, part, file), "utf8")))
      .join("\n");
    const names = [...index.matchAll(/\{([^}]*)\}/g)].flatMap(([, list]) => list.match(/\w+(?=\s*(?:,|$))/g));
    return Object.fromEntries(names.sort().map((name) => [name, membersOf(name, declared)]));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

function membersOf(name, declared) {
  const ownFunction = new RegExp(`^export declare function ${name}(\\(.*);$`, "m").exec(declared);
  if (ownFunction) return { "()": ownFunction[1] };
  const [, body = ""] =
    new RegExp(`^export (?:interface|declare class) ${name}\\b.*\\{\n([^]*?)^\\}`, "m").exec(declared) ?? [];
  const members = body.replace(/\n {5,}|\n {4}(?=\})/g, " ").matchAll(/^ {4}(?:readonly |get )?(\w+)([?:(<].*);$/gm);
  return Object.fromEntries(
    [...members].filter(([, key]) => key !== "constructor").map(([, key, type]) => [key, type]),
  );
}
