/** Runs that start at set times. */
import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import type { Page } from "../../../schemas/http/common.js";
import type { Firing, Schedule } from "../../../schemas/schedules.js";
import { get, pathOf, post, send } from "../data/api.js";
import { hrefOf } from "../data/place.js";
import { keys, queries } from "../data/queries.js";
import { Bar } from "../frame/bar.js";
import { Button } from "../ui/button.js";
import { ComponentSelect, componentIn } from "../ui/component-select.js";
import { Confirm, openDialog } from "../ui/dialog.js";
import { Field, type Fields, TextField } from "../ui/form.js";
import { firstLine } from "../ui/format.js";
import { Empty, Loaded } from "../ui/states.js";
import { Badge, type Tone } from "../ui/status.js";
import { type Column, Table } from "../ui/table.js";
import { Ago } from "../ui/time.js";

const KEY = [...keys.lists, "schedules"];
const MAX_SCHEDULES = 100;
const MAX_FIRINGS = 20;
/** A firing's state follows its run's a moment later. */
const POLL_MS = 2000;
const TONES: Partial<Record<Firing["status"], Tone>> = {
  success: "good",
  failed: "bad",
  timeout: "bad",
  paused: "warn",
  running: "busy",
};

async function changing(work: Promise<unknown>): Promise<void> {
  await work;
  await queries.invalidateQueries({ queryKey: KEY });
}

function askToEdit(schedule?: Schedule): void {
  const save = ({ name, cron_expr, timezone, message, component }: Fields): Promise<void> => {
    const terms = { name, cron_expr, timezone, payload: { ...schedule?.payload, message } };
    if (schedule) return changing(send("PATCH", pathOf("schedules", schedule.id), terms));
    const { type, id } = componentIn(component);
    return changing(post("schedules", { ...terms, endpoint: `/${pathOf(`${type}s`, id, "runs")}` }));
  };
  openDialog(
    schedule ? "Edit the schedule" : "New schedule",
    <Confirm verb="Save" action={save}>
      <Field label="Name" name="name" required defaultValue={schedule?.name} />
      <Field
        label="When, as in cron"
        name="cron_expr"
        required
        placeholder="30 6 * * mon-fri"
        defaultValue={schedule?.cron_expr}
      />
      <Field
        label="Time zone"
        name="timezone"
        required
        defaultValue={schedule?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone}
      />
      {!schedule && <ComponentSelect />}
      <TextField label="Prompt" name="message" required defaultValue={schedule?.payload.message} />
    </Confirm>,
  );
}

function askToDelete({ id, name }: Schedule): void {
  openDialog(
    "Delete this schedule?",
    <Confirm verb="Delete" isDangerous action={() => changing(send("DELETE", pathOf("schedules", id)))}>
      <p>
        <b>{name}</b> starts no more runs. Its sessions stay.
      </p>
    </Confirm>,
  );
}

function Firings({ id }: { id: string }): ReactNode {
  const firings = useQuery({
    queryKey: [...KEY, id],
    queryFn: () => get<Page<Firing>>(pathOf("schedules", id, "runs"), { limit: MAX_FIRINGS }),
    refetchInterval: POLL_MS,
  });
  const rowOf = ({ id: key, status, triggered_at, session_id, error }: Firing): ReactNode => (
    <li key={key}>
      <span className="grow">
        <Ago time={triggered_at * 1000} /> <small>{error}</small>
      </span>
      <Badge tone={TONES[status]}>{status}</Badge>
      {session_id && <a href={hrefOf({ session: session_id })}>Session</a>}
    </li>
  );
  return (
    <Loaded query={firings} failure="Its runs cannot be listed">
      {({ data }) => (data.length > 0 ? <ul className="list rows">{data.map(rowOf)}</ul> : <p>It has not run yet.</p>)}
    </Loaded>
  );
}

function Actions({ schedule }: { schedule: Schedule }): ReactNode {
  const { id, name, enabled } = schedule;
  const showRuns = (): void => openDialog(`Latest runs of ${name}`, <Firings id={id} />);
  const actions = {
    Runs: showRuns,
    "Run now": () => changing(post(pathOf("schedules", id, "trigger"))).then(showRuns),
    [enabled ? "Turn off" : "Turn on"]: () => changing(post(pathOf("schedules", id, enabled ? "disable" : "enable"))),
    Edit: () => askToEdit(schedule),
    Delete: () => askToDelete(schedule),
  };
  return Object.entries(actions).map(([verb, action]) => (
    <Button key={verb} className="quiet small" label={`${verb}: ${name}`} action={action}>
      {verb}
    </Button>
  ));
}

function nextOf({ enabled, next_run_at }: Schedule): ReactNode {
  if (!enabled || next_run_at === null) return <Badge>off</Badge>;
  return new Date(next_run_at * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

const COLUMNS: Array<Column<Schedule>> = [
  {
    name: "Schedule",
    kind: "main",
    cell: ({ name, endpoint, payload }) => (
      <>
        <b className="clip">{name}</b>
        <small className="clip">
          {endpoint.split("/")[2]} · {firstLine(payload.message)}
        </small>
      </>
    ),
  },
  { name: "When", cell: ({ cron_expr, timezone }) => <code title={timezone}>{cron_expr}</code> },
  { name: "Next", cell: nextOf },
  { name: "Actions", kind: "actions", cell: (schedule) => <Actions schedule={schedule} /> },
];

export default function Schedules(): ReactNode {
  const schedules = useQuery({
    queryKey: KEY,
    queryFn: () => get<Page<Schedule>>("schedules", { limit: MAX_SCHEDULES }),
  });
  return (
    <>
      <Bar title="Schedules">
        <Button action={() => askToEdit()}>New schedule</Button>
      </Bar>
      <div className="page stack">
        <Loaded query={schedules} failure="The schedules cannot be listed">
          {({ data, meta }) =>
            data.length === 0 ? (
              <Empty title="No schedules">
                A schedule starts a run at set times, such as to update dependencies each Monday.
              </Empty>
            ) : (
              <>
                <Table label="Schedules" columns={COLUMNS} rows={data} keyOf={({ id }) => id} />
                {meta.total_count > data.length && (
                  <p className="facts">
                    These are {data.length} of {meta.total_count}.
                  </p>
                )}
              </>
            )
          }
        </Loaded>
      </div>
    </>
  );
}
