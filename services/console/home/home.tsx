/** The first page: a new session, and the sessions that need their user. */
import { Bell, BellOff } from "lucide-react";
import type { ReactNode } from "react";
import type { SessionRow } from "../../../schemas/http/sessions.js";
import { plainName } from "../conversation/tool-names.js";
import { hrefOf } from "../data/place.js";
import { componentOf } from "../data/runs.js";
import { titleOf } from "../data/sessions.js";
import { Bar } from "../frame/bar.js";
import { Button } from "../ui/button.js";
import { Empty, Failed, Loading } from "../ui/states.js";
import { Status } from "../ui/status.js";
import { Ago } from "../ui/time.js";
import { GROUPS, type Group, useAttention, useMarkSeen, useWantsNotifications } from "./attention.js";
import { NewSession } from "./new-session.js";

export function Home(): ReactNode {
  return (
    <>
      <Bar title="Home">
        <NotificationSwitch />
      </Bar>
      <div className="page">
        <div className="column home">
          <section className="stack">
            <h2 className="greeting">Start a session</h2>
            <NewSession />
          </section>
          <Groups />
        </div>
      </div>
    </>
  );
}

function NotificationSwitch(): ReactNode {
  const [isOn, change] = useWantsNotifications();
  if (!("Notification" in window)) return null;
  const toggle = async (): Promise<void> => {
    if (!isOn && (await Notification.requestPermission()) !== "granted")
      throw new Error("The browser blocks notifications from this site. Allow them in its settings for the site.");
    change(() => !isOn);
  };
  return (
    <Button className="quiet" aria-pressed={isOn} action={toggle}>
      {isOn ? <Bell /> : <BellOff />} Notifications
    </Button>
  );
}

function Groups(): ReactNode {
  const { sessions, error, groupOf } = useAttention();
  const markSeen = useMarkSeen();
  if (!sessions) return error ? <Failed title="Sessions cannot be listed" error={error} /> : <Loading />;
  if (sessions.length === 0)
    return (
      <Empty title="No sessions yet">
        Each gets a private computer. Every turn is saved, so you can review its changes, fork it or rewind to it.
      </Empty>
    );
  if (!sessions.some(groupOf))
    return <Empty title="Nothing needs you">Sessions appear here when they ask, fail or finish.</Empty>;
  return (Object.keys(GROUPS) as Group[]).map((group) => {
    const members = sessions.filter((session) => groupOf(session) === group);
    const runIds = members.flatMap(({ activity }) => activity?.run_id ?? []);
    return (
      members.length > 0 && (
        <section key={group} className="stack tight" aria-label={GROUPS[group]}>
          <div className="row">
            <h2 className="grow">
              {GROUPS[group]} <span className="muted">{members.length}</span>
            </h2>
            {(group === "failed" || group === "ready") && (
              <Button className="quiet small" action={() => markSeen(runIds)}>
                Mark as seen
              </Button>
            )}
          </div>
          <ul className="list">
            {members.map((session) => (
              <Row key={session.session_id} session={session} />
            ))}
          </ul>
        </section>
      )
    );
  });
}

function Row({ session }: { session: SessionRow }): ReactNode {
  const { session_id, activity, updated_at } = session;
  const gist =
    activity?.status === "PAUSED" ? activity.preview?.split(", ").map(plainName).join(", ") : activity?.preview;
  return (
    <li>
      <a className="entry-link" href={hrefOf({ session: session_id })}>
        {activity && <Status status={activity.status} isBare />}
        <span className="grow">
          <strong className="clip">{titleOf(session)}</strong>
          <small className="clip">{[componentOf(session)?.id, gist].filter(Boolean).join(" · ")}</small>
        </span>
        <small>
          <Ago time={updated_at} />
        </small>
      </a>
    </li>
  );
}
