/** Where the user is. It is all in the address, so a reload, a bookmark and the back button keep it. */
import { useMemo, useSyncExternalStore } from "react";
import { queryOf } from "./api.js";

/** `sessions` has one id to a line. */
export type Place = Partial<
  Record<
    "view" | "session" | "sessions" | "run" | "from" | "path" | "tab" | "product" | "project" | "task" | "archived",
    string
  >
>;

function onMove(listener: () => void): () => void {
  addEventListener("hashchange", listener);
  return () => removeEventListener("hashchange", listener);
}

export function usePlace(): Place {
  const hash = useSyncExternalStore(onMove, () => location.hash);
  return useMemo(() => Object.fromEntries(new URLSearchParams(hash.slice(1))), [hash]);
}

export function hrefOf(place: Place): string {
  return `#${queryOf(place)}`;
}

export function go(place: Place): void {
  location.hash = hrefOf(place);
}

export function comparisonOf(sessionIds: readonly string[]): Place {
  return { view: "compare", sessions: sessionIds.join("\n") };
}
