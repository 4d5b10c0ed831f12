// Reviewing and moving in time, in a real browser against a real deployment.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { sendJson } from "../http/support.js";
import { newId } from "../support/http.js";
import { hasProgram } from "../support/needs.js";
import { BROWSER, PHONE, textOf } from "./browser.js";
import { MARKUP, useConsole } from "./stack.js";

describe.runIf(hasProgram(BROWSER))("the console", () => {
  const { deployment, open, sessionWith } = useConsole();

  test("shows each file of a diff by itself, and sends comments on lines as one message", async () => {
    const session = await sessionWith(
      "mkdir src; seq 30 > 'src/a #1?.txt'",
      "head -c 600000 /dev/urandom > big.bin; seq 5000 > long; sed -i 's/20/twenty/; s/21/more/' src/a*; echo z > z",
    );
    await deployment.complete("shell", session, "true");
    const page = await open({ session, view: "changes" });
    await page.see("4 files: 4 added");
    await page.field("Changes of").selectOption({ index: 2 });
    await page.see("3 added, 1 modified");
    await textOf(page.region("big.bin")).toContain("A binary file");
    await textOf(page.region("long")).toContain("Show 5,000 lines");
    const edited = page.region("src/a #1?.txt");
    await textOf(edited.locator(".diff-code")).toBe("17|18|19|20|21|twenty|more|22|23|24");
    await page.region("long").getByRole("button", { expanded: true }).click();
    await page.field("Filter the files").fill("SRC/");
    await textOf(page.locator(".file-diff header code")).toBe("src/a #1?.txt");
    await page.field("Filter the files").fill("");
    await page.region("long").getByRole("button", { expanded: false }).waitFor();
    await page.press("Side by side");
    await textOf(edited.locator(".diff-line-compare")).toBe("202020twenty|212121more");

    await page.press("Comment on line 17");
    await page.keyboard.type("Keep this");
    await page.field("Comment on line 19").focus();
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    await page.keyboard.type("Why go?");
    await page.expectAccessible();
    await page.press("Apply or download");
    await page.see(/^turnkeep apply \S+ --session=s-\w+ --dir \.$/);
    const [patch] = await Promise.all([page.waitForEvent("download"), page.press("Download this patch")]);
    expect(readFileSync(await patch.path(), "utf8")).toContain("+twenty");
    await page.keyboard.press("Escape");
    await page.press("Send 2 comments");
    await page.confirm("Send");
    await textOf(page.turn(3).locator(".prompt")).toMatch(
      /txt, line 17:\n> 17\nKeep this\n\n.*txt, removed line 20:\n> 20\nWhy go\?$/,
    );
  });

  test("forks with the inherited conversation and its agent, and marks what a rewind has undone", async () => {
    const session = newId();
    const { run_id } = await deployment.complete("claude", session, "$ echo old > a");
    await deployment.complete("shell", session, "echo new > a");
    const page = await open({ session, view: "files", path: "YQ" });
    const source = page.locator(".source-text pre").last();
    await textOf(source).toBe("new\n");
    await page.field("After turn").selectOption(run_id);
    await textOf(source).toBe("old\n");
    const [saved] = await Promise.all([page.waitForEvent("download"), page.press("Download")]);
    expect(readFileSync(await saved.path(), "utf8")).toBe("old\n");

    await page.press("Fork from turn 0");
    await page.confirm("Fork");
    await page.see("Forked from turn 0 of");
    await textOf(page.getByRole("article").locator(".prompt")).toBe("$ echo old > a");
    await textOf(page.field("Agent").locator("option:checked")).toBe("claude");
    await page.locator(`.sessions li:has(> a[href$="${session}"]) li a[aria-current]`).waitFor();

    await page.locator(".divider a").click();
    await page.press("Rewind to turn 0");
    await page.confirm("Rewind");
    await textOf(page.turn(2)).toMatch(/Rewind to turn 0.*Completed/);
    await textOf(page.turn(1)).toContain("Undone");
    await textOf(page.field("Agent").locator("option:checked")).toBe("claude");
    await page.expectAccessible();
  });

  test("says that stopped work was set aside, and keeps it, also after later turns", async () => {
    const session = await sessionWith("touch a");
    await deployment.run("shell", session, "touch b c; exit 1");
    const page = await open({ session });
    await textOf(page.turn(1)).toMatch(/changes to 2 files were set aside(?!.*files changed)/);
    await page.press("Keep the work of turn 1");
    await textOf(page.turn(1)).toMatch(/Work kept.*2 files changed/);

    await deployment.run("shell", session, "touch d; exit 1");
    await deployment.complete("shell", session, "touch e");
    await textOf(page.turn(4)).toContain("Completed");
    await page.press("Keep the work of turn 3");
    await page.confirm("Undo later turns and keep");
    await textOf(page.turn(3)).toContain("Work kept");
    await textOf(page.turn(4)).toContain("Undone");
    expect((await deployment.complete("shell", session, "echo *")).content).toBe("a b c d\n");
  });

  test("starts attempts from an archive, compares them, and counts an import's files", async () => {
    const folder = join(deployment.folder, "code");
    mkdirSync(folder);
    for (const name of ["a", "b"]) writeFileSync(join(folder, name), "same\n");
    const page = await open();
    await page.field("Code").selectOption("archive");
    const choose = (buffer) =>
      page.field("Archive").setInputFiles({ name: "code.tgz", mimeType: "application/gzip", buffer });
    await choose(Buffer.from("not an archive"));
    await page.field("Attempts").selectOption("2");
    await page.send("echo mine >> a", "shell");
    await textOf(page.getByRole("alert")).toMatch(/archive/i);
    await choose(execFileSync("tar", ["-cz", "-C", folder, "."]));
    await page.press("Send");
    for (const number of [1, 2])
      await textOf(page.region(`Attempt ${number}`)).toMatch(/Completed.*1 file changed.*mine/);
    await page.expectAccessible();
    await page.follow("Attempt 2");
    await textOf(page.locator("h1")).toBe("echo mine >> a");
    await page.follow("2 files changed");
    await page.see("2 added");
  });

  test("opens a long session at its end, and gives an early turn its own changes", async () => {
    const session = await sessionWith("touch first");
    const { run_id } = await deployment.complete("shell", session, "touch second");
    for (let count = 0; count < 11; count++)
      await sendJson(deployment, "POST", `/sessions/${session}/rewind`, { run_id });
    const page = await open({ session, view: "changes", run: run_id }, PHONE);
    await textOf(page.locator(".file-diff header code")).toBe("second");
    await textOf(page.field("Changes of").locator("option:checked")).toBe("Turn 1 · touch second");
    await page.press("Find a file");
    await page.expectAccessible();
    await page.locator(".tree").getByRole("button").click();
    await page.locator(".tree").waitFor({ state: "hidden" });
    await page.follow("Chat");
    await page.turn(12).waitFor();
    expect(await page.getByRole("article").count()).toBe(10);
    await page.press("Load earlier turns");
    await textOf(page.turn(0)).toContain("touch first");
  });

  test("keeps markup as text in names, output, files and diffs, under a policy that refuses any", async () => {
    const name = "<img src=x onerror=ran=1>.svg";
    const session = await sessionWith(`echo '${MARKUP}' | tee '${name}'; echo x > $'\\xff.bin'`);
    const page = await open({ session });
    await page.press("More");
    await page.press("Rename");
    await page.field("Name").fill(name);
    await page.keyboard.press("Enter");
    await textOf(page.locator("h1")).toBe(name);
    await textOf(page.locator(".transcript")).toBe(MARKUP);
    await page.follow("Changes");
    await textOf(page.locator(".diff-code-insert")).toBe(`${MARKUP}|x`);
    await page.follow("Files");
    const files = page.getByRole("table", { name: "Files" });
    await files.getByRole("link", { name: "\ufffd.bin" }).click();
    await textOf(page.locator(".source-text pre").last()).toBe("x\n");
    await page.goBack();
    await files.getByRole("link", { name }).click();
    await textOf(page.locator(".source-text pre").last()).toBe(`${MARKUP}\n`);
    expect(await page.evaluate("[window.ran, document.images.length]")).toEqual([undefined, 1]);

    expect(page.faults).toEqual([]);
    await expect(page.evaluate("document.body.innerHTML = '<b>x</b>'")).rejects.toThrow("TrustedHTML");
    await expect.poll(() => page.faults.splice(0)).not.toEqual([]);

    await page.press("More");
    await page.press("Delete");
    await page.confirm("Delete");
    await page.see("Start a session");
    await page.goBack();
    await page.see("This session cannot be shown");
  });
});
