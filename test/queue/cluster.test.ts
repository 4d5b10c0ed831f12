// Two of each service and three workers, every one a process of its own.
import { decode, encode } from "@msgpack/msgpack";
import { expect, onTestFinished, test } from "vitest";
import { SessionEvent } from "../../schemas/session-events.js";
import { fold } from "../../shared/session/evolve.js";
import { clientOf } from "../support/client.js";
import { CORE_SERVICES, useDeployment } from "../support/deployment.js";
import { gate } from "../support/gate.js";
import { httpUser, newId } from "../support/http.js";

const deployment = useDeployment({
  apart: true,
  settings: { worker: { max_concurrency: 2 } },
  start: [...CORE_SERVICES, "gateway", "scheduler", "committer", "sandbox-local", "sandbox-local", "sandbox-local"],
});

async function streamedEvents(nats, session) {
  const { namespace } = deployment.settings;
  const { streams } = await nats.jetstreamManager();
  const bySeq = new Map();
  for (let seq = 1; ; ) {
    const stored = await streams
      .getMessage(`TURNKEEP_${namespace}_EVENTS`, { seq, next_by_subj: `turnkeep.${namespace}.event.${session}` })
      .catch(() => null);
    if (!stored) return [...bySeq.values()].sort((a, b) => a.seq - b.seq);
    const event = SessionEvent.parse(decode(stored.data));
    bySeq.set(event.seq, event);
    seq = stored.seq + 1;
  }
}

test("requests published back to back run in that order, and folding each session's events gives its rows", async () => {
  const nats = await deployment.nats();
  onTestFinished(() => nats.close());
  const client = await clientOf(deployment);
  const sessions = Array.from({ length: 6 }, () => newId());
  const marks = Array.from({ length: 10 }, (_, turn) => turn);
  const fails = (turn) => turn === 4;
  for (const turn of marks) {
    for (const session_id of sessions) {
      const request = {
        type: "turn.requested",
        v: 1,
        run_id: `${session_id}-${turn}`,
        session_id,
        agent_id: "shell",
        message: `echo ${turn} >> log; ${!fails(turn)}`,
      };
      for (const _ of ["sent", "sent again"])
        nats.publish(`turnkeep.${deployment.settings.namespace}.turn.${session_id}`, encode(request));
    }
  }
  await nats.flush();
  const logs = await Promise.all(
    sessions.map((session_id) => client.run({ agent_id: "shell", session_id, message: "cat log" })),
  );
  expect(logs.map((run) => run.content)).toEqual(
    sessions.map(() =>
      marks
        .filter((turn) => !fails(turn))
        .map((turn) => `${turn}\n`)
        .join(""),
    ),
  );
  expect((await deployment.sql("select distinct record->'metadata'->'sandbox'->>'worker_id' from runs")).length).toBe(
    3,
  );

  // One session is left with a running, a cancelled and a waiting turn, so that unfinished rows are compared too.
  const slow = gate();
  const [running, cancelled, waiting] = [slow.wait, "true", "true"].map((message) =>
    client.run({ agent_id: "shell", session_id: sessions[0], message }),
  );
  await Promise.all([slow.reached(), waiting.accepted]);
  const otherGateway = httpUser(deployment.service("gateway").url);
  await otherGateway.request(`/agents/shell/runs/${cancelled.run_id}/cancel?session_id=${sessions[0]}`, {
    method: "POST",
  });
  expect((await cancelled).status).toBe("CANCELLED");

  for (const session of sessions) {
    const rows = async (sql) => (await deployment.sql(sql, [session])).map((row) => Object.values(row)[0]);
    const [state] = await rows("select state from sessions where id = $1");
    await expect.poll(async () => (await streamedEvents(nats, session)).length).toBe(state.seq);
    const events = await streamedEvents(nats, session);
    const { turns, recovery_point, ...folded } = fold(session, events);
    const ofType = (type) => events.filter((event) => event.type === type);
    const points = await rows("select point from recovery_points where session_id = $1 order by seq");

    expect(events).toEqual(await rows("select event from session_events where session_id = $1 order by seq"));
    expect(folded).toEqual(state);
    expect(turns).toEqual(await rows("select state from turns where session_id = $1 order by session_seq"));
    expect(turns.map((turn) => turn.run_id)).toEqual(session === sessions[0] ? [running.run_id, waiting.run_id] : []);
    expect([ofType("recovery_point.appended").map((event) => event.point), recovery_point]).toEqual([
      points,
      points.at(-1),
    ]);
    expect(ofType("run.ended").map((event) => `${event.run_id} ${event.status}`)).toEqual(
      await rows("select run_id || ' ' || status from runs where session_id = $1 order by ended_at"),
    );
  }
});
