// Whole turns on AgentCore, while the service does what its documentation allows.
import { createHash } from "node:crypto";
import { afterEach, describe, expect, test } from "vitest";
import { useDeployment } from "../support/deployment.js";
import { collect, newId } from "../support/http.js";
import { useStandIn } from "./stand-in.js";

function useAgentCore(agentcore = {}) {
  const standIn = useStandIn();
  const deployment = useDeployment(() => ({
    provider: "agentcore",
    settings: { agentcore: { ...standIn.aws.settings, ...agentcore } },
  }));
  afterEach(() => {
    standIn.aws.fault = () => undefined;
  });
  return { standIn, deployment, shell: (session, script) => deployment.complete("shell", session, script) };
}

async function untilOutput(events) {
  for (let next = await events.next(); next.value.event !== "RunContent"; ) next = await events.next();
}

describe("on AgentCore", () => {
  const { standIn, deployment, shell } = useAgentCore();

  test("dropped, cut, repeated, late and throttled calls neither lose nor repeat a byte or a command", async () => {
    const { aws } = standIn;
    const faults = ["drop-answer", "cut", "late", "repeat", "drop", "ThrottlingException", "InternalServerException"];
    const seen = { claim: 0, write: 0, listen: 0 };
    aws.fault = ({ op }) => {
      const count = seen[op]++;
      if (count % 3 === 2) void aws.deliverLate();
      // Listening fails in each way in turn until all have been met, and writing on every other call.
      if (op === "listen") return count < 12 ? faults[count % faults.length] : undefined;
      return count % 2 === 0 ? faults[(count / 2) % faults.length] : undefined;
    };
    const session = newId();
    const first = await shell(session, "echo ran >> log; head -c 20M /dev/urandom > big; sha256sum big");
    await aws.deliverLate();
    const warm = await shell(session, "echo again >> log; seq 20000");
    await deployment.dropComputer(session);
    const cold = await shell(session, "sha256sum big; cat log");

    const digest = (text) => createHash("sha256").update(text).digest("hex");
    expect(digest(warm.content)).toBe(digest(Array.from({ length: 20_000 }, (_, n) => `${n + 1}\n`).join("")));
    expect(cold.content).toBe(`${first.content}ran\nagain\n`);
    expect([warm, cold].map((run) => run.metadata.sandbox.resumed)).toEqual([true, false]);
    for (const op of ["write", "listen"]) {
      const met = aws.calls.filter((call) => call.op === op).map((call) => call.fault);
      expect(met).toEqual(expect.arrayContaining(faults));
    }
    expect(Math.max(...aws.calls.map((call) => call.bytes))).toBeLessThan(1.5 * 2 ** 20);
  });

  test("a session that expired is a lost computer, never an empty workspace", async () => {
    const { aws } = standIn;
    const session = newId();
    await shell(session, "echo one > log");
    const idle = aws.boots.at(-1);
    await expect.poll(() => aws.calls.some(({ id, op }) => id === idle && op === "rest")).toBe(true);
    await aws.expire(idle);
    const after = await shell(session, "cat log");
    expect(after).toMatchObject({ content: "one\n", metadata: { sandbox: { resumed: false, generation: 2 } } });
    expect(aws.boots.filter((id) => id === idle)).toHaveLength(2);
    await expect.poll(() => aws.sessions.has(idle)).toBe(false);

    const events = await deployment.stream("shell", session, "echo two >> log; echo started; sleep 600");
    await untilOutput(events);
    await aws.expire(aws.boots.at(-1));
    expect((await collect(events)).at(-1)).toMatchObject({
      error_type: "computer_lost",
      content: expect.stringContaining("started an empty one in its place"),
    });
    expect((await shell(session, "cat log")).content).toBe("one\n");
  });

  test("the agent gets no answer from the root server, and none of its environment", async () => {
    const script = `for host in 127.0.0.1 $(hostname -i) '[::ffff:127.0.0.1]'; do
        curl -s --noproxy '*' http://$host:8080/ping; case $? in 52|55|56) echo cut;; *) echo $?;; esac
      done; env | grep -c AWS_; pgrep -u root -fc '^node .*agentcore-server'`;
    expect((await shell(newId(), script)).content).toBe("cut\ncut\ncut\n0\n1\n");
  });

  test("a session moves from Docker to AgentCore and back with its files and conversations", async () => {
    await deployment.start("sandbox-docker");
    const session = newId();
    const said = [];
    for (const provider of ["docker", "agentcore", "docker"]) {
      await deployment.service("scheduler").stop();
      await deployment.start("scheduler", { provider });
      for (const harness of ["claude", "codex"]) {
        const word = newId("word");
        said.push({ harness, word });
        const run = await deployment.complete(harness, session, `$ echo ${word} >> note; cat note`);
        expect(run.metadata.sandbox.provider).toBe(provider);
        expect(run.content).toBe(`[scripted model]\n${said.map((earlier) => earlier.word).join("\n")}`);
        const [request] = deployment.model.requestsWith(word);
        for (const earlier of said.filter((turn) => turn.harness === harness))
          expect(request.text).toContain(`echo ${earlier.word}`);
      }
    }
  });
});

describe("with short limits", () => {
  const { standIn, deployment, shell } = useAgentCore({ idle_seconds: 3, listen_seconds: 0.5 });
  const endOf = (id) => standIn.aws.ends.find((end) => end.id === id)?.why;

  test("a turn outlasts the stream limit and the idle timeout, and an idle session is left to expire", async () => {
    const { aws } = standIn;
    Object.assign(aws.limits, { streamMs: 400, idleMs: 2500 });
    aws.reapsByTimestamp = true;
    aws.fault = ({ op }) => (op === "stop" || op === "release" ? "drop" : undefined);
    const run = await shell(newId(), "for n in 1 2 3 4; do echo $n; sleep 1; done");
    expect(run.content).toBe("1\n2\n3\n4\n");
    const [id] = aws.boots;
    await expect.poll(() => endOf(id)).toBe("idle");
    expect(aws.boots).toEqual([id]);
  });

  test("a warm computer makes no calls, and is retired before the idle timeout", async () => {
    const { aws } = standIn;
    Object.assign(aws.limits, { streamMs: 3_600_000, idleMs: 900_000 });
    await shell(newId(), "true");
    const id = aws.boots.at(-1);
    await expect.poll(() => endOf(id)).toBe("stopped");
    const ops = aws.calls.filter((call) => call.id === id).map((call) => call.op);
    // A listen that was on its way may arrive after the rest.
    expect(ops.slice(ops.indexOf("rest")).join(" ")).toMatch(/^rest (listen )?release stop$/);
  });

  test("a computer that would not last the next turn is not used for it", async () => {
    await deployment.service("sandbox-agentcore").stop();
    await deployment.start("sandbox-agentcore", { agentcore: { idle_seconds: 900, max_lifetime_seconds: 3600 } });
    const session = newId();
    await shell(session, "echo kept > a");
    expect(await shell(session, "cat a")).toMatchObject({
      content: "kept\n",
      metadata: { sandbox: { resumed: false, generation: 2 } },
    });
  });
});
