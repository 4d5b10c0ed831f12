/** Which sessions need their user. One that has ended does so until they have looked at it. */
import { useEffect, useRef } from "react";
import type { SessionRow } from "../../../schemas/http/sessions.js";
import { useAccount } from "../data/account.js";
import { go } from "../data/place.js";
import { titleOf, useSessions } from "../data/sessions.js";
import { useStored } from "../data/stored.js";
import { isOver } from "../fold/history.js";

const MAX_SEEN = 2000;
const MAX_ACTIVE = 200;
const NONE: readonly string[] = [];

export const GROUPS = {
  waiting: "Needs an answer",
  failed: "Failed",
  ready: "Ready for review",
  running: "Running",
} as const;
export type Group = keyof typeof GROUPS;

export interface Attention {
  /** Undefined until they are read. */
  readonly sessions: readonly SessionRow[] | undefined;
  readonly error: unknown;
  readonly groupOf: (session: SessionRow) => Group | undefined;
  /** Of all but the running ones. */
  readonly count: number;
}

function useSeen(): ReturnType<typeof useStored<readonly string[]>> {
  return useStored("seen", NONE);
}

/** Gives a function that marks runs as seen. */
export function useMarkSeen(): (runIds: readonly string[]) => void {
  const [seen, change, isLoaded] = useSeen();
  return (runIds) => {
    const fresh = runIds.filter((id) => !seen.includes(id));
    if (isLoaded && fresh.length > 0) change((now) => [...now, ...fresh].slice(-MAX_SEEN));
  };
}

/** The open session's latest run counts as seen once it has ended in a tab that is in view. */
export function useSeeing(session: SessionRow | undefined): void {
  const markSeen = useMarkSeen();
  const activity = session?.activity;
  useEffect(() => {
    const look = (): void => {
      if (activity && isOver(activity) && !document.hidden) markSeen([activity.run_id]);
    };
    look();
    document.addEventListener("visibilitychange", look);
    return () => document.removeEventListener("visibilitychange", look);
  });
}

export function useAttention(): Attention {
  const [seen, , isLoaded] = useSeen();
  const { me } = useAccount();
  // An admin may list everybody's sessions, but is needed only by their own.
  const user_id = (me.is_admin && me.user_id) || undefined;
  const latest = useSessions({ user_id });
  const active = useSessions({ user_id, active: true, limit: MAX_ACTIVE });
  const isKnown = (session: SessionRow): boolean =>
    Boolean(latest.data?.some((one) => one.session_id === session.session_id));
  const sessions =
    isLoaded && latest.data && active.data
      ? [...latest.data, ...active.data.filter((one) => !isKnown(one))]
      : undefined;

  const groupOf = ({ activity }: SessionRow): Group | undefined => {
    if (!activity) return undefined;
    if (!isOver(activity)) return activity.status === "PAUSED" ? "waiting" : "running";
    if (!isLoaded || seen.includes(activity.run_id)) return undefined;
    if (activity.status === "ERROR") return "failed";
    return activity.status === "COMPLETED" && activity.cause === "turn" ? "ready" : undefined;
  };
  const count = sessions?.map(groupOf).filter((group) => group && group !== "running").length ?? 0;
  return { sessions, error: latest.error ?? active.error, groupOf, count };
}

export function useWantsNotifications(): ReturnType<typeof useStored<boolean>> {
  return useStored<boolean>("notifications", false);
}

function notify(session: SessionRow, group: Group, tag: string): Notification | undefined {
  try {
    const notification = new Notification(GROUPS[group], { body: titleOf(session), tag });
    notification.onclick = () => {
      focus();
      go({ session: session.session_id });
    };
    return notification;
  } catch {
    // A phone's browser shows notifications only for a service worker.
    return undefined;
  }
}

/**
 * Tells of what has come to need the user while they were in another window. Tabs share a tag, so it is told once.
 * What no longer needs them is withdrawn: a run's next question would otherwise replace its last one in silence.
 */
export function useNotifications({ sessions, groupOf }: Attention): void {
  const [isWanted] = useWantsNotifications();
  const known = useRef<Map<string, Notification | undefined>>(undefined);
  useEffect(() => {
    if (!sessions) return;
    const before = known.current;
    known.current = new Map();
    for (const session of sessions) {
      const group = groupOf(session);
      if (!group || group === "running") continue;
      const tag = `${session.activity?.run_id} ${group}`;
      const isNews = isWanted && before && !before.has(tag) && !document.hasFocus();
      known.current.set(tag, isNews ? notify(session, group, tag) : before?.get(tag));
    }
    for (const [tag, notification] of before ?? []) if (!known.current.has(tag)) notification?.close();
  });
}
