/** The log of decisions, newest first. Nothing changes or removes an entry. */
import type { ReactNode } from "react";
import type { Decision, Product } from "../../../schemas/company.js";
import type { Place } from "../data/place.js";
import { Markdown } from "../text/markdown.js";
import { Confirm, openDialog } from "../ui/dialog.js";
import { type Fields, SelectField, TextField } from "../ui/form.js";
import { Empty } from "../ui/states.js";
import { Ago } from "../ui/time.js";
import { Paged } from "./paged.js";
import { changeRecord } from "./records.js";

const PARTS = [
  ["context", "Context"],
  ["reasoning", "Reasoning"],
  ["outcome", "Outcome"],
] as const;

export function askForDecision(products: readonly Product[], { product }: Place): void {
  const log = (fields: Fields): Promise<unknown> =>
    changeRecord("POST", "decisions", Object.fromEntries(Object.entries(fields).filter(([, text]) => text)));
  const options = [["", "The whole company"] as const, ...products.map(({ id, name }) => [id, name] as const)];
  openDialog(
    "New decision",
    <Confirm verb="Log it" action={log}>
      <TextField label="Decision" name="decision" rows={2} required maxLength={4000} />
      {PARTS.map(([name, label]) => (
        <TextField key={name} label={label} name={name} rows={2} />
      ))}
      <SelectField label="Concerns" name="product_id" options={options} defaultValue={product} />
      <p className="facts">It cannot be changed or removed afterwards.</p>
    </Confirm>,
  );
}

function Entry({ entry, product }: { entry: Decision; product: Product | undefined }): ReactNode {
  return (
    <article className="card stack tight wraps">
      <h2>{entry.decision}</h2>
      <p className="row facts">
        <Ago time={entry.created_at * 1000} />
        {entry.user_id && <span>{entry.user_id}</span>}
        {product && <span>{product.name}</span>}
      </p>
      {PARTS.map(
        ([name, label]) =>
          entry[name] && (
            <div key={name}>
              <h3 className="facts">{label}</h3>
              <Markdown text={entry[name]} />
            </div>
          ),
      )}
    </article>
  );
}

export function Decisions({ place, products }: { place: Place; products: readonly Product[] }): ReactNode {
  return (
    <Paged<Decision> path="decisions" query={{ product_id: place.product }}>
      {(rows) =>
        rows.length > 0 ? (
          rows.map((entry) => (
            <Entry key={entry.id} entry={entry} product={products.find(({ id }) => id === entry.product_id)} />
          ))
        ) : (
          <Empty title="No decisions">Log what was decided and why, for whoever asks later.</Empty>
        )
      }
    </Paged>
  );
}
