// What the console makes of events and of a session's history. None of it needs a browser.
import fc from "fast-check";
import { createElement } from "react";
import { renderToStaticMarkup } from "react-dom/server";
import Markdown from "react-markdown";
import remarkGfm from "remark-gfm";
import { expect, test } from "vitest";
import { standingOf } from "../../services/console/fold/history.js";
import { fold, MAX_PASSAGE_CHARS, NO_EVENTS } from "../../services/console/fold/transcript.js";
import { piecesOf } from "../../services/console/text/pieces.js";
import { transcriptOf } from "../../shared/session/run-record.js";

const SEEDED = { seed: 26, numRuns: 200 };
const UNSET = { result: null, tool_call_error: null, requires_confirmation: null, confirmed: null };
const toolOf = (id, fields = {}) => ({ tool_call_id: id, tool_name: "Bash", tool_args: {}, ...UNSET, ...fields });
const notice = (name, details) => ({ event: "CustomEvent", name, message: name, details });
const said = (content) => ({ event: "RunContent", content });
const numbered = (events) => events.map((event, event_index) => ({ ...event, event_index }));

const id = fc.constantFrom("a", "b", "c");
const anyEvent = fc.oneof(
  { arbitrary: fc.string({ maxLength: 4 }).map(said), weight: 5 },
  fc.string({ maxLength: 4 }).map((reasoning_content) => ({ ...said(""), reasoning_content })),
  id.map((one) => ({ event: "ToolCallStarted", tool: toolOf(one) })),
  id.map((one) => ({ event: "ToolCallCompleted", tool: toolOf(one, { result: "out" }) })),
  id.map((one) => ({ event: "RunPaused", tools: [toolOf(one, { requires_confirmation: true })] })),
  fc
    .tuple(id, fc.boolean())
    .map(([one, confirmed]) => ({ event: "RunContinued", tools: [toolOf(one, { confirmed })] })),
  fc
    .tuple(fc.constantFrom("turn_continued", "model_retry"), fc.nat(30))
    .map(([name, undone_from]) => notice(name, { undone_from })),
  fc
    .tuple(fc.constantFrom("turn_steered", "steering_delivered"), fc.nat(3))
    .map(([name, number]) => notice(name, { number })),
  fc.constantFrom(
    { event: "RunStarted", model_provider: "Anthropic" },
    { event: "RunCancelled" },
    { event: "FromALaterRelease" },
  ),
);
const anyRun = fc.array(anyEvent, { maxLength: 40, size: "max" }).map(numbered);

test("a reload at any event changes nothing, then or later", () => {
  const property = fc.property(anyRun, (events) => {
    const live = [NO_EVENTS];
    for (const event of events) live.push(fold(live.at(-1), [event]));
    const shown = (state) => JSON.stringify([state.items, state.waiting, state.ending]);
    for (const [count, state] of live.entries()) {
      const reloaded = fold(NO_EVENTS, events.slice(0, count));
      expect(shown(reloaded)).toBe(shown(state));
      expect(shown(fold(reloaded, events.slice(count)))).toBe(shown(live.at(-1)));
    }
  });
  fc.assert(property, SEEDED);
});

test("the text that is shown is the text of the run's record, and no two items share a key", () => {
  const property = fc.property(anyRun, (events) => {
    const { items } = fold(NO_EVENTS, events);
    expect(items.flatMap((item) => (item.kind === "text" ? item.text : [])).join("")).toBe(
      transcriptOf(events).content,
    );
    expect(new Set(items.map(({ key }) => key)).size).toBe(items.length);
  });
  fc.assert(property, SEEDED);
});

test("an interruption takes back what followed the save point, and leaves one line", () => {
  const events = [
    said("kept "),
    { event: "ToolCallStarted", tool: toolOf("a") },
    said("lost"),
    { event: "ToolCallCompleted", tool: toolOf("a", { result: "lost too" }) },
    notice("turn_continued", { undone_from: 2, reason: "worker_lost" }),
    said("goes on"),
  ];
  expect(fold(NO_EVENTS, numbered(events)).items).toMatchObject([
    { text: "kept " },
    { state: "interrupted" },
    { kind: "notice" },
    { text: "goes on" },
  ]);
});

test("a passage keeps its end, and counts what it leaves out", () => {
  const [item] = fold(NO_EVENTS, numbered([said("x".repeat(MAX_PASSAGE_CHARS)), said("end")])).items;
  expect([item.dropped, item.text.length, item.text.slice(-4)]).toEqual([3, MAX_PASSAGE_CHARS, "xend"]);
});

test("a rewind undoes turns, a later one brings them back, and a keep takes stopped work in", () => {
  const rewind = (number, target) => ({ number, kind: "rewind", target });
  const standings = (moves) =>
    [1, 2, 3].map((number) =>
      standingOf({ number, status: number === 2 ? "ERROR" : "COMPLETED", has_stopped_work: number === 2 }, moves),
    );
  expect(standings([rewind(4, 1)])).toEqual(["stands", "set-aside", "undone"]);
  expect(standings([rewind(4, 1), rewind(5, 3)])).toEqual(["stands", "set-aside", "stands"]);
  const kept = [rewind(4, 2), { number: 5, kind: "keep", target: 2 }];
  expect(standings(kept)).toEqual(["stands", "kept", "undone"]);
  expect(standings([...kept, rewind(6, 1)])).toEqual(["stands", "set-aside", "undone"]);
});

test("long Markdown reads the same in pieces as whole", () => {
  const html = (text) =>
    renderToStaticMarkup(createElement(Markdown, { remarkPlugins: [remarkGfm] }, text)).replaceAll(">\n<", "><");
  const block = fc.constantFrom(
    "word ".repeat(300),
    "# Title",
    "1. one",
    "   inside",
    "- item",
    "```",
    "````js",
    "~~~",
    "> quote",
    "**Bold** start",
    "`code` start",
    "```html\n<!-- a\n\n[name]: b\n```",
    "a | b\n-|-\n1 | 2",
  );
  let cuts = 0;
  const property = fc.property(fc.array(block, { minLength: 20, maxLength: 30 }), (blocks) => {
    const pieces = piecesOf(blocks.join("\n\n"));
    cuts += pieces.length - 1;
    expect(pieces.map(html).join("")).toBe(html(blocks.join("\n\n")));
  });
  fc.assert(property, { ...SEEDED, numRuns: 60 });
  expect(cuts).toBeGreaterThan(5);
});
