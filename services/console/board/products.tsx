/** A product's purpose and repository, and the form that makes or edits one. */
import type { ReactNode } from "react";
import type { Product, Source } from "../../../schemas/company.js";
import type { Page } from "../../../schemas/http/common.js";
import { pathOf } from "../data/api.js";
import { go } from "../data/place.js";
import { Button } from "../ui/button.js";
import { Confirm, openDialog } from "../ui/dialog.js";
import { Field, type Fields, SelectField, TextField } from "../ui/form.js";
import { Badge } from "../ui/status.js";
import { ArchiveButton } from "./archive.js";
import { changeRecord, useRecords } from "./records.js";

/** A source cannot be edited, so another takes its place. The new one comes first, since it may be refused. */
async function replaceSource(product_id: string, old: Source | undefined, { reference, ref }: Fields): Promise<void> {
  if (reference === (old?.reference ?? "") && ref === (old?.ref ?? "")) return;
  if (reference) await changeRecord("POST", "sources", { product_id, reference, ref: ref || undefined });
  if (old) await changeRecord("DELETE", pathOf("sources", old.id));
}

export function askForProduct(product?: Product, source?: Source): void {
  // If the repository is refused, sending the form again must not make a second product.
  let saved = product;
  const save = async (fields: Fields): Promise<void> => {
    const given = { name: fields.name, purpose: fields.purpose || null };
    saved = await (saved
      ? changeRecord<Product>("PATCH", pathOf("products", saved.id), { ...given, expected_version: saved.version })
      : changeRecord<Product>("POST", "products", given));
    await replaceSource(saved.id, source, fields);
    if (!product) go({ view: "board", product: saved.id });
  };
  openDialog(
    product ? "Edit the product" : "New product",
    <Confirm verb={product ? "Save" : "Create"} action={save}>
      <Field label="Name" name="name" required maxLength={256} defaultValue={product?.name} />
      <TextField label="Purpose" name="purpose" rows={2} defaultValue={product?.purpose ?? ""} />
      <Field
        label="Repository"
        name="reference"
        type="url"
        placeholder="https://github.com/owner/name"
        defaultValue={source?.reference}
      />
      <Field label="Branch" name="ref" placeholder="The default one" defaultValue={source?.ref} />
    </Confirm>,
  );
}

/** A form's field `product_id`. */
export function ProductSelect({
  products,
  chosen,
  onChange,
}: {
  products: readonly Product[];
  chosen?: string;
  onChange?: (id: string) => void;
}): ReactNode {
  const options = products.map(({ id, name }) => [id, name] as const);
  return (
    <SelectField
      label="For the product"
      name="product_id"
      options={options}
      defaultValue={chosen}
      onChange={onChange}
    />
  );
}

export function AboutProduct({ product }: { product: Product }): ReactNode {
  const sources = useRecords<Page<Source>>("sources", { product_id: product.id, sort_order: "asc", limit: 1 });
  const source = sources.data?.data[0];
  const isArchived = product.deleted_at !== null;
  return (
    <div className="row about">
      <div className="grow">
        <p className="clamp">{product.purpose || product.name}</p>
        <small className="clip">
          {source ? [source.reference, source.ref].filter(Boolean).join(" · ") : "No repository"}
        </small>
      </div>
      {isArchived ? (
        <Badge>archived</Badge>
      ) : (
        <Button
          className="quiet small"
          label={`Edit: ${product.name}`}
          disabled={!sources.data}
          action={() => askForProduct(product, source)}
        >
          Edit
        </Button>
      )}
      <ArchiveButton className="quiet small" kind="product" record={product} name={product.name} />
    </div>
  );
}
