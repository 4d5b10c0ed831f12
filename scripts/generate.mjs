// `npm run generate`: writes what is drawn from schemas/ into docs/generated/. With --check it fails where that is stale.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { prepare, root } from "./prepare.mjs";

prepare();
const { z } = await import("zod");
const { subjects } = await import("../dist/schemas/subjects.js");
const { configJsonSchema } = await import("../dist/cli/config/problems.js");

const jsonSchema = (schema) => z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });
const json = (value) => `${JSON.stringify(value, null, 1)}\n`;
const files = new Map([["config.schema.json", json(configJsonSchema())]]);

function table(isPublic) {
  const rows = Object.entries(subjects)
    .filter(([, subject]) => Boolean(subject.public) === isPublic)
    .map(([name, { pattern, about, message, reply, stream }]) => {
      const link = (label, schema) => {
        const file = `${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}.${label}.json`;
        files.set(`messages/${file}`, `${JSON.stringify(jsonSchema(schema), null, isPublic ? 1 : 0)}\n`);
        return `[${label}](messages/${file})`;
      };
      const way = stream ? `stream \`${stream}\`` : reply ? "request and reply" : "publish";
      return `| \`${pattern}\` | ${way} | ${about} | ${[link("message", message), ...(reply ? [link("reply", reply)] : [])].join(", ")} |`;
    });
  return ["| subject | carried by | meaning | JSON Schema |", "|---|---|---|---|", ...rows].join("\n");
}

files.set(
  "subjects.md",
  `# Subjects

Every subject starts with \`turnkeep.<namespace>.\`. This page is written by \`npm run generate\`; [NATS](../nats.md) explains its use.

## For clients

${table(true)}

## Between services

${table(false)}
`,
);

const folder = join(root, "docs/generated");
mkdirSync(join(folder, "messages"), { recursive: true });
for (const [name, content] of files) {
  const path = join(folder, name);
  if (existsSync(path) && readFileSync(path, "utf8") === content) continue;
  if (process.argv.includes("--check")) {
    console.error(`docs/generated/${name} is stale. Run: npm run generate`);
    process.exitCode = 1;
  } else {
    writeFileSync(path, content);
  }
}
