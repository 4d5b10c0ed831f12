// One real Chromium for a test file. A page that breaks its policy, throws or calls another origin fails its test.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { findProgram } from "../../cli/private/install.js";

/** The headless shell draws pages as Chromium does, without the window that costs more than most pages. */
export const BROWSER =
  ["chromium-headless-shell", "chromium", "google-chrome"].find((name) => findProgram(name)) ?? "chromium";
export const DESKTOP = { viewport: { width: 1360, height: 860 } };
export const PHONE = { viewport: { width: 390, height: 720 }, isMobile: true, hasTouch: true };

const AXE = createRequire(import.meta.url).resolve("axe-core/axe.min.js");

/**
 * Gives `visit(url, place, device)`. Each visit has a profile of its own, and `page.anotherTab()` shares it.
 * A device's `script` runs in each page before the console does.
 */
export function useBrowser() {
  const running = {};
  beforeAll(async () => {
    const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
    running.browser = await chromium.launch({ executablePath: findProgram(BROWSER), args });
  });
  afterAll(() => running.browser?.close());

  return async (url, place = {}, { script, ...device } = DESKTOP) => {
    const context = await running.browser.newContext({ reducedMotion: "reduce", ...device });
    context.setDefaultTimeout(60_000);
    if (script) await context.addInitScript(script);
    const faults = [];
    const isPreview = (request) => new URL(request.url()).hostname.endsWith(".localhost");
    context.on("weberror", (error) => faults.push(error.error().stack));
    context.on("console", (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()));
    context.on(
      "request",
      (request) => new URL(request.url()).origin === url || isPreview(request) || faults.push(request.url()),
    );
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    const openTab = async (at) => {
      const page = withHabits(await context.newPage(), url);
      await page.open(at);
      return Object.assign(page, { faults, anotherTab: openTab });
    };
    return openTab(place);
  };
}

/** Chromium drops its requests when another test adds a Docker network. A page that loses a script so stays blank. */
function loaderOf(page) {
  const reload = page.reload.bind(page);
  let hasLost = false;
  page.on("requestfailed", (request) => {
    const isPart = ["script", "stylesheet"].includes(request.resourceType());
    hasLost ||= isPart && request.failure().errorText.includes("ERR_NETWORK_CHANGED");
  });
  return async (load = reload) => {
    hasLost = false;
    let response = await load();
    for (let reloads = 0; hasLost && reloads < 5; reloads++) {
      hasLost = false;
      response = await reload();
    }
    return response;
  };
}

function withHabits(page, url) {
  const loadWhole = loaderOf(page);
  return Object.assign(page, {
    open: (place) => loadWhole(() => page.goto(`${url}/console#${new URLSearchParams(place)}`)),
    reload: () => loadWhole(),
    press: (name) => page.getByRole("button", { name, exact: true }).click(),
    confirm: (name) => page.getByRole("dialog").getByRole("button", { name, exact: true }).click(),
    follow: (name) => page.getByRole("link", { name, exact: true }).click(),
    see: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
    field: (name) => page.getByLabel(name, { exact: true }),
    region: (name) => page.getByRole("region", { name, exact: true }),
    turn: (number) => page.getByRole("article", { name: `turn ${number}`, exact: true }),
    send: async (message, agent = undefined) => {
      if (agent) await page.field("Agent").selectOption({ label: agent });
      await page.field("Message").fill(message);
      // It refuses to send until it knows the session's agent.
      await page.field("Agent").locator("option", { hasText: /^…$/ }).waitFor({ state: "detached" });
      await page.keyboard.press("Enter");
    },
    /** Fails on whatever the accessibility checker calls serious, and on a page that is wider than its screen. */
    expectAccessible: async () => {
      if (!(await page.evaluate("'axe' in window"))) await page.evaluate(readFileSync(AXE, "utf8"));
      const { violations } = await page.evaluate("axe.run({ iframes: false, resultTypes: ['violations'] })");
      const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
      expect(serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)).toEqual([]);
      expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(page.viewportSize().width);
    },
  });
}

/** The text of what `locator` finds, once it is as expected. */
export const textOf = (locator) =>
  expect.poll(async () => (await locator.allTextContents()).join("|"), { interval: 100 });
