/** Proposing a Task, and editing one in the backlog. */
import { type ReactNode, useState } from "react";
import type { Product, Project, Task } from "../../../schemas/company.js";
import type { Page } from "../../../schemas/http/common.js";
import { pathOf } from "../data/api.js";
import type { Place } from "../data/place.js";
import { Confirm, openDialog } from "../ui/dialog.js";
import { Field, type Fields, SelectField, TextField } from "../ui/form.js";
import { ProductSelect } from "./products.js";
import { changeRecord, MAX_LISTED, useRecords } from "./records.js";

function fieldsOf(task?: Task): ReactNode {
  return (
    <>
      <Field label="Title" name="title" required maxLength={256} defaultValue={task?.title} />
      <TextField
        label="Brief"
        name="brief"
        placeholder="What is to be done, and how to tell that it is"
        rows={6}
        defaultValue={task?.brief ?? ""}
      />
    </>
  );
}

/** The chosen project is always an option, so that saving before the list has come does not drop it. */
function ProjectSelect({ product, chosen }: { product: string | undefined; chosen?: string | null }): ReactNode {
  const listed = useRecords<Page<Project>>("projects", { product_id: product, limit: MAX_LISTED }).data?.data ?? [];
  const options = new Map([["", "None"]]);
  if (chosen) options.set(chosen, "…");
  for (const { id, name } of listed) options.set(id, name);
  return <SelectField label="In the project" name="project_id" options={[...options]} defaultValue={chosen ?? ""} />;
}

function bodyOf(fields: Fields): object {
  return { ...fields, project_id: fields.project_id || null };
}

function NewTask({ products, place }: { products: readonly Product[]; place: Place }): ReactNode {
  const [product, setProduct] = useState((products.find(({ id }) => id === place.product) ?? products[0])?.id);
  return (
    <Confirm verb="Propose" action={(fields) => changeRecord("POST", "tasks", bodyOf(fields))}>
      {fieldsOf()}
      <ProductSelect products={products} chosen={product} onChange={setProduct} />
      <ProjectSelect key={product} product={product} chosen={product === place.product ? place.project : undefined} />
    </Confirm>
  );
}

export function askForTask(products: readonly Product[], place: Place): void {
  openDialog("New task", <NewTask products={products} place={place} />);
}

/** Saving is refused if somebody else has changed it meanwhile, and what was typed then stays in the dialog. */
export function askToEditTask(task: Task): void {
  const save = (fields: Fields): Promise<unknown> =>
    changeRecord("PATCH", pathOf("tasks", task.id), { ...bodyOf(fields), expected_version: task.version });
  openDialog(
    "Edit the task",
    <Confirm verb="Save" action={save}>
      {fieldsOf(task)}
      <ProjectSelect product={task.product_id} chosen={task.project_id} />
    </Confirm>,
  );
}
