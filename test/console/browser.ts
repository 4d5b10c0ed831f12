// One real Chromium for a test file. A page that breaks its policy, throws or calls another origin fails its test.
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { findProgram } from "../../cli/private/install.js";

export const BROWSER = findProgram("google-chrome") && !findProgram("chromium") ? "google-chrome" : "chromium";

export function useBrowser() {
  const running = {};
  beforeAll(async () => {
    const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
    running.browser = await chromium.launch({ executablePath: findProgram(BROWSER), args });
    running.context = await running.browser.newContext({ viewport: { width: 1360, height: 860 } });
    running.context.setDefaultTimeout(60_000);
  });
  afterAll(() => running.browser?.close());

  return async (url, place = {}) => {
    const page = await running.context.newPage();
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()));
    page.on("request", (request) => new URL(request.url()).origin !== url && faults.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(`${url}/console#${new URLSearchParams(place)}`);
    return Object.assign(page, {
      faults,
      press: (name) => page.getByRole("button", { name, exact: true }).click(),
      follow: (name) => page.getByRole("link", { name, exact: true }).click(),
      see: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
      turn: (number) => page.getByRole("article", { name: `turn ${number}`, exact: true }),
      send: async (message) => {
        await page.getByLabel("Message").fill(message);
        await page.keyboard.press("Enter");
      },
    });
  };
}

/** The text of what `locator` finds, once it is as expected. */
export const textOf = (locator) =>
  expect.poll(async () => (await locator.allTextContents()).join("|"), { interval: 150 });
