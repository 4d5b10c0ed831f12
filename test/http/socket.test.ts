import { expect, test } from "vitest";
import { useDeployment } from "../support/deployment.js";
import { newId } from "../support/http.js";
import { cancel, HOLD, indexes, openSocket, range } from "./support.js";

const deployment = useDeployment();
const start = (message, fields = {}) => ({ action: "start-agent", agent_id: "shell", message, ...fields });

test("a new run does not silence an earlier one, and subscribing again replaces only that run's feed", async () => {
  const socket = await openSocket(deployment.url);
  const held = [];
  for (const _ of range(0, 2)) {
    const { run_id, session_id } = await socket.ask(start(HOLD), { event: "queued" });
    await socket.frame({ run_id, event: "RunContent" });
    held.push({ agent: "shell", run_id, session_id });
  }
  const again = { action: "reconnect", run_id: held[0].run_id, last_event_index: 0 };
  await socket.ask(again, { event: "subscribed" });
  for (const { run_id } of held) {
    socket.send({ action: "cancel", run_id });
    await socket.frame({ run_id, event: "RunCancelled" });
  }
  await socket.ask({ action: "ping" }, { event: "pong" });
  const heard = held.map((run) => indexes(socket.frames.filter(({ run_id }) => run_id === run.run_id)));
  expect(heard).toEqual([
    [0, 1, 1, 2],
    [0, 1, 2],
  ]);
});

test("a socket follows 32 runs, admits them in order, and refuses the next before it is queued", async () => {
  const [socket, session_id] = [await openSocket(deployment.url), newId()];
  for (const n of range(0, 33)) socket.send(start(n === 0 ? HOLD : `printf ${n}`, { session_id, request_id: `${n}` }));
  expect((await socket.frame({ request_id: "32" })).error).toContain("32 runs");
  const queued = socket.frames.filter(({ event }) => event === "queued");
  expect(queued.map(({ session_seq, request_id }) => session_seq - request_id)).toEqual(Array(32).fill(1));
  expect(await deployment.sql("select from admissions where session_id = $1", [session_id])).toHaveLength(32);

  await socket.ask({ action: "unsubscribe", run_id: queued[0].run_id }, { event: "unsubscribed" });
  const last = await socket.ask(start("printf 32", { session_id }), { event: "queued" });
  await cancel(deployment, { agent: "shell", ...queued[0] });
  await socket.frame({ run_id: last.run_id, event: "RunCompleted" });
  const ends = () => socket.frames.filter(({ event }) => /^Run(Completed|Cancelled)/.test(event));
  await expect
    .poll(() =>
      ends()
        .map(({ content }) => Number(content))
        .sort((a, b) => a - b),
    )
    .toEqual(range(1, 33));
});

test("a bad frame gets an error, and the socket stays open", async () => {
  const socket = await openSocket(deployment.url);
  expect(await socket.frame({ event: "connected" })).toMatchObject({ requires_auth: false });
  const bad = [
    ["{", "must be JSON"],
    ["null", "object"],
    [{ action: "dance" }, "Unknown action dance"],
    [{ action: "start-agent", message: "true" }, "agent_id is required"],
    [start("true", { agent_id: "nobody" }), "nobody"],
    [start(7), "message"],
    [{ action: "reconnect", run_id: "unknown" }, "not found"],
  ];
  for (const [frame, reason] of bad) expect((await socket.ask(frame, { event: "error" })).error).toContain(reason);
  const input_files = [{ filename: "a.txt", mime_type: "text/plain", content: "attached" }];
  const run = await socket.ask(start("cat $TURNKEEP_ATTACHMENTS", { input_files, metadata: { a: 1 } }), {
    event: "RunCompleted",
  });
  expect(run).toMatchObject({ content: "attached", metadata: { a: 1 } });
});
