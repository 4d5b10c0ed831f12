import { PerformanceObserver } from "node:perf_hooks";
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { MiB } from "../../schemas/limits.js";

const GROWTH_PERCENT = { least: 30, most: 300, step: 30 };
/** Buffers count against the heap's room. With less than this, a stream of them causes one full collection after another. */
const ROOM_BYTES = 48 * MiB;

let growthPercent: number | undefined;

/**
 * On a machine with much memory, V8 lets its heap grow to four times what is live before it collects. For a process
 * that walks large trees, that garbage would be most of its memory. So only a small heap may grow by much.
 */
export function keepHeapSmall(): void {
  if (growthPercent !== undefined) return;
  fitGrowthToHeap();
  new PerformanceObserver(fitGrowthToHeap).observe({ type: "gc" });
}

function fitGrowthToHeap(): void {
  const { least, most, step } = GROWTH_PERCENT;
  const lasting = getHeapSpaceStatistics().filter(({ space_name }) => !space_name.startsWith("new_"));
  const usedBytes = lasting.reduce((sum, space) => sum + space.space_used_size, 0);
  const fitting = step * Math.round((100 * ROOM_BYTES) / usedBytes / step);
  const percent = Math.min(most, Math.max(least, fitting));
  if (percent !== growthPercent) setFlagsFromString(`--heap-growing-percent=${percent}`);
  growthPercent = percent;
}

let collect: (() => void) | undefined;

/** V8 paces itself by what is live, so the copies that a few large values leave behind can be several times that. */
export function collectGarbage(): void {
  if (!collect) {
    setFlagsFromString("--expose-gc");
    collect = runInNewContext("gc") as () => void;
  }
  collect();
}
