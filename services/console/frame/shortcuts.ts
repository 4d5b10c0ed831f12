import { type RefObject, useEffect } from "react";
import { go, type Place } from "../data/place.js";
import { TABS } from "../session/tabs.js";

function focus(selector: string): void {
  document.querySelector<HTMLElement>(selector)?.focus();
}

/** Outside a field, single keys are shortcuts. */
export function useShortcuts({ session }: Place, main: RefObject<HTMLElement | null>, showSidebar: () => void): void {
  useEffect(() => {
    const search = (): void => {
      showSidebar();
      focus("input[type=search]");
    };
    const shortcuts = new Map<string, () => unknown>([
      ["/", search],
      ["m", () => focus(".composer textarea")],
      ["n", () => go({})],
      ["q", () => go({ view: "queue" })],
      ...TABS.map(({ view }, at) => [`${at + 1}`, () => session && go({ session, view })] as const),
    ]);
    const onKey = (event: KeyboardEvent): void => {
      const { activeElement, body } = document;
      if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.defaultPrevented) return;
      if (document.querySelector("dialog[open]")) return;
      // The focus falls to the body when what had it is gone, and whoever types then still means a field.
      if (activeElement === body || activeElement?.matches("input, textarea, select")) {
        if (event.key === "Escape") main.current?.focus();
        return;
      }
      const shortcut = shortcuts.get(event.key);
      if (shortcut) event.preventDefault();
      shortcut?.();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [session, main, showSidebar]);
}
