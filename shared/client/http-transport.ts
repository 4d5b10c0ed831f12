import { LoggedEvent } from "../../schemas/event-log.js";
import type { TurnRequestedInput } from "../../schemas/requests.js";
import { finalStatus, hasEnded, RunEvent, RunStatus } from "../../schemas/run-events.js";
import type { Steered } from "../../schemas/steering.js";
import { sleep } from "../base/async.js";
import { RefusedError } from "../base/errors.js";
import type { Http } from "./http.js";
import { at, paramsOf } from "./requests.js";
import { serverEvents } from "./server-events.js";
import type { Accepted, RunRef, Transport } from "./transport.js";

/** AgentOS closes a paused run's stream, so it is asked again this often. */
const RESUME_MS = 250;

function runsOf({ agent_id, component_type = "agent" }: Pick<RunRef, "agent_id" | "component_type">): string {
  return at`/${component_type}s/${agent_id}/runs`;
}

function pathOf(run: RunRef, action: string): string {
  return runsOf(run) + at`/${run.run_id}/${action}`;
}

export function httpTransport(http: Http): Transport {
  return {
    submit: async (request, signal) => {
      const body = formOf(request);
      const headers = request.traceparent ? { traceparent: request.traceparent } : undefined;
      const accepted = await http.insist(
        () => http.json<Accepted>(runsOf(request), { method: "POST", body, headers, signal }),
        signal,
      );
      return { ...accepted, waiting_on: accepted.waiting_on ?? null };
    },

    events: async function* (run, fromIndex, signal) {
      for (let next = fromIndex; ; await sleep(RESUME_MS, signal)) {
        signal.throwIfAborted();
        const body = new URLSearchParams({
          session_id: run.session_id,
          ...(next > 0 && { last_event_index: String(next - 1) }),
        });
        const response = await http.insist(
          () => http.request(pathOf(run, "resume"), { method: "POST", body, signal }),
          signal,
        );
        for await (const frame of serverEvents(response)) {
          const data = JSON.parse(frame.data);
          // A gateway that has lost its database says so and ends the stream. The run is still there.
          if (data.event === "error" && ["unavailable", "internal_error"].includes(String(data.code))) break;
          if (data.event === "error") throw new RefusedError("run_not_found", String(data.error));
          const isPastTheEnd =
            data.event === "replay" && data.total_events === 0 && hasEnded(RunStatus.parse(data.status));
          if (isPastTheEnd) return;
          if (typeof data.event_index !== "number" || data.event_index < next) continue;
          const event = RunEvent.parse(data);
          next = event.event_index + 1;
          yield event;
          if (finalStatus(event)) return;
        }
      }
    },

    sessionEvents: async function* ({ after = "0", session_id, user_id }, signal) {
      const path = `/events?${new URLSearchParams({ ...(session_id && { session_id }), ...(user_id && { user_id }) })}`;
      for (let cursor = after; ; await sleep(RESUME_MS, signal)) {
        const headers = { "last-event-id": cursor };
        const response = await http.insist(() => http.request(path, { headers, signal }), signal);
        for await (const frame of serverEvents(response)) {
          // The gateway has lost its database, and ends the stream.
          if (frame.event === "error") break;
          const event = LoggedEvent.parse(JSON.parse(frame.data));
          cursor = event.cursor;
          yield event;
        }
      }
    },

    cancel: async (run, signal) => {
      const path = `${pathOf(run, "cancel")}?${new URLSearchParams({ session_id: run.session_id })}`;
      await http.insist(() => http.json(path, { method: "POST", signal }), signal);
    },

    continue: async (run, answers, signal) => {
      const given: Record<string, string> = {
        agent: { tools: JSON.stringify(answers) },
        team: { requirements: JSON.stringify(answers.map((answer) => ({ tool_execution: answer }))) },
        workflow: {
          step_requirements: JSON.stringify(answers.map((answer) => ({ ...answer, step_id: answer.tool_call_id }))),
        },
      }[run.component_type ?? "agent"];
      const body = new URLSearchParams({ session_id: run.session_id, stream: "false", background: "true", ...given });
      // The key makes a repeat succeed where only the first reply was lost.
      const headers = { "idempotency-key": crypto.randomUUID() };
      await http.insist(() => http.json(pathOf(run, "continue"), { method: "POST", body, headers, signal }), signal);
    },

    steer: (run, message, { interrupt = false, user_id = "" }, signal) => {
      const body = new URLSearchParams({ session_id: run.session_id, message, interrupt: String(interrupt), user_id });
      const headers = { "idempotency-key": crypto.randomUUID() };
      const request = { method: "POST", body, headers, signal };
      return http.insist(() => http.json<Steered>(pathOf(run, "steer"), request), signal);
    },

    close: async () => {},
  };
}

/** Not multipart, which would turn each line break of the message into CRLF. Attachments go as AgentOS's JSON items. */
function formOf(request: TurnRequestedInput): URLSearchParams {
  const { message, session_id, run_id, user_id, version, metadata, output_schema, factory_input, new_conversation } =
    request;
  const input_files = request.attachments?.map(({ name, content = "" }) => ({
    filename: name,
    mime_type: "application/octet-stream",
    content: typeof content === "string" ? content : Buffer.from(content).toString("base64"),
  }));
  return paramsOf({
    stream: false,
    background: true,
    message,
    session_id,
    run_id,
    user_id,
    version,
    metadata,
    output_schema,
    factory_input,
    new_conversation,
    questions: request.questions,
    plan: request.plan,
    input_files,
  });
}
