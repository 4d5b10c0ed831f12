// How long turns stood still, as their clients saw it.
import { finalStatus, isPause } from "../../../schemas/run-events.js";

const isProgress = (event) => /^(RunContent|ToolCall)/.test(event.event) || isPause(event) || finalStatus(event);

/** A turn's longest wait, from its start on, for a word, a tool call or its end. A wait for a person is not counted. */
function longestSilence({ heard, heard_at }) {
  let longest = 0;
  let since: number | undefined;
  for (const [at, event] of heard.entries()) {
    if (event.event === "RunStarted" || event.event === "RunContinued") since ??= heard_at[at];
    if (!isProgress(event)) continue;
    longest = Math.max(longest, heard_at[at] - (since ?? heard_at[at]));
    since = isPause(event) ? undefined : heard_at[at];
  }
  return longest / 1000;
}

/** Each Claude or Codex turn's longest silence in seconds, by whether it had to go on in another computer. */
export function standstillsOf(views) {
  const runs = views.flatMap((view) => view.runs.filter((run) => run.goes_on && run.starts.length > 0));
  return {
    interrupted: runs.filter(({ starts }) => starts.length > 1).map(longestSilence),
    others: runs.filter(({ starts }) => starts.length === 1).map(longestSilence),
  };
}

export function describeSeconds(seconds) {
  if (seconds.length === 0) return "no turns";
  const sorted = seconds.toSorted((a, b) => a - b);
  const at = (share) => `${sorted[Math.ceil(share * sorted.length) - 1].toFixed(1)} s`;
  return `median ${at(0.5)}, p95 ${at(0.95)}, longest ${at(1)}, in ${sorted.length} turns`;
}
