// How the console's speed depends on size: npm run bench:console
import { afterAll, expect, test } from "vitest";
import { interleave, quantile, Report } from "../bench/report.mjs";
import { cancel } from "../http/support.js";
import { newId } from "../support/http.js";
import { DESKTOP } from "./browser.js";
import { useConsole } from "./stack.js";

const ROUNDS = { rounds: 7, warmUp: 1 };
/** Sentences that are there before the typing begins. */
const HEAD_START = 150;
const { deployment, open, sessionWith } = useConsole();
const report = new Report();
afterAll(() => report.printVerdicts());

/** From a blank page until `selector` is there, by the page's own clock. The browser has the console's files. */
async function opening(page, place, selector) {
  await page.goto("about:blank");
  await page.open(place);
  const shownAt = await page.waitForFunction((wanted) => document.querySelector(wanted) && performance.now(), selector);
  return shownAt.jsonValue();
}

test("opening a session", async () => {
  const withTurns = (count) => sessionWith(...Array.from({ length: count }, () => "seq 20"));
  const [short, long] = [await withTurns(10), await withTurns(500)];
  const page = await open();
  const lastOf = (number) => `[aria-label="turn ${number}"] .output`;
  const { few, many } = await interleave(ROUNDS, {
    few: () => opening(page, { session: short }, lastOf(9)),
    many: () => opening(page, { session: long }, lastOf(499)),
  });
  report.compare("500 turns ÷ 10 turns", report.times("500 turns", many) / report.times("10 turns", few), {
    atMost: 2,
  });
});

test("opening a diff", async () => {
  const withFiles = (count) =>
    sessionWith(`for n in $(seq ${count}); do mkdir -p d$((n / 20)); seq $n $((n + 30)) > d$((n / 20))/f$n.py; done`);
  const [small, large] = [await withFiles(20), await withFiles(2000)];
  const page = await open();
  const { few, many } = await interleave(ROUNDS, {
    few: () => opening(page, { session: small, view: "changes" }, ".diff-code"),
    many: () => opening(page, { session: large, view: "changes" }, ".diff-code"),
  });
  report.compare("2,000 files ÷ 20 files", report.times("2,000 files", many) / report.times("20 files", few), {
    atMost: 2,
  });
});

test("typing while a turn streams", async () => {
  const session = newId();
  await deployment.complete("claude", session, "Hello");
  const page = await open({ session }, { ...DESKTOP, reducedMotion: "no-preference" });
  await page.turn(0).locator(".prose").waitFor();
  await page.evaluate(() => {
    window.delays = [];
    addEventListener("keydown", ({ timeStamp }) =>
      requestAnimationFrame(() => setTimeout(() => window.delays.push(performance.now() - timeStamp))),
    );
  });
  const type = async () => {
    await page.field("Message").fill("");
    await page.keyboard.type("the quick brown fox ".repeat(6), { delay: 60 });
    return page.evaluate("delays.splice(0)");
  };
  await type();
  const idle = await type();

  // The worst case: one paragraph, which is parsed whole each time that it is drawn.
  const sentence = "@say Some **bold** words, a `name` and a [link](https://example.com) in a sentence. \n";
  const script = sentence.repeat(HEAD_START) + `${sentence}@wait 0.05\n`.repeat(900);
  const run = await deployment.submit("claude", session, script);
  const words = page.turn(1).locator(".prose strong");
  await words.nth(HEAD_START).waitFor();
  const before = await words.count();
  const streaming = await type();
  const arrived = report.figure("sentences that were drawn meanwhile", (await words.count()) - before, "");
  expect(arrived).toBeGreaterThan(0);
  await cancel(deployment, run);
  report.compare("key to paint, streaming ÷ idle", report.times("streaming", streaming) / report.times("idle", idle), {
    atMost: 2,
  });
  report.compare("the same at the 95th percentile", quantile(streaming, 0.95) / quantile(idle, 0.95));
});
