// The queue, schedules, the board and accounts, in a real browser against a real deployment.
import { describe, expect, test } from "vitest";
import { cancel, got, sendJson, startIssuer } from "../http/support.js";
import { gate } from "../support/gate.js";
import { newId } from "../support/http.js";
import { hasProgram } from "../support/needs.js";
import { KEY } from "../team/support.js";
import { BROWSER, textOf } from "./browser.js";
import { useConsole } from "./stack.js";

describe.runIf(hasProgram(BROWSER))("the console", () => {
  const { deployment, visit, open } = useConsole();

  test("holds the queue's rows still under the pointer, reaches the oldest, and shows spend and the audit", async () => {
    const [held, session] = [gate(), newId()];
    const failed = await deployment.run("shell", newId(), "exit 3");
    const running = await deployment.submit("shell", session, held.wait);
    const queued = await deployment.submit("shell", session, "echo next");
    await held.reached();
    const page = await open({ view: "queue" });
    const [{ id }] = await got(deployment, "/workers");
    await textOf(page.getByRole("table", { name: "Workers" })).toContain(id);
    await textOf(page.locator(".figures")).toMatch(/Queued1.*Running1/);
    const stop = page.field(`Stop: ${queued.run_id}`);
    await stop.hover();
    await page.see("Rows keep their places");
    const place = await stop.boundingBox();
    const later = await deployment.submit("shell", session, "echo later");
    await textOf(page.locator(".figures")).toContain("Queued2");
    await page.mouse.click(place.x + 5, place.y + 5);
    expect((await deployment.ended(queued)).status).toBe("CANCELLED");
    await textOf(page.locator(".jobs tbody tr").first()).toMatch(/echo nextStopped/);
    await cancel(deployment, running);
    expect((await deployment.ended(later)).status).toBe("COMPLETED");

    await page.press(`Run again: ${failed.run_id}`);
    await page.see("as turn 1 of its session");
    await expect
      .poll(async () => (await got(deployment, `/sessions/${failed.session_id}/runs`))[1].status)
      .toBe("ERROR");
    await page.press(`Run again: ${failed.run_id}`);
    await page.see("It has run again already, as turn 1 of its session: failed.");
    await page.field("Order").selectOption("asc");
    const [oldest] = (await got(deployment, "/queue/jobs?sort_order=asc")).data;
    await textOf(page.locator(".jobs tbody tr").first()).toContain(oldest.payload.input);
    await page.expectAccessible();

    await page.follow("Spend");
    await textOf(page.getByRole("table", { name: "Usage" })).toContain("shell");
    await textOf(page.locator(".chart figcaption")).toMatch(/by day\|.* by agent/);
    await page.follow("Audit log");
    await page.field("Session").fill(session);
    await page.press("Filter");
    await textOf(page.locator("tbody code")).toBe("run.submitted|run.submitted|run.submitted");
  });

  test("makes a schedule, runs it now, and turns it off", async () => {
    const page = await open({ view: "schedules" });
    await page.press("New schedule");
    await page.field("Name").fill("nightly");
    await page.field("When, as in cron").fill("every night");
    await page.field("Agent").selectOption({ label: "shell" });
    await page.field("Prompt").fill("echo on time");
    await page.confirm("Save");
    await textOf(page.getByRole("alert")).toMatch(/cron/i);
    await page.field("When, as in cron").fill("0 3 29 2 *");
    await page.confirm("Save");
    await page.press("Turn off: nightly");
    await textOf(page.locator("tbody .badge")).toBe("off");
    await page.press("Turn on: nightly");
    await page.press("Run now: nightly");
    await page.follow("Session");
    await textOf(page.locator(".transcript")).toBe("on time");
  });

  test("takes a project's Task from its proposal through review to done, and archives and restores it", async () => {
    const page = await open({ view: "board" });
    await page.press("Add a product");
    await page.field("Name").fill("Shop");
    await page.field("Repository").fill("https://name:secret@forge.test/shop");
    await page.confirm("Create");
    await textOf(page.getByRole("alert")).toContain("must have no user or password");
    await page.field("Repository").fill("");
    await page.confirm("Create");
    await page.see("No repository");
    await textOf(page.field("Product").locator("option")).toBe("The whole company|Shop");
    await page.press("New task");
    await page.field("Title").fill("Add a price");
    await page.confirm("Propose");
    await textOf(page.region("Needs a person")).toMatch(/Add a price.*to accept/);

    await page.follow("Projects");
    await page.press("New project");
    await page.field("Name").fill("Launch");
    await page.field("Target date").fill("2031-03-01");
    await page.confirm("Propose");
    await page.press("Activate: Launch");
    await textOf(page.locator("tbody tr")).toMatch(/^LaunchactivenoneMar 1, 2031/);

    await page.follow("Tasks");
    await page.region("Backlog").getByRole("link").click();
    await page.press("Edit");
    await page.field("Brief").fill("echo 5 >> price");
    await page.field("In the project").selectOption({ label: "Launch" });
    await page.confirm("Save");
    await page.see("In the project Launch");
    await page.press("Accept");
    await page.field("Agent").selectOption({ label: "shell" });
    await page.confirm("Accept and start");
    await textOf(page.region("price").locator(".diff-code-insert")).toBe("5");
    await page.press("Send back");
    await page.field("Reason").fill("Once more");
    await page.confirm("Send back and start");
    await textOf(page.region("price").locator(".diff-code-insert")).toBe("5|5");
    await textOf(page.region("History")).toContain("Ready Once more");
    await page.press("Mark as done");
    await page.press("Archive: Add a price");
    await page.confirm("Archive");
    await page.field("Restore: Add a price").waitFor();
    await page.follow("Back to the board");
    await textOf(page.region("Done")).toBe("Done 0");
    await page.press("Show archived");
    await textOf(page.region("Done")).toContain("Add a pricearchived");
    await page.expectAccessible();
    await page.region("Done").getByRole("link").click();
    await page.press("Restore: Add a price");
    await page.follow("Launch");
    await textOf(page.region("Done")).toBe("Done 1Add a priceshell");
  });

  test("keeps what was typed if a playbook has changed meanwhile, and pages the decisions", async () => {
    const write = (content, expected_version) =>
      sendJson(deployment, "PUT", "/company/wiki/style.md", { content, expected_version });
    await write("First", 0);
    for (let number = 1; number <= 20; number++)
      await sendJson(deployment, "POST", "/company/decisions", { decision: `Number ${number}` });
    const page = await open({ view: "board", tab: "playbook" });
    await page.press("Edit");
    await write("Second", 1);
    await page.field("Markdown").fill("Sell *bicycles*");
    await page.confirm("Save");
    await textOf(page.getByRole("alert")).toMatch(/version/);
    expect(await page.field("Markdown").inputValue()).toBe("Sell *bicycles*");
    await page.keyboard.press("Escape");
    await page.field("Version").selectOption({ label: "Version 1" });
    await textOf(page.locator("article .prose")).toBe("First");
    await page.press("Edit");
    await page.field("Markdown").fill("Sell *bicycles*");
    await page.confirm("Save");
    await textOf(page.getByRole("article", { name: "style.md" })).toMatch(/^Version 3.*Sell bicycles/);

    await page.follow("Decisions");
    await page.press("New decision");
    await page.field("Decision").fill("No tandems");
    await page.field("Reasoning").fill("Too *long*");
    await page.confirm("Log it");
    await textOf(page.getByRole("article").first()).toMatch(/^No tandems.*ReasoningToo long$/);
    await page.press("Older");
    await textOf(page.getByRole("article")).toMatch(/^Number \d+[^|]*$/);
  });

  test("shows each user only their own sessions, drafts, tokens and credentials, and what is shared with them", async () => {
    const issuer = await startIssuer();
    const { url } = await deployment.start("gateway", {
      gateway: { jwt: { jwks_url: issuer.jwks_url } },
      credentials: { key: KEY },
      models: { openai: { own_credentials: "optional" } },
    });
    const session = newId();
    await deployment.complete("shell", session, "echo mine", { user_id: "one" });
    const scopes = ["agents:read", "agents:run", "sessions:read", "sessions:write"];
    const page = await visit(url, { session });
    const signIn = async (token) => {
      await page.field("Access token").fill(token);
      await page.press("Sign in");
    };
    const switchTo = async (sub) => {
      const expired = await issuer.sign({ sub, scopes, exp: 1 });
      await page.evaluate((token) => sessionStorage.setItem("turnkeep.token", token), expired);
      await page.field("Search sessions").fill(sub);
      await textOf(page.getByRole("alert")).toMatch(/expired/i);
      await signIn(await issuer.sign({ sub, scopes }));
    };
    await signIn("wrong");
    await textOf(page.getByRole("alert")).toMatch(/token/i);
    await page.expectAccessible();
    await signIn(await issuer.sign({ sub: "two", scopes }));
    await page.see("This session cannot be shown");
    await page.see("No sessions yet.");

    await switchTo("one");
    await page.send("echo more");
    await textOf(page.locator(".transcript")).toBe("mine|more");
    await page.press("More");
    await page.press("Share");
    await page.field("User or group").fill("two");
    await page.confirm("Share");
    await page.field("Stop sharing with two").waitFor();
    await page.keyboard.press("Escape");
    await page.open({});
    await page.see("Start a session");
    await page.field("Message").fill("a private draft");

    await switchTo("two");
    await textOf(page.locator(".sessions a")).toContain("echo mine");
    expect(await page.field("Message").inputValue()).toBe("");
    await page.locator(".sessions a").click();
    await page.see("shared with you for reading");
    await page.open({ view: "queue" });
    await textOf(page.locator("main")).toContain("agent_os:admin");

    await page.follow("Tokens and credentials");
    await page.press("New token");
    await page.field("Name").fill("ci");
    await page.confirm("Create");
    const headers = { authorization: `Bearer ${await page.locator(".copyable code").textContent()}` };
    expect(await (await fetch(`${url}/me`, { headers })).json()).toMatchObject({ user_id: "two" });
    await page.keyboard.press("Escape");
    await page.press("Revoke ci");
    await page.confirm("Revoke");
    await page.see("No tokens");
    await page.press("Store a credential for openai");
    await page.field("Token or key").fill("made-up-own-key");
    await page.confirm("Store");
    await textOf(page.locator("tbody .badge")).toBe("stored");
    await page.press("Remove the credential for openai");
    await textOf(page.locator("tbody .badge")).toBe("not stored");

    await page.open({});
    await switchTo("one");
    await expect.poll(() => page.field("Message").inputValue()).toBe("a private draft");
    await page.press("Sign out");
    await page.field("Access token").waitFor();
    expect(await page.evaluate("sessionStorage.length")).toBe(0);
  });
});
