/** GitHub's Markdown. HTML stays text, only web links are followed, and an image is a link, so nothing is fetched. */
import { lazy, memo, type ReactNode } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";
import { Scrolling } from "../ui/scrolling.js";
import { Part } from "../ui/states.js";
import { Ansi } from "./ansi.js";
import { CodeBlock } from "./code.js";
import { piecesOf } from "./pieces.js";

const ChartBlock = lazy(() => import("../chart/block.js"));

/** A block of HTML is shown as text, so it needs a paragraph to stand in. */
function htmlAsParagraphs(): (root: { children: Array<{ type: string }> }) => void {
  return (root) => {
    root.children = root.children.map((node) =>
      node.type === "html" ? { type: "paragraph", children: [node] } : node,
    );
  };
}

const PLUGINS = [remarkGfm, htmlAsParagraphs];

export function WebLink({ href, children }: { href: string | null | undefined; children: ReactNode }): ReactNode {
  if (!href || !/^https?:\/\//i.test(href)) return children;
  return (
    <a href={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

const COMPONENTS: Components = {
  a: ({ href, children }) => <WebLink href={href}>{children}</WebLink>,
  img: ({ src, alt }) => <WebLink href={src}>{alt || src}</WebLink>,
  input: ({ checked }) => (
    <input type="checkbox" checked={checked} disabled aria-label={checked ? "Done" : "Not done"} />
  ),
  table: ({ children }) => (
    <Scrolling className="wide">
      <table>{children}</table>
    </Scrolling>
  ),
  pre: ({ node }) => {
    const code = node?.children[0];
    if (code?.type !== "element") return null;
    const text = code.children.map((child) => (child.type === "text" ? child.value : "")).join("");
    const language = /language-(\S+)/.exec(String(code.properties.className))?.[1];
    return language === "chart" ? (
      <Chart json={text} />
    ) : (
      <CodeBlock text={text.replace(/\n$/, "")} language={language} />
    );
  },
};

function Chart({ json }: { json: string }): ReactNode {
  return (
    <Part>
      <ChartBlock json={json} />
    </Part>
  );
}

const Piece = memo(function Piece({ text }: { text: string }): ReactNode {
  return (
    <ReactMarkdown remarkPlugins={PLUGINS} components={COMPONENTS}>
      {text}
    </ReactMarkdown>
  );
});

export function Markdown({ text }: { text: string }): ReactNode {
  return (
    <div className="prose">
      <Part meanwhile={<pre>{text}</pre>}>
        {piecesOf(text).map((piece, at) => (
          <Piece key={at} text={piece} />
        ))}
      </Part>
    </div>
  );
}

/** What a program printed. Of Markdown, only charts are drawn. */
export function Output({ text }: { text: string }): ReactNode {
  // As the address of a pull request is.
  if (/^https?:\/\/\S+\n?$/.test(text))
    return (
      <p className="prose">
        <WebLink href={text.trim()}>{text}</WebLink>
      </p>
    );
  return text.split(/^```chart\n([\s\S]*?)\n```$\n?/m).map((part, at) => {
    const key = `part ${at}`;
    if (at % 2 === 1) return <Chart key={key} json={part} />;
    return <Printed key={key} text={part} />;
  });
}

export function Printed({ text }: { text: string }): ReactNode {
  return (
    text.trim() !== "" && (
      <Scrolling className="output">
        <pre>
          <Ansi text={text.replace(/\n$/, "")} />
        </pre>
      </Scrolling>
    )
  );
}
