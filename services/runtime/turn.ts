/** One turn's stream: bytes and answers come in, and output, questions and one result go out. */

import type { Duplex } from "node:stream";
import { type TakeTurn, TurnInput, type TurnMessage } from "../../schemas/frames.js";
import type { Answer } from "../../schemas/requests.js";
import { type Deferred, deferred } from "../../shared/base/async.js";
import { toFailure } from "../../shared/base/errors.js";
import { boundOutput, boundRequest } from "../../shared/channel/bound-output.js";
import { ProtocolError } from "../../shared/channel/frames.js";
import { receive, send } from "../../shared/channel/messages.js";
import { stageAttachments } from "./attachments.js";
import type { ComputerState } from "./computer-state.js";
import type { TurnIo } from "./harness/harness.js";
import { Inbox } from "./harness/inbox.js";

export async function takeTurn(computer: ComputerState, request: TakeTurn, stream: Duplex): Promise<void> {
  const say = (message: TurnMessage): Promise<void> => send(stream, message);
  const bytes = async function* (size: number): AsyncGenerator<Uint8Array> {
    for (let missing = size; missing > 0; ) {
      const input = await receive(stream, TurnInput);
      if (input.kind !== "bytes") throw new ProtocolError("An answer came where bytes were due.");
      missing -= input.bytes.length;
      yield input.bytes;
    }
  };

  const questions = new Map<string, Deferred<Answer>>();
  let idle = deferred();
  const inbox = new Inbox({
    tellQueued: (number) => say({ kind: "queued", number }),
    tellDelivered: (number) => say({ kind: "delivered", number }),
    tellIdle: async () => {
      idle = deferred();
      await say({ kind: "idle" });
      return idle.promise;
    },
  });
  const listen = async (): Promise<void> => {
    for (;;) {
      const input = await receive(stream, TurnInput);
      if (input.kind === "answer") questions.get(input.answer.tool_call_id)?.resolve(input.answer);
      if (input.kind === "steer") inbox.put(input.steering);
      if (input.kind === "idle") idle.resolve();
    }
  };
  const io: TurnIo = {
    emit: async (output) => {
      for (const part of boundOutput(output)) await say({ kind: "output", output: part });
    },
    inbox,
    markCut: (steered) => say({ kind: "cut", steered }),
    reportService: (problem) => say({ kind: "service_failed", ...problem }),
    approve: async (call) => {
      const tool = boundRequest(call);
      const answer = deferred<Answer>();
      questions.set(tool.tool_call_id, answer);
      await say({ kind: "approval", tool });
      return answer.promise;
    },
  };

  try {
    computer.beginTurn();
    const attachments = await stageAttachments(request.run_id, request.attachments, bytes);
    // A script reads its standard input from the stream, and is neither steered nor answered.
    if (!request.as_script && request.agent.harness !== "shell") listen().catch(() => {});
    const goesOn = (request.earlier_model_calls ?? 0) > 0;
    const stdin = request.stdin_bytes > 0 ? bytes(request.stdin_bytes) : undefined;
    const prompt = { message: request.message, attachments, stdin, goesOn };
    const { structuredOutput } = await computer.turn(request, prompt, io);
    await say({ kind: "result", failure: null, structured_output: structuredOutput });
  } catch (error) {
    await say({ kind: "result", failure: toFailure(error, "harness_failed") });
  }
}
