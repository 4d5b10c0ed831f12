/** One Task: its brief, what can be done with it now, and its work for review. */
import { ArrowLeft } from "lucide-react";
import type { ReactNode } from "react";
import type { Project, Task, TaskMove, TaskState, Transition } from "../../../schemas/company.js";
import type { ShownPullRequest } from "../../../schemas/forge.js";
import { useAccount } from "../data/account.js";
import { pathOf } from "../data/api.js";
import { hrefOf } from "../data/place.js";
import { Bar } from "../frame/bar.js";
import { CodeBlock } from "../text/code.js";
import { Markdown, WebLink } from "../text/markdown.js";
import { Button } from "../ui/button.js";
import { ComponentSelect, componentIn } from "../ui/component-select.js";
import { Confirm, openDialog } from "../ui/dialog.js";
import { type Fields, TextField } from "../ui/form.js";
import { dollars } from "../ui/format.js";
import { Loaded } from "../ui/states.js";
import { Badge, Status } from "../ui/status.js";
import { Ago } from "../ui/time.js";
import { ArchiveButton } from "./archive.js";
import { changeRecord, STATES, useRecords } from "./records.js";
import { askToEditTask } from "./task-form.js";
import { Work } from "./task-work.js";

/** A Task in any other state cannot be archived. */
const AT_REST: readonly TaskState[] = ["backlog", "done", "cancelled"];

function move({ id, version }: Task, change: TaskMove): Promise<Task> {
  return changeRecord("POST", pathOf("tasks", id, "transitions"), { ...change, expected_version: version });
}

function start({ id, last_run, failed }: Task): Promise<unknown> {
  return changeRecord("POST", pathOf("tasks", id, "runs"), {
    attempt: failed && last_run ? last_run.attempt + 1 : undefined,
  });
}

/** Accepting and sending back both make it ready, with the rights of whoever does so. */
function askToRun(task: Task, isSendingBack: boolean): void {
  const { executor_type: type, executor_id: id } = task;
  const run = async ({ component, reason }: Fields): Promise<void> => {
    const executor = componentIn(component);
    await start(await move(task, { target: "ready", reason, executor_type: executor.type, executor_id: executor.id }));
  };
  openDialog(
    isSendingBack ? "Send it back" : "Accept this task",
    <Confirm verb={isSendingBack ? "Send back and start" : "Accept and start"} action={run}>
      <p>It runs with your rights, credentials and budget.</p>
      {isSendingBack && <TextField label="Reason" name="reason" placeholder="What should change" required />}
      <ComponentSelect chosen={type && id ? { type, id } : undefined} />
    </Confirm>,
  );
}

/** The usual next step comes last. */
function actionsOf(task: Task): Array<[string, () => unknown]> {
  const { state, failed, last_run, allowed_transitions } = task;
  const to = (target: TaskState, verb: string): Array<[string, () => unknown]> =>
    allowed_transitions.includes(target) ? [[verb, () => move(task, { target })]] : [];
  if (task.deleted_at !== null) return [];
  const cancel = to("cancelled", "Cancel the task");
  if (state === "backlog")
    return [...cancel, ["Edit", () => askToEditTask(task)], ["Accept", () => askToRun(task, false)]];
  if (state === "in_review")
    return [
      ...cancel,
      ...to("backlog", "To the backlog"),
      ["Send back", () => askToRun(task, true)],
      ...to("done", "Mark as done"),
    ];
  if (state === "ready" || failed)
    return [...cancel, ...to("backlog", "To the backlog"), [failed ? "Start again" : "Start", () => start(task)]];
  if (state === "in_progress" && last_run)
    return [["Stop", () => changeRecord("POST", pathOf("runs", last_run.run_id, "cancel"))]];
  return to("backlog", "Reopen");
}

export function TaskPage({ id }: { id: string }): ReactNode {
  const { components } = useAccount();
  const isScript = ({ executor_type, executor_id }: Task): boolean =>
    components.some((one) => one.type === executor_type && one.id === executor_id && one.harness === "shell");
  const query = useRecords<Task & { pull_request: ShownPullRequest | null }>(pathOf("tasks", id), {
    include_deleted: true,
  });
  return (
    <>
      <Bar title={query.data?.title ?? "Task"}>
        <a
          className="button quiet"
          aria-label="Back to the board"
          href={hrefOf({ view: "board", product: query.data?.product_id })}
        >
          <ArrowLeft /> Board
        </a>
      </Bar>
      <Loaded query={query} failure="This task cannot be shown">
        {(task) => {
          const { state, product_id, brief, evidence, result, last_run, session_id, cost, pull_request: pull } = task;
          const actions = actionsOf(task);
          return (
            <>
              <div className="toolbar">
                <Badge tone={task.failed ? "bad" : "busy"}>{STATES[state]}</Badge>
                {task.deleted_at !== null && <Badge>archived</Badge>}
                <span className="grow" />
                {AT_REST.includes(state) && <ArchiveButton kind="task" record={task} name={task.title} />}
                {actions.map(([verb, action], at) => (
                  <Button
                    key={verb}
                    className={at > 0 && at === actions.length - 1 ? "primary" : undefined}
                    action={action}
                  >
                    {verb}
                  </Button>
                ))}
              </div>
              <div className="page stack reading">
                {task.project_id && <ProjectLink id={task.project_id} product={product_id} />}
                {isScript(task) && brief ? (
                  <CodeBlock text={brief} language="bash" />
                ) : (
                  <Markdown text={brief || "It has no brief."} />
                )}
                {evidence && <h2>Evidence</h2>}
                {evidence &&
                  (typeof evidence === "string" ? (
                    <Markdown text={evidence} />
                  ) : (
                    <CodeBlock text={JSON.stringify(evidence, null, 2)} language="json" />
                  ))}
                {last_run && (
                  <div className="row facts">
                    <h2>Attempt {last_run.attempt}</h2>
                    <Status status={last_run.status} />
                    <span>{last_run.executor_id}</span>
                    {cost > 0 && <span>{dollars(cost)} in all</span>}
                    {session_id && <a href={hrefOf({ session: session_id })}>Its session</a>}
                    {pull && <WebLink href={pull.url}>Pull request #{pull.number}</WebLink>}
                  </div>
                )}
                {last_run?.error && <p className="failure">{last_run.error}</p>}
                {result && <Markdown text={result} />}
                {last_run?.status === "COMPLETED" && task.deleted_at === null && (
                  <Work id={id} runId={last_run.run_id} />
                )}
                {task.transitions.length > 0 && <Moves transitions={task.transitions} />}
              </div>
            </>
          );
        }}
      </Loaded>
    </>
  );
}

/** Who moved it, when and why: the reasons for sending it back are here. */
function Moves({ transitions }: { transitions: readonly Transition[] }): ReactNode {
  return (
    <section className="stack tight" aria-label="History">
      <h2>History</h2>
      <ul className="list rows">
        {transitions.map(({ to, reason, actor, at }, number) => (
          <li key={number}>
            <span className="grow wraps">
              {STATES[to as TaskState]} <span className="muted">{reason}</span>
            </span>
            <small>
              {actor && `${actor} · `}
              <Ago time={at * 1000} />
            </small>
          </li>
        ))}
      </ul>
    </section>
  );
}

function ProjectLink({ id, product }: { id: string; product: string }): ReactNode {
  const project = useRecords<Project>(pathOf("projects", id), { include_deleted: true }).data;
  return (
    project && (
      <p className="facts wraps">
        In the project <a href={hrefOf({ view: "board", product, project: id })}>{project.name}</a>
        {project.state !== "active" && `, which is ${project.state}. Only the tasks of an active one can be accepted.`}
      </p>
    )
  );
}
