import { useState } from "react";

/** Which of many things are switched on. A long list forgets the state of each row that scrolls out of it. */
export function useToggled(): [on: ReadonlySet<string>, toggle: (name: string) => void] {
  const [on, setOn] = useState<ReadonlySet<string>>(new Set());
  const toggle = (name: string): void => {
    const next = new Set(on);
    if (!next.delete(name)) next.add(name);
    setOn(next);
  };
  return [on, toggle];
}
