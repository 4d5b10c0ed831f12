/** The harness's part of an attempt: its stream, its model calls and their cuts, its questions, and its time. */

import type { Duplex } from "node:stream";
import type { ServiceProblem } from "../../schemas/agent-services.js";
import type { Failure, FailureCode } from "../../schemas/errors.js";
import { TurnMessage } from "../../schemas/frames.js";
import { isShallow, MAX_JSON_DEPTH } from "../../schemas/ids.js";
import { limits, MiB } from "../../schemas/limits.js";
import type { Output, ToolCall } from "../../schemas/output.js";
import type { AttemptReport } from "../../schemas/session-events.js";
import { abortable, InFlight, KeyedQueue } from "../base/async.js";
import { encodedSize } from "../base/codec.js";
import { TurnFailure } from "../base/errors.js";
import type { Bus } from "../bus/bus.js";
import { finish, receive, send } from "../channel/messages.js";
import type { EgressProxy } from "../proxy/proxy.js";
import { timeouts } from "../session/decide-attempt.js";
import type { Store } from "../store/store.js";
import { answerForUser } from "./answer-schema.js";
import { type ApprovalParts, Approvals } from "./approvals.js";
import { askForCredential } from "./ask-for-credential.js";
import type { Computer } from "./computer.js";
import { Deadline } from "./deadline.js";
import { InteractiveRun } from "./interactive.js";
import { managerTools } from "./manager-tools.js";
import { SteeringRelay } from "./steering.js";
import { outputSchemaOf, sendTurnBytes, turnRequest } from "./turn-input.js";
import type { TurnNotes } from "./turn-notes.js";

/** Questions that a harness may have waiting behind the one that a person is being asked. */
const MAX_WAITING_QUESTIONS = 64;

type StructuredAnswer = AttemptReport["structured_output"];

export interface HarnessTurnParts extends Omit<ApprovalParts, "clock" | "moving"> {
  readonly bus: Bus;
  readonly computer: Computer;
  readonly proxy: EgressProxy;
  readonly store: Pick<Store, "get">;
  readonly notes: TurnNotes;
  /** Fires, with the reason to report, when the turn should leave this computer at its next cut. */
  readonly moving: AbortSignal;
}

/** `callsSince` is for the notice of a turn that goes on. */
export async function runHarness(parts: HarnessTurnParts, callsSince: readonly string[]): Promise<StructuredAnswer> {
  const { lease, computer, output, savePoints, stopping, interrupt } = parts;
  const steering = new SteeringRelay(parts);
  const egress = parts.proxy.openTurn({
    lease,
    output,
    interrupt,
    askForCredential: (...wanted) => askForCredential(parts.bus, lease, ...wanted),
    callTools: managerTools(parts.bus, lease, parts.slot),
    atCut: () => atCut(parts, steering),
  });
  const clock = new Deadline(lease.run_ms, () => interrupt(new TurnFailure(timeouts.run.code, timeouts.run.message)));
  computer.onTunnel = (tunnel) => egress.accept(tunnel);
  const stream = computer.ask(turnRequest(lease, egress.network, callsSince, steering.withPrompt));
  sendTurnBytes(stream, parts.store, lease).then(() => steering.open(stream), interrupt);
  const over = new AbortController();
  try {
    const questions = questioner(parts, stream, { clock, steering, over: over.signal });
    const listening = listen(parts, stream, questions, steering);
    const { interactive } = lease.plan;
    if (interactive) await new InteractiveRun(parts, interactive).host(listening);
    const answer = interactive ? undefined : await abortable(listening, stopping);
    finish(stream);
    return answer;
  } catch (error) {
    stream.destroy();
    throw error;
  } finally {
    over.abort(new Error("The harness has ended."));
    steering.end();
    clock.stop();
    output.endStream();
    savePoints.endTurn();
    computer.onTunnel = undefined;
    await egress.close();
  }
}

async function listen(
  { lease, output, savePoints, notes, stopping }: HarnessTurnParts,
  stream: Duplex,
  questions: Questioner,
  steering: SteeringRelay,
): Promise<StructuredAnswer> {
  for (;;) {
    const message = await receive(stream, TurnMessage, MiB);
    stopping.throwIfAborted();
    if (message.kind === "output") await output.stream(notes.follow(message.output));
    if (message.kind === "cut") {
      steering.noteWritten(message.steered);
      await savePoints.markCut();
    }
    if (message.kind === "queued") steering.noteQueued(message.number);
    if (message.kind === "delivered") steering.noteDelivered(message.number);
    if (message.kind === "idle") await steering.close(stream);
    if (message.kind === "service_failed") output.add(serviceNotice(message));
    if (message.kind === "approval") questions.ask(message.tool);
    if (message.kind !== "result") continue;
    if (message.failure) throw harnessFailure(message.failure);
    if (questions.areOpen())
      throw new TurnFailure("turn_incomplete", "The harness ended while it waited for an approval.");
    const schema = outputSchemaOf(lease);
    return checkedAnswer(schema ? answerForUser(schema, message.structured_output) : message.structured_output);
  }
}

function serviceNotice({ name, problem, log }: ServiceProblem): Output {
  const message = `The service ${name} ${problem}.${log && ` Its log ends:\n${log}`}`;
  return { event: "CustomEvent", name: "service_failed", message, details: { service: name } };
}

interface Questioner {
  ask(tool: ToolCall): void;
  areOpen(): boolean;
}

/** Asks one question at a time, beside the stream, which must still be read for the save point before each pause. */
function questioner(
  parts: HarnessTurnParts,
  stream: Duplex,
  { clock, steering, over }: { clock: Deadline; steering: SteeringRelay; over: AbortSignal },
): Questioner {
  const open = new InFlight();
  const order = new KeyedQueue();
  let approvals: Approvals | undefined;
  const ask = (tool: ToolCall): void => {
    if (open.size > MAX_WAITING_QUESTIONS)
      throw new TurnFailure("harness_failed", "The harness asks too much at once.");
    approvals ??= new Approvals({
      ...parts,
      clock,
      stopping: AbortSignal.any([parts.stopping, over]),
      moving: abortable(new Promise<void>(() => {}), parts.moving).catch(() => {}),
    });
    const asking = approvals;
    const { delivered } = steering;
    const answering = order.run("", () =>
      over.aborted ? Promise.reject(over.reason) : steering.holdDuring(asking.ask(tool, delivered)),
    );
    open.add(answering);
    answering.then((answer) => send(stream, { kind: "answer", answer })).catch((error: Error) => stream.destroy(error));
  };
  return { ask, areOpen: () => open.size > 0 };
}

/** Before a model call is sent. Call the result before any of its answer is passed on. */
async function atCut(parts: HarnessTurnParts, steering: SteeringRelay): Promise<() => Promise<void>> {
  const { lease, output, savePoints, notes, moving, interrupt } = parts;
  let awaitRead = async (): Promise<void> => {};
  if (lease.on_interruption === "continue") {
    if (!moving.aborted) {
      awaitRead = savePoints.atCut();
    } else if ((await savePoints.saveNow()) && !notes.hasRunningCall) {
      interrupt(moving.reason);
      throw moving.reason;
    }
  }
  notes.modelCalls++;
  steering.noteDelivered();
  return async () => {
    await awaitRead();
    await output.keepUp();
  };
}

/** What a computer may say of itself. It cannot claim that it was cancelled, or that its worker was lost. */
const HARNESS_CODES: ReadonlySet<FailureCode> = new Set([
  "command_failed",
  "turn_incomplete",
  "native_state_missing",
  "out_of_memory",
  "workspace_full",
]);

function harnessFailure({ code, message }: Failure): TurnFailure {
  return new TurnFailure(HARNESS_CODES.has(code) ? code : "harness_failed", message);
}

function checkedAnswer(answer: StructuredAnswer): StructuredAnswer {
  if (answer === undefined || (isShallow(answer) && encodedSize(answer) <= limits.messageBytes)) return answer;
  throw new TurnFailure(
    "harness_failed",
    `A structured answer may have ${limits.messageBytes} bytes and ${MAX_JSON_DEPTH} levels. Ask for a file instead.`,
  );
}
