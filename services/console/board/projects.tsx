/** Projects: groups of Tasks with an outcome and a date. Only the Tasks of an active one can be accepted. */
import type { ReactNode } from "react";
import type { Product, Project, ProjectState } from "../../../schemas/company.js";
import { pathOf } from "../data/api.js";
import { hrefOf, type Place } from "../data/place.js";
import { Button } from "../ui/button.js";
import { Confirm, openDialog } from "../ui/dialog.js";
import { Field, type Fields, TextField } from "../ui/form.js";
import { day } from "../ui/format.js";
import { Empty } from "../ui/states.js";
import { Badge, type Tone } from "../ui/status.js";
import { type Column, Table } from "../ui/table.js";
import { ArchiveButton } from "./archive.js";
import { Paged } from "./paged.js";
import { ProductSelect } from "./products.js";
import { changeRecord } from "./records.js";

const TONES: Record<ProjectState, Tone> = { proposed: "warn", active: "busy", done: "good", cancelled: "plain" };
const VERBS: Record<ProjectState, string> = {
  proposed: "Reopen",
  active: "Activate",
  done: "Finish",
  cancelled: "Cancel",
};

function fieldsOf(project?: Project): ReactNode {
  return (
    <>
      <Field label="Name" name="name" required maxLength={256} defaultValue={project?.name} />
      <TextField label="Outcome" name="outcome" defaultValue={project?.outcome ?? ""} />
      <Field label="Target date" name="target_date" type="date" defaultValue={project?.target_date ?? ""} />
    </>
  );
}

function bodyOf({ outcome, target_date, ...rest }: Fields): object {
  return { ...rest, outcome: outcome || null, target_date: target_date || null };
}

export function askForProject(products: readonly Product[], { product }: Place): void {
  openDialog(
    "New project",
    <Confirm verb="Propose" action={(fields) => changeRecord("POST", "projects", bodyOf(fields))}>
      {fieldsOf()}
      <ProductSelect products={products} chosen={product} />
    </Confirm>,
  );
}

function askToEdit(project: Project): void {
  const save = (fields: Fields): Promise<unknown> =>
    changeRecord("PATCH", pathOf("projects", project.id), { ...bodyOf(fields), expected_version: project.version });
  openDialog(
    "Edit the project",
    <Confirm verb="Save" action={save}>
      {fieldsOf(project)}
    </Confirm>,
  );
}

function Actions({ project }: { project: Project }): ReactNode {
  const { id, name, version, allowed_transitions, deleted_at } = project;
  const moveTo = (target: ProjectState) => (): Promise<unknown> =>
    changeRecord("POST", pathOf("projects", id, "transitions"), { target, expected_version: version });
  const actions = [
    ...allowed_transitions.map((target) => [VERBS[target], moveTo(target)] as const),
    ["Edit", () => askToEdit(project)] as const,
  ];
  return (
    <>
      {deleted_at === null &&
        actions.map(([verb, action]) => (
          <Button key={verb} className="quiet small" label={`${verb}: ${name}`} action={action}>
            {verb}
          </Button>
        ))}
      <ArchiveButton className="quiet small" kind="project" record={project} name={name} />
    </>
  );
}

function progressOf({ counts: { tasks } }: Project): ReactNode {
  const all = Object.values(tasks).reduce((sum, count) => sum + count, 0) - tasks.cancelled;
  return all === 0 ? "none" : `${tasks.done} of ${all} done`;
}

export function Projects({ place }: { place: Place }): ReactNode {
  const columns: Array<Column<Project>> = [
    {
      name: "Project",
      kind: "main",
      cell: ({ id, product_id, name, outcome }) => (
        <a href={hrefOf({ view: "board", product: product_id, project: id, archived: place.archived })}>
          <b className="clip">{name}</b>
          <small className="clip">{outcome}</small>
        </a>
      ),
    },
    {
      name: "State",
      cell: ({ state, deleted_at }) =>
        deleted_at ? <Badge>archived</Badge> : <Badge tone={TONES[state]}>{state}</Badge>,
    },
    { name: "Tasks", cell: progressOf },
    // With a time and no zone, it is that day here too.
    { name: "Target", cell: ({ target_date }) => target_date && day(`${target_date}T00:00`) },
    { name: "Actions", kind: "actions", cell: (project) => <Actions project={project} /> },
  ];
  return (
    <Paged<Project> path="projects" query={{ product_id: place.product, include_deleted: place.archived }}>
      {(rows) =>
        rows.length > 0 ? (
          <Table label="Projects" columns={columns} rows={rows} keyOf={({ id }) => id} />
        ) : (
          <Empty title="No projects">A project groups the tasks that lead to one outcome.</Empty>
        )
      }
    </Paged>
  );
}
