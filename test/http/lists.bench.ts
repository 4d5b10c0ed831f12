// Times the lists over HTTP at 20,000 runs and at a million: npm run bench:lists
import { expect, test } from "vitest";
import { useDeployment } from "../support/deployment.js";
import { seedHistory } from "./history.js";
import { got } from "./support.js";

const [small, large] = [useDeployment(), useDeployment()];
const TRIES = 21;
const PATHS = [
  "/sessions",
  "/sessions?sort_by=updated_at",
  "/sessions?user_id=u7",
  "/sessions?component_id=a7",
  "/sessions?session_name=name%20777",
  "/sessions/s7/runs",
  "/sessions/s7/run-previews",
  "/queue/jobs",
  "/queue/jobs?status=failed",
  "/queue/jobs?user_id=u7",
  "/queue/stats",
];

test("lists at a million runs", async () => {
  await seedHistory(small, 20_000);
  await seedHistory(large, 1_000_000);
  const lines = ["| list | 20,000 runs | 1,000,000 runs | ratio |", "|---|---|---|---|"];
  for (const path of PATHS) {
    const times = [[], []];
    // In turns, so that other load on the machine falls on both alike.
    for (let n = 0; n < 2 * TRIES; n++) {
      const startedAt = performance.now();
      const body = await got(n % 2 ? large : small, path);
      times[n % 2].push(performance.now() - startedAt);
      expect(body.counts?.completed ?? (body.data ?? body).length).toBeGreaterThan(0);
    }
    const [few, many] = times.map((all) => all.sort((a, b) => a - b)[TRIES >> 1]);
    lines.push(`| \`${path}\` | ${few.toFixed(0)} ms | ${many.toFixed(0)} ms | ${(many / few).toFixed(1)} |`);
  }
  console.log(lines.join("\n"));
});
