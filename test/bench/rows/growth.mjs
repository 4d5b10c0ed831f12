// Each row does its work at the usual size and at ten times that. The ratio is the cost of one unit of work at the
// larger size over that at the smaller, so 1 is linear.
import { randomUUID } from "node:crypto";
import { interleave, median, timed } from "../report.mjs";
import { CORE, completed, residentMiB } from "../stack.mjs";
import { openDriver } from "./queue.mjs";
import { REFILL_MS } from "./starts.mjs";

/** Leaves room for noise, and for a logarithm. */
const LINEAR = { atMost: 1.3 };

function compareAll(report, what, [usual, tenfold]) {
  for (const name of Object.keys(usual)) {
    console.log(`  ${name}: ${usual[name].toPrecision(3)}, then ${tenfold[name].toPrecision(3)}`);
    report.compare(`growth, ${what}: ${name}`, tenfold[name] / usual[name], LINEAR);
  }
}

async function atSizes(sizes, measure) {
  const results = [];
  for (const size of sizes) results.push(await measure(size));
  return results;
}

const medianOf = async (rounds, measure) => median((await interleave({ rounds, warmUp: 2 }, { measure })).measure);

export async function files(bench, report) {
  const { client, dropComputer } = await bench.deploy();
  const results = await atSizes([17_000, 170_000], async (count) => {
    const run = (message) => completed(client.run({ agent_id: "shell", session_id: `files${count}`, message }));
    await run(`python3 -c "
import os
for i in range(${count}):
    os.makedirs(f'{i // 2000}/{i // 40}', exist_ok=True)
    open(f'{i // 2000}/{i // 40}/{i}.txt', 'w').write(f'file {i} ' * 40)"`);
    const warm = await medianOf(7, () => timed(() => run("echo line >> notes.txt")));
    const peakMiB = Number((await run("awk '/VmHWM/ {print $2}' /proc/$(pgrep -nx node)/status")).content) / 1024;
    await dropComputer(`files${count}`);
    const cold = await timed(() => run("true"));
    const per = 1000 / count;
    return {
      "warm turn, ms per 1,000": warm * per,
      "cold turn, ms per 1,000": cold * per,
      "runtime's peak, MiB per 1,000": peakMiB * per,
    };
  });
  compareAll(report, "files", results);
}

export async function turns(bench, report) {
  const { client, dropComputer, pid } = await bench.deploy();
  const sizes = [100, 1000];
  const turn = (size) =>
    timed(() => completed(client.run({ agent_id: "shell", session_id: `of${size}`, message: "echo a >> notes.txt" })));
  const heldMiB = await atSizes(sizes, async (size) => {
    for (let taken = 0; taken < size; taken++) await turn(size);
    return residentMiB(pid);
  });
  const bySize = (rounds, measure, settleMs) =>
    interleave({ rounds, warmUp: 2, settleMs }, Object.fromEntries(sizes.map((size) => [size, () => measure(size)])));
  const warm = await bySize(40, turn);
  // Without the wait, one size could get every spare.
  const cold = await bySize(5, (size) => dropComputer(`of${size}`).then(() => turn(size)), REFILL_MS.empty);
  const results = sizes.map((size, at) => ({
    "warm turn, ms": median(warm[size]),
    "cold turn, ms": median(cold[size]),
    "services, MiB per 100 turns": (heldMiB[at] * 100) / size,
  }));
  compareAll(report, "turns in a session", results);
}

export async function queued(bench, report) {
  const results = await atSizes([1000, 10_000], async (count) => {
    const { settings, start, sql, pid } = await bench.deploy({ provider: "idle" }, CORE);
    const { turn } = await openDriver(bench, settings.namespace);
    const waiting = async () => Number((await sql("select count(*) from turns"))[0].count);
    let all;
    const admitting = await timed(async () => {
      all = Promise.all(Array.from({ length: count }, () => turn(randomUUID())));
      while ((await waiting()) < count) await new Promise((resolve) => setTimeout(resolve, 100));
    });
    const heldMiB = residentMiB(pid);
    await start(["sandbox-idle"]);
    const draining = await timed(() => all);
    await bench.tidy();
    return {
      "admission, ms each": admitting / count,
      "draining, ms each": draining / count,
      "services, MiB per 1,000": (heldMiB * 1000) / count,
    };
  });
  compareAll(report, "queued sessions", results);
}

/** A deployment with copies of one real run, ten to a session and ten to a second. */
async function deployWithRuns(bench, count) {
  const { client, settings, sql } = await bench.deploy({ provider: "idle" });
  const { turn } = await openDriver(bench, settings.namespace);
  await turn("original");
  const copy = (table, changes, where) =>
    sql(
      `insert into ${table} select (json_populate_record(original, json_build_object(${changes}))).*
       from ${table} original, generate_series(0, $1 - 1) n where ${where}`,
      [count],
    );
  const ofRun = "'run_id', 'copy' || n, 'session_id', 'copy' || n / 10, 'session_seq', n % 10";
  await copy("admissions", ofRun, "session_id = 'original'");
  await copy("runs", `${ofRun}, 'created_at', created_at - n * 100`, "session_id = 'original'");
  await copy(
    "run_events",
    "'run_id', 'copy' || n",
    "run_id in (select run_id from runs where session_id = 'original')",
  );
  await sql("analyze");
  return { turn: () => turn("measured"), page: () => client.http.json("/queue/jobs") };
}

export async function stored(bench, report) {
  const [usual, tenfold] = await atSizes([10_000, 100_000], (count) => deployWithRuns(bench, count));
  const measure = (work, rounds) =>
    interleave(rounds, { usual: () => timed(usual[work]), tenfold: () => timed(tenfold[work]) });
  const turns = await measure("turn", { rounds: 50, warmUp: 100 });
  const pages = await measure("page", { rounds: 30, warmUp: 2 });
  const figuresOf = (size) => ({
    "a turn, ms": median(turns[size]),
    "a page of the queue's runs, ms": median(pages[size]),
  });
  compareAll(report, "stored runs", ["usual", "tenfold"].map(figuresOf));
}

export async function subscribers(bench, report) {
  const results = await atSizes([100, 1000], async (count) => {
    const { client, url, pid } = await bench.deploy();
    const message = "sleep 6; for i in $(seq 50); do echo $i; sleep 0.01; done";
    const run = client.run({ agent_id: "shell", message });
    await run.accepted;
    const body = new URLSearchParams({ session_id: run.session_id });
    const streams = await Promise.all(
      Array.from({ length: count }, () =>
        fetch(`${url}/agents/shell/runs/${run.run_id}/resume`, { method: "POST", body }),
      ),
    );
    const reading = Promise.all(streams.map((response) => response.text()));
    const heldMiB = residentMiB(pid);
    for await (const { event } of run) if (event === "RunContent") break;
    const ms = await timed(() => reading);
    if (!(await reading).every((text) => text.includes("RunCompleted")))
      throw new Error("A subscriber missed the end.");
    await bench.tidy();
    return { "delivery, ms each": ms / count, "services, MiB per 100": (heldMiB * 100) / count };
  });
  compareAll(report, "subscribers", results);
}
