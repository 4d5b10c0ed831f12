import { setTimeout as sleep } from "node:timers/promises";

export function quantile(values, share) {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.min(sorted.length - 1, Math.floor(sorted.length * share))];
}

export const median = (values) => quantile(values, 0.5);
export const rounded = (value) => Number(value.toPrecision(3)).toLocaleString("en");

/** Milliseconds that `work` takes. */
export async function timed(work) {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

/**
 * Takes each measurement in turn, again and again, so that whatever disturbs the machine disturbs them alike.
 * `settleMs` keeps the after-effects of one out of the next.
 */
export async function interleave({ rounds, warmUp = 0, settleMs = 0 }, measurements) {
  const samples = Object.fromEntries(Object.keys(measurements).map((name) => [name, []]));
  for (let round = -warmUp; round < rounds; round++) {
    for (const [name, measure] of Object.entries(measurements)) {
      await sleep(settleMs);
      const value = await measure(round + warmUp);
      if (round >= 0) samples[name].push(value);
    }
  }
  return samples;
}

export class Report {
  comparisons = [];

  /** Prints samples in milliseconds, and returns their median. */
  times(label, samples) {
    console.log(
      `  ${label}: median ${rounded(median(samples))} ms, p95 ${rounded(quantile(samples, 0.95))} ms, n=${samples.length}`,
    );
    return median(samples);
  }

  figure(label, value, unit) {
    console.log(`  ${label}: ${rounded(value)} ${unit}`);
    return value;
  }

  phases(results) {
    const timings = results.map((result) => result.metadata.sandbox.timings_ms);
    const medians = Object.keys(timings.at(-1)).map(
      (phase) => `${phase} ${rounded(median(timings.map((each) => each[phase] ?? 0)))}`,
    );
    console.log(`    by phase, ms: ${medians.join(", ")}`);
  }

  /** `ratio` is our figure over the other's. The target is `atMost` or `atLeast`, if there is one. */
  compare(label, ratio, { atMost, atLeast } = {}) {
    const margin = atMost ? atMost / ratio : atLeast && ratio / atLeast;
    this.comparisons.push({ label, ratio, atMost, atLeast, margin });
  }

  printVerdicts() {
    console.log("\n| comparison | ratio | target | |\n|---|---|---|---|");
    for (const { label, ratio, atMost, atLeast, margin } of this.comparisons) {
      const target = atMost ? `at most ${rounded(atMost)}` : atLeast ? `at least ${rounded(atLeast)}` : "";
      console.log(
        `| ${label} | ${rounded(ratio)} | ${target} | ${margin ? (margin >= 1 ? "met" : "**missed**") : ""} |`,
      );
    }
  }
}
