// Starting, following, steering and answering, in a real browser against a real deployment.
import { describe, expect, test } from "vitest";
import { createChart } from "../../shared/tools/chart.js";
import { probes } from "../going-on/support.js";
import { gate } from "../support/gate.js";
import { newId } from "../support/http.js";
import { hasProgram } from "../support/needs.js";
import { BROWSER, DESKTOP, PHONE, textOf } from "./browser.js";
import { MARKUP, setupGate, useConsole } from "./stack.js";

const printing = (text) => `cat <<'END'\n${text}\nEND`;

describe.runIf(hasProgram(BROWSER))("a conversation", () => {
  const { deployment, visit, open, sessionWith } = useConsole();

  test("starts from a draft that outlives a reload, and is driven by keyboard", async () => {
    const page = await open();
    await page.see("No sessions yet.");
    const attach = (buffer) =>
      page.locator("input[type=file]").setInputFiles({ name: "notes.txt", mimeType: "text/plain", buffer });
    await attach(Buffer.alloc(600_000));
    await page.send('cat "$TURNKEEP_ATTACHMENTS"', "shell");
    await textOf(page.getByRole("alert")).toMatch(/attachments/i);
    await page.press("Remove notes.txt");
    await attach(Buffer.from("remember the milk"));
    // Another tab has the draft only once it is stored.
    await (await page.anotherTab({})).see("17 B");
    await page.reload();
    await page.see("17 B");
    await page.press("Send");
    await textOf(page.turn(0)).toMatch(/notes\.txt.*remember the milk.*Completedshell/);

    // The page asks for no computer until its list of turns, too, has the last one as ended.
    const untilIdle = () => page.getByRole("button", { name: "Send", exact: true }).waitFor();
    await untilIdle();
    const readied = [];
    page.on("request", (request) => request.url().includes("/computer") && readied.push(request.postDataJSON()));
    await page.keyboard.type("echo 1");
    await page.keyboard.press("Shift+Enter");
    await page.keyboard.type("echo q");
    await page.press("Send");
    await textOf(page.turn(1)).toMatch(/1\nq.*Completed/);
    expect(readied).toEqual([{ agent_id: "shell", questions: false }]);
    await untilIdle();
    await page.route(/computer/, (route) => route.fulfill({ status: 503 }));
    await Promise.all([page.waitForResponse(/computer/), page.keyboard.type("n2q")]);
    expect([readied.length, await page.locator(".toast, .problem").count()]).toEqual([2, 0]);
    expect(await page.field("Message").inputValue()).toBe("n2q");
    await page.keyboard.press("Escape");
    await page.keyboard.press("2");
    await textOf(page.locator("tbody tr")).toMatch(/^1.*warm.*resume \d.*\|0.*cold.*create \d.*harness \d.*\d (Ki)?B/);
    await page.expectAccessible();
    await page.press("Hide the sidebar");
    await page.field("Search sessions").waitFor({ state: "hidden" });
    await page.keyboard.press("/");
    await page.keyboard.type("no such name");
    await page.see("No session matches that.");
    await page.field("Search sessions").fill("ECHO turnkeep_att");
    await textOf(page.locator(".sessions a")).toMatch(/^cat "\$TURNKEEP[^|]*$/);
  });

  test("carries on after a reload and after its gateway restarts, with nothing lost or repeated", async () => {
    const [first, second, session] = [gate(), gate(), newId()];
    const gateway = await deployment.start("gateway");
    await deployment.submit("shell", session, `echo a; ${first.wait}; echo b; ${second.wait}; echo c; exit 3`);
    const page = await visit(gateway.url, { session });
    const output = page.turn(0).locator(".transcript");
    await textOf(output).toBe("a");
    await page.reload();
    await first.open();
    await textOf(output).toBe("a\nb");

    await gateway.stop();
    await textOf(page.getByRole("alert")).toContain("The gateway does not answer");
    await second.open();
    await deployment.start("gateway", { gateway: { port: Number(new URL(gateway.url).port) } });
    await textOf(page.turn(0)).toMatch(/a\nb\nccommand_failed.*Failed/s);
    await textOf(page.getByRole("alert")).toBe("");
    await page.reload();
    await textOf(output).toBe("a\nb\nc");
  });

  test("shows words and calls in their order, steers, queues or interrupts, and reads the same after a reload", async () => {
    const [held, endless] = [gate(), gate()];
    const page = await open();
    const script = [
      "@todo [x] Look | [>] Wait",
      "@say First I write.",
      "@write a.txt one",
      "@say Then I wait.",
      `$ ${held.wait}`,
    ];
    await page.send(script.join("\n"), "claude");
    await held.reached();
    await textOf(page.locator(".transcript > *")).toMatch(/^First I write\.\|Writea\.txtone\|Then I wait\.\|Bash/);
    await textOf(page.field("To-do list").locator("[data-done=true]")).toContain("Look");
    await page.see("This steers turn 0");
    await page.send("Be brief");
    await textOf(page.locator(".steering")).toBe("Be briefNot read yet");
    await page.field("Delivery").selectOption("queue");
    await page.see("This will run after turn 0.");
    await page.send(`$ ${endless.wait}`);
    await textOf(page.turn(1)).toContain("Waits for turn 0");
    await page.expectAccessible();
    await held.open();
    await endless.reached();
    await textOf(page.turn(1)).toContain("Running");
    await page.field("Delivery").selectOption("interrupt");
    await page.see("This stops the present command of turn 1");
    await page.send("Enough");
    await textOf(page.turn(1)).toMatch(/EnoughRead by the agent.*Completed/s);
    expect(endless.isWaiting()).toBe(false);
    await textOf(page.turn(0)).toMatch(/Read by the agent.*Completed.*\$0\.\d+1 file changed/s);

    const live = await page.turn(0).textContent();
    await page.reload();
    await textOf(page.turn(0)).toBe(live);
  });

  test("says that it needs an answer, and takes it on a phone", async () => {
    const page = await open({}, { ...PHONE, colorScheme: "dark" });
    await page.see("Start a session");
    await deployment.submit("careful", newId(), "Greet\n@write hello.py print('hello')\n@ask Which one? | Red | Blue", {
      questions: "true",
    });
    const waiting = page.region("Needs an answer").getByRole("link");
    await textOf(waiting).toContain("Greet");
    expect(await page.title()).toMatch(/^\(\d+\) Home/);
    await page.expectAccessible();
    await waiting.click();
    await textOf(page.region("Approval").locator(".diff-code-insert")).toBe("print('hello')");
    expect((await page.region("Conversation").boundingBox()).height).toBeGreaterThan(480);
    await page.expectAccessible();
    await page.press("Approve");
    await page.getByRole("radio", { name: /^Blue/ }).check();
    await page.press("Answer");
    await textOf(page.turn(0)).toMatch(/QuestionWhich one\? Blue.*Completed/s);
  });

  test("notifies of Codex's edit, shows it as a diff, and asks no more once edits are allowed", async () => {
    // A browser without a screen has no other window to be in, and nowhere to show a notification.
    const script = () => {
      document.hasFocus = () => false;
      window.told = [];
      window.Notification = class extends Notification {
        constructor(title, options) {
          super(title, options);
          window.told.push(this);
        }
        close() {
          this.isWithdrawn = true;
        }
      };
    };
    const session = await sessionWith("printf 'one\\ntwo\\n' > a.txt");
    const page = await open({}, { ...DESKTOP, permissions: ["notifications"], script });
    await page.region("Ready for review").waitFor();
    await page.press("Notifications");
    await page.locator("[aria-pressed=true]").waitFor();
    const patch = "*** Begin Patch\n*** Update File: a.txt\n@@\n one\n-two\n+three\n*** End Patch";
    await deployment.submit("codex", session, `Count on\n@tool apply_patch ${JSON.stringify(patch)}\n@write b.txt new`);
    const told = () => expect.poll(() => page.evaluate("told.map((one) => [one.title, !!one.isWithdrawn])"));
    await told().toEqual([["Needs an answer", false]]);
    await page.evaluate("told[0].dispatchEvent(new Event('click'))");
    await textOf(page.region("Approval").locator(".diff-code")).toBe("one|two|three");
    await page.field("Allow all edits in the workspace for the rest of this session").check();
    await page.press("Approve");
    await textOf(page.turn(1)).toMatch(/Edita\.txtonetwothreeEditb\.txtnew.*Completed.*2 files changed/s);
    await expect.poll(() => page.evaluate("told[0].isWithdrawn")).toBe(true);
  });

  test("shows an interruption that was survived as one line, live and after a reload", async () => {
    const [held, session] = [gate(), newId()];
    const steps = ["@wait 2", "@say One.", "$ touch a", "@say Two.", `$ ${held.wait}`, "@say Three."];
    const run = await deployment.submit("claude", session, steps.join("\n"));
    const page = await open({ session });
    await held.reached();
    await expect.poll(() => probes(deployment).fileAt(run, "a")).toBe("");
    await page.see("Two.");
    await deployment.service("sandbox-local").stop();
    await deployment.start("sandbox-local");
    const notices = page.turn(0).locator(".notice");
    await textOf(notices).toMatch(/^The turn was interrupted [^|]*new computer\.$/);
    await held.open();
    await textOf(page.turn(0)).toMatch(/Completed/);
    const transcript = page.turn(0).locator(".transcript");
    const shown = await transcript.textContent();
    expect(shown.match(/One\.|Two\.|Three\.|interrupted/g)).toEqual(["One.", "interrupted", "Two.", "Three."]);
    await page.reload();
    await expect.poll(() => transcript.textContent()).toBe(shown);
  });

  test("shows what a setup prints while the first turn waits, and is live without TLS", async () => {
    const page = await open({}, { ...DESKTOP, script: "delete Navigator.prototype.locks" });
    await page.send("cat base", "prepared");
    await textOf(page.turn(0)).toMatch(/fetching.*Waits for the setup/s);
    await setupGate.open();
    await textOf(page.turn(0)).toMatch(/^cat basebuiltTurn 0Completed/);
  });

  test("has a plan approved, and draws its Markdown as GitHub would", async () => {
    const plan = [
      "1. *One*\\n   - inner\\n   - inner\\n2. Two &copy; https://example.com/x\\n3. Three",
      "a | b\\n-|-\\nx \\| y | 1,000",
      `[bad](javascript:ran=1) ![picture](https://outside.test/p.png) ${MARKUP}`,
      "```js\\nconst a = 1\\n```",
    ];
    const page = await open();
    await page.field("Agent").selectOption({ label: "claude" });
    await page.press("Plan first");
    await page.send(`@plan ${plan.join("\\n\\n")}\n$ echo done > made`);
    const shown = page.region("Plan");
    await textOf(shown.locator("ol > li:nth-child(3), em, td, .hljs-keyword")).toBe("One|Three|x | y|1,000|const");
    await textOf(shown.locator("a")).toBe("https://example.com/x|picture");
    await textOf(shown).toMatch(/©.*<script>window/s);
    expect(await page.locator("main img, main script").count()).toBe(0);
    await page.press("Approve");
    await textOf(page.turn(0)).toMatch(/Completed.*1 file changed/);
  });

  test("sends a workflow's denial and its approval, and tells it from its record once its events have expired", async () => {
    const page = await open();
    await page.send("go", "gated (workflow)");
    await page.press("Deny");
    await textOf(page.turn(0).locator(".status")).toMatch(/Stopped|Failed/);
    await page.send("again");
    await page.press("Approve");
    await textOf(page.turn(1)).toMatch(/shipped.*Completed/);
    await textOf(page.turn(0)).not.toContain("shipped");

    await deployment.sql(
      "delete from run_events where name in ('StepStarted', 'RunContent') and run_id in (select run_id from runs where component_id = 'gated')",
    );
    await page.reload();
    await textOf(page.turn(1).locator(".transcript")).toBe("shipshipped");
  });

  test("draws colours and all seven charts, with every label, and explains a block that is no chart", async () => {
    const types = ["bar", "bar-horizontal", "bar-stacked", "line", "area", "area-stacked", "pie"];
    const data = [1, 2, 3, 4, 5, 6].map((sales) => ({ name: `Rather a long label, no. ${sales}`, sales }));
    const keys = { x_key: "name", name_key: "name", value_key: "sales", config: { sales: "Sales" } };
    const blocks = [
      ...types.map((type) => createChart({ chart_type: type, title: type, data, ...keys })),
      '```chart\n{"type":"radar"}\n```',
    ];
    const colours = String.raw`printf '10%%\r\033[31mred\033[0m \033[38;2;0;0;130mnavy\033[0m\n'`;
    const page = await open({ session: await sessionWith(`${printing(blocks.join("\n"))}\n${colours}`) });
    await page.see("This chart cannot be drawn. Its type must be one of");
    const chart = (type) => page.getByRole("figure", { name: `${type} chart of ${type}`, exact: true });
    for (const type of types.slice(0, -1))
      await textOf(chart(type).locator("svg text").filter({ hasText: "label" })).toMatch(/1\|.*2\|.*3\|.*4\|.*5\|.*6$/);
    for (const [type, side] of [
      ["bar", "height"],
      ["bar-horizontal", "width"],
    ]) {
      const boxes = await chart(type)
        .locator(".recharts-bar-rectangle")
        .evaluateAll((all) => all.map((bar) => bar.getBoundingClientRect().toJSON()));
      expect(boxes.map((box) => Math.round(box[side] / boxes[0][side]))).toEqual([1, 2, 3, 4, 5, 6]);
    }
    await textOf(chart("pie").locator(".legend li").last()).toMatch(/6 · 28\.6%$/);
    await textOf(page.locator(".output")).toBe("red navy");
    const colourOf = (word) =>
      page
        .locator(".output")
        .getByText(word, { exact: true })
        .evaluate((span) => getComputedStyle(span).color);
    expect([await colourOf("red"), await colourOf("navy")]).toEqual(["rgb(176, 38, 34)", "rgb(0, 0, 130)"]);
  });

  test("keeps seven tabs live over one connection, also once the tab that had it is closed", async () => {
    const held = Array.from({ length: 7 }, gate);
    const sessions = held.map(() => newId());
    await Promise.all(
      held.map(({ wait }, at) => deployment.submit("shell", sessions[at], `echo ready; ${wait}; echo more; sleep 600`)),
    );
    const tabs = [await open({ session: sessions[0] })];
    for (const session of sessions.slice(1)) tabs.push(await tabs[0].anotherTab({ session }));
    for (const tab of tabs) await textOf(tab.locator(".transcript")).toBe("ready");
    await held[0].open();
    await textOf(tabs[0].locator(".transcript")).toBe("ready\nmore");
    await tabs[6].press("Stop turn 0");
    await textOf(tabs[6].turn(0)).toContain("Stopped");
    await tabs.pop().close();
    await held[1].open();
    await textOf(tabs[1].locator(".transcript")).toBe("ready\nmore");
    for (const tab of tabs) await tab.press("Stop turn 0");
  });

  test("has a terminal and a preview beside it", async () => {
    const page = await open({ session: await sessionWith("echo 'from the app' > page") });
    await page.press("Terminal");
    await page.press("Open a terminal");
    await page.see("It holds the session.");
    await page.keyboard.type("printf '\\033[38;2;255;100;0mor%s\\033[0m\\n' ange | tee typed\n");
    const word = page.locator(".xterm-rows span", { hasText: /^orange$/ });
    await expect.poll(() => word.evaluate((span) => getComputedStyle(span).color)).toBe("rgb(255, 100, 0)");
    await page.keyboard.type("exit\n");
    await page.see("Its changes to 1 file are saved.");

    await page.press("Preview");
    await page
      .field("Command")
      .fill(`node -e 'http.createServer((_, out) => out.end(fs.readFileSync("page"))).listen(8000)'`);
    await page.field("Port").fill("8000");
    await page.press("Start the preview");
    await page.frameLocator("iframe").getByText("from the app").waitFor();
    await page.press("Stop");
    await page.see("Start the preview");
  });
});
