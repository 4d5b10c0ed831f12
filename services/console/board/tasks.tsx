/** The Tasks that need a person, and all Tasks by state. */
import { type ReactNode, useState } from "react";
import type { Attention, Project, Task, TaskState } from "../../../schemas/company.js";
import { pathOf } from "../data/api.js";
import { hrefOf, type Place } from "../data/place.js";
import { Button } from "../ui/button.js";
import { dollars, firstLine } from "../ui/format.js";
import { Badge, type Tone } from "../ui/status.js";
import { Ago } from "../ui/time.js";
import { Paged } from "./paged.js";
import { STATES, useRecords } from "./records.js";

const FIRST_NEEDS = 4;
/** The most urgent first. */
const NEEDS: ReadonlyArray<[keyof Attention, string, Tone]> = [
  ["failed", "failed", "bad"],
  ["in_review", "to review", "good"],
  ["proposals", "to accept", "warn"],
];

export function Tasks({ place }: { place: Place }): ReactNode {
  return (
    <>
      {place.project && <OfProject id={place.project} place={place} />}
      <Needs place={place} />
      <div className="lanes">
        {(Object.keys(STATES) as TaskState[]).map((state) => (
          <Lane key={state} state={state} place={place} />
        ))}
      </div>
    </>
  );
}

function OfProject({ id, place }: { id: string; place: Place }): ReactNode {
  const project = useRecords<Project>(pathOf("projects", id), { include_deleted: true }).data;
  return (
    <p className="wraps">
      Only the project <b>{project?.name ?? "…"}</b>.{" "}
      <a href={hrefOf({ ...place, project: undefined })}>Show all tasks</a>
    </p>
  );
}

function Needs({ place: { product, project } }: { place: Place }): ReactNode {
  const attention = useRecords<Attention>("attention", { product_id: product }).data;
  const [showsAll, setShowsAll] = useState(false);
  const all = NEEDS.flatMap(([kind, need, tone]) =>
    (attention?.[kind] ?? []).map((task) => ({ task, need, tone })),
  ).filter(({ task }) => !project || task.project_id === project);
  if (all.length === 0) return null;
  return (
    <section className="stack tight" aria-label="Needs a person">
      <div className="row">
        <h2 className="grow">
          Needs a person <span className="muted">{all.length}</span>
        </h2>
        {all.length > FIRST_NEEDS && (
          <Button className="quiet small" aria-expanded={showsAll} action={() => setShowsAll(!showsAll)}>
            {showsAll ? "Show fewer" : "Show all"}
          </Button>
        )}
      </div>
      <ul className="list">
        {all.slice(0, showsAll ? undefined : FIRST_NEEDS).map(({ task, need, tone }) => (
          <li key={task.id}>
            <a className="entry-link" href={hrefOf({ view: "board", task: task.id })}>
              <span className="grow">
                <strong className="clip">{task.title}</strong>
                <small className="clip">
                  <Ago time={task.updated_at * 1000} /> {gistOf(task) && `· ${firstLine(gistOf(task), 200)}`}
                </small>
              </span>
              <Badge tone={tone}>{need}</Badge>
            </a>
          </li>
        ))}
      </ul>
    </section>
  );
}

function gistOf({ state, last_run, result, brief }: Task): string {
  return (state === "backlog" ? brief : (last_run?.error ?? result)) ?? "";
}

function Lane({ state, place }: { state: TaskState; place: Place }): ReactNode {
  const query = { state, product_id: place.product, project_id: place.project, include_deleted: place.archived };
  return (
    <section className="lane" aria-label={STATES[state]}>
      <Paged<Task> path="tasks" query={query}>
        {(tasks, total) => (
          <>
            <h2>
              {STATES[state]} <span className="muted">{total}</span>
            </h2>
            {tasks.map(({ id, title, failed, proposed_by_agent, executor_id, cost, deleted_at }) => (
              <a key={id} className="task" href={hrefOf({ view: "board", task: id })}>
                {title}
                <span className="row facts">
                  {deleted_at !== null && <Badge>archived</Badge>}
                  {failed && <Badge tone="bad">failed</Badge>}
                  {state === "backlog" && proposed_by_agent && <Badge>from an agent</Badge>}
                  {[executor_id, cost > 0 && dollars(cost)].filter(Boolean).join(" · ")}
                </span>
              </a>
            ))}
          </>
        )}
      </Paged>
    </section>
  );
}
