// What a history says about each run, worked out with none of the product's decisions.
import type { History, SessionHistory } from "./history.js";

export const markOf = (runId: string, step: number) => `${runId}.${step}`;
export const marksOf = (runId: string, steps: number) =>
  Array.from({ length: steps }, (_, at) => markOf(runId, at + 1));
export const runsIn = (marks: string[]) => [...new Set(marks.map((mark) => mark.split(".")[0]))];

/** Those of these marks, messages or choices that belong to a run. */
export const ofRun = (runId: string, words: string[]) => words.filter((word) => word.startsWith(`${runId}.`));

export type View = ReturnType<typeof viewOf>;

/** A fork's session must come after the one that it was forked from. */
export function viewsOf(history: History): View[] {
  const earlierRuns = new Map();
  return history.sessions.map((session) => viewOf(session, earlierRuns));
}

function viewOf(session: SessionHistory, earlierRuns) {
  const runs = session.told.map((told) => runOf(session, told));
  const completed = [];
  let marks: string[] = [];
  for (const run of runs.filter(({ seq }) => seq).sort((a, b) => a.seq - b.seq)) {
    run.before = marks;
    earlierRuns.set(run.run_id, run);
    if (run.record?.status !== "COMPLETED") continue;
    const source = earlierRuns.get(run.adopts?.run_id);
    marks = source ? marksAt(source, run.adopts.save_point) : marksAt(run);
    completed.push(run.run_id);
  }
  return { ...session, runs, completed, marks };
}

/** What the file holds after a run, or at one of its save points. */
export function marksAt(run, savePoint?: number): string[] {
  const steps = savePoint === undefined ? run.steps : run.held.get(savePoint);
  return [...run.before, ...marksOf(run.run_id, steps)];
}

function runOf(session: SessionHistory, told) {
  const facts = session.events.filter((event) => event.run_id === told.run_id);
  const stored = session.run_events.get(told.run_id) ?? [];
  const saved = facts.filter(({ type }) => type === "turn.saved").map((fact) => fact.save_point);
  const stepsBefore = (index) => attemptsIn(told, stored.slice(0, index)).at(-1)?.standing.length ?? 0;
  /** How many steps each save point holds, by its number. */
  const held = new Map(saved.map(({ number, event_index }) => [number, stepsBefore(event_index)]));
  return {
    ...told,
    facts,
    stored,
    held,
    seq: facts.find((fact) => fact.type === "turn.admitted")?.session_seq,
    attempts: attemptsIn(told, stored),
    starts: startsIn(told, facts, held),
    record: session.ended.find((run) => run.run_id === told.run_id),
    /** What the file holds when its turn begins. */
    before: [],
  };
}

/** What each attempt printed. `standing` has the steps that it finished, less those that were undone. */
function attemptsIn({ uses_model }, events) {
  const attempts = [];
  for (const event of events) {
    if (event.event === "RunStarted" || attempts.length === 0)
      attempts.push({ number: event.attempt, all: [], kept: [] });
    const attempt = attempts.at(-1);
    if (event.name === "turn_continued")
      attempt.kept = attempt.kept.filter(({ event_index }) => event_index < event.details.undone_from);
    if (event.event !== (uses_model ? "ToolCallCompleted" : "RunContent")) continue;
    const printed = { event_index: event.event_index, text: uses_model ? `${event.tool.result}\n` : event.content };
    attempt.all.push(printed);
    attempt.kept.push(printed);
  }
  const find = (pattern, printed) => [
    ...printed
      .map(({ text }) => text)
      .join("")
      .matchAll(pattern),
  ];
  return attempts.map(({ number, all, kept }) => ({
    number,
    sights: find(/(\S+) (n\d+) saw ([0-9a-f]{64})/g, all).map(([, mark, nonce, saw]) => ({ mark, nonce, saw })),
    standing: find(/(\S+) n\d+ done/g, kept).map(([, mark]) => mark),
  }));
}

/** For each start: how many steps its save point held, and what had ended the attempt before it. */
function startsIn({ goes_on }, facts, held) {
  const starts = [];
  let steps = 0;
  let after: object | undefined;
  let isRunning = false;
  for (const fact of facts) {
    if (fact.type === "turn.saved") steps = held.get(fact.save_point.number);
    if (fact.type === "turn.started") starts.push({ held: steps, after });
    if (isRunning && fact.type === "turn.requeued" && !goes_on) steps = 0;
    if (isRunning && ["turn.requeued", "turn.parked"].includes(fact.type)) after = fact;
    if (["turn.started", "turn.requeued", "turn.parked"].includes(fact.type)) isRunning = fact.type === "turn.started";
  }
  return starts;
}

/** A worker says this when it has handed a turn over at a cut. */
export const isMove = (fact) =>
  /^The (worker is being stopped|computer has reached)/.test(fact?.failure?.message ?? "");
