import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

/**
 * On a machine with much memory, V8 lets its heap grow to four times what is live before it collects. For a process
 * that walks large trees, that garbage would be most of its memory.
 */
export function keepHeapSmall(): void {
  setFlagsFromString("--heap-growing-percent=30");
}

let collect: (() => void) | undefined;

/** V8 paces itself by what is live, so the copies that a few large values leave behind can be several times that. */
export function collectGarbage(): void {
  setFlagsFromString("--expose-gc");
  collect ??= runInNewContext("gc") as () => void;
  collect();
}
