import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import GithubSlugger from "github-slugger";
import { marked } from "marked";
import { expect, it } from "vitest";
import { packageRoot } from "../../shared/base/programs.js";

const read = (path) => readFileSync(join(packageRoot, path), "utf8");
const exists = (path) => existsSync(join(packageRoot, path));
const filesIn = (folder) =>
  readdirSync(join(packageRoot, folder), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => relative(packageRoot, join(entry.parentPath, entry.name)));

function parse(path) {
  const slugger = new GithubSlugger();
  const page = { anchors: [], links: [], code: [] };
  marked.walkTokens(marked.lexer(read(path)), (token) => {
    if (token.type === "heading") page.anchors.push(slugger.slug(token.text));
    if (token.type === "link" || token.type === "image") page.links.push(token.href);
    if (token.type === "codespan") page.code.push(token.text);
  });
  return page;
}

const paths = ["README.md", ...filesIn("docs").filter((path) => path.endsWith(".md"))];
const pages = new Map(paths.map((path) => [path, parse(path)]));

/** Whether `path#anchor`, from the root, is there. */
function resolves(address) {
  const [path, anchor] = address.split("#");
  return exists(path) && (!anchor || Boolean(pages.get(path)?.anchors.includes(anchor)));
}

const linksOf = (path) =>
  pages
    .get(path)
    .links.filter((link) => !/^https?:/.test(link))
    .map((link) => (link.startsWith("#") ? path + link : join(dirname(path), link)));

it("has a file and a heading for every link", () => {
  const links = paths.flatMap((path) => linksOf(path).map((link) => ({ path, link })));
  expect(links.length).toBeGreaterThan(100);
  expect(links.filter(({ link }) => !resolves(link))).toEqual([]);
});

it("lists every page in its index", () => {
  const listed = ["docs/README.md", ...linksOf("docs/README.md")];
  expect(paths.filter((path) => dirname(path) === "docs" && !listed.includes(path))).toEqual([]);
});

it("names only source files and npm scripts that exist", () => {
  const { scripts } = JSON.parse(read("package.json"));
  const isStale = (code) =>
    /^(cli|deploy|schemas|scripts|services|shared|test)\/[a-z0-9./-]*$/.test(code)
      ? code !== "deploy/.env" && !exists(code)
      : /^npm run (bench|test):/.test(code) && !(code.split(" ")[2] in scripts);
  expect(paths.flatMap((path) => pages.get(path).code.filter(isStale))).toEqual([]);
});

it("has every page that a message or a comment names", () => {
  const named = ["cli", "deploy", "schemas", "scripts", "services", "shared"]
    .flatMap(filesIn)
    .flatMap((path) => read(path).match(/docs\/[a-z-]+\.md(#[a-z-]+)?/g) ?? []);
  expect(named.length).toBeGreaterThan(0);
  expect(named.filter((address) => !resolves(address))).toEqual([]);
});
