/** `turnkeep demo`: Claude Code takes a turn of three steps, and its worker is killed during the second. */
import { abortable, sleep } from "../../shared/base/async.js";
import type { RunEvent, RunHandle, SessionHandle } from "../../shared/client/index.js";
import { startService } from "../../shared/service/service.js";
import { CommandError, exitCodes } from "../exit.js";
import { say, stopRequested } from "../lifetime.js";
import type { KnownProvider } from "../providers.js";
import { note } from "../user/terminal.js";
import { eventPrinter, mustComplete } from "../user/watch.js";
import { LEASE_SECONDS, type Stage, setStage } from "./stage.js";

const FILE = "steps.txt";
const FATAL_STEP = `echo two >> ${FILE}; sleep 4`;
/** For the scripted model. The first step lasts long enough for a save point to be due after it. */
const PROMPT = [`$ echo one >> ${FILE}; sleep 2`, `$ ${FATAL_STEP}`, `$ echo three >> ${FILE}`].join("\n");
/** By then the step has written its line, and has most of its sleep ahead. */
const KILL_AFTER_MS = 1000;

export async function demo(provider: KnownProvider | undefined): Promise<void> {
  const stopping = new AbortController();
  void stopRequested().then(() => stopping.abort(new CommandError("Cancelled.", exitCodes.cancelled)));
  const stage = await startService((onStop) => setStage(provider, stopping.signal, onStop));
  try {
    await abortable(play(stage), stopping.signal);
  } finally {
    await stage.stop();
  }
}

async function play(stage: Stage): Promise<void> {
  const first = await stage.startWorker();
  note(`\nClaude Code takes a turn of three steps, with a scripted model. Its worker is process ${first.pid}.`, "cyan");
  const session = stage.client.session("demo");
  const run = stage.client.run({ agent_id: "claude", session_id: session.id, message: PROMPT });
  const show = eventPrinter();
  let isKilled = false;
  for await (const event of run) {
    // The steps print nothing, and the scripted model's answer says only that.
    if (event.event === "ToolCallStarted" || event.event === "CustomEvent") show(event);
    if (isKilled || !startsFatalStep(event)) continue;
    isKilled = true;
    await sleep(KILL_AFTER_MS);
    note(`\nkill -9 ${first.pid}`, "red");
    await first.end("SIGKILL");
    const second = await stage.startWorker();
    note(`A new worker, process ${second.pid}, gets the turn when the ${LEASE_SECONDS} s lease runs out.\n`, "cyan");
  }
  await sumUp(run, session);
}

function startsFatalStep({ event, tool }: RunEvent): boolean {
  return event === "ToolCallStarted" && tool?.tool_args.command === FATAL_STEP;
}

/** Says only what the run's record and its checkpoint show. */
async function sumUp(run: RunHandle, session: SessionHandle): Promise<void> {
  const { metadata } = mustComplete(await run, "The turn");
  if (!metadata.sandbox?.continued)
    throw new CommandError("The turn ended before its worker was killed. Try again.", exitCodes.badNews);
  const lines = (await (await session.read(FILE)).text()).trim().split("\n");
  say(`\nThe turn completed. In its checkpoint, ${FILE} has: ${lines.join(", ")}`);
}
