/** The pages that every Task of the company, or of one product, is given. */
import { type ReactNode, useState } from "react";
import type { PageInfo, Playbook } from "../../../schemas/company.js";
import { pathOf } from "../data/api.js";
import { go, hrefOf, type Place } from "../data/place.js";
import { Markdown } from "../text/markdown.js";
import { Button } from "../ui/button.js";
import { Confirm, openDialog } from "../ui/dialog.js";
import { Field, type Fields, Select } from "../ui/form.js";
import { Empty, Loaded } from "../ui/states.js";
import { Ago } from "../ui/time.js";
import { changeRecord, MAX_LISTED, useRecords } from "./records.js";

function wikiPath(product: string | undefined, page?: string): string {
  return pathOf(...(product ? ["products", product] : []), "wiki", ...(page?.split("/") ?? []));
}

/** Saving is refused if somebody else has saved meanwhile, and what was typed then stays in the dialog. */
export function askForPlaybook(product: string | undefined, page?: Playbook): void {
  const save = async ({ path = page?.path, content }: Fields): Promise<void> => {
    await changeRecord("PUT", wikiPath(product, path), { content, expected_version: page?.version ?? 0 });
    go({ view: "board", tab: "playbook", product, path });
  };
  openDialog(
    page?.path ?? "New playbook",
    <Confirm verb="Save" action={save}>
      {!page && <Field label="Name" name="path" required placeholder="reviews.md" pattern="[^.\/].*\.md" />}
      <textarea className="mono" name="content" aria-label="Markdown" rows={14} defaultValue={page?.content} />
    </Confirm>,
  );
}

export function Playbooks({ place: { product, path } }: { place: Place }): ReactNode {
  const pages = useRecords<{ data: PageInfo[] }>(wikiPath(product));
  const current = path ?? pages.data?.data[0]?.path;
  return (
    <Loaded query={pages} failure="The playbooks cannot be listed">
      {({ data }) => (
        <>
          <nav className="row" aria-label="Playbooks">
            {data.map((page) => (
              <a
                key={page.path}
                className="chip"
                href={hrefOf({ view: "board", tab: "playbook", product, path: page.path })}
                aria-current={page.path === current ? "page" : undefined}
              >
                {page.path}
              </a>
            ))}
          </nav>
          {current ? (
            <Reader key={wikiPath(product, current)} product={product} path={current} />
          ) : (
            <Empty title="No playbooks">Write down how work is done here, and every Task is told.</Empty>
          )}
        </>
      )}
    </Loaded>
  );
}

/** Editing an earlier version saves its text as the next one. */
function Reader({ product, path }: { product: string | undefined; path: string }): ReactNode {
  const [version, setVersion] = useState("");
  const latest = useRecords<Playbook>(wikiPath(product, path)).data?.version ?? 0;
  const query = useRecords<Playbook>(wikiPath(product, path), version ? { version } : {}, { keepsLast: true });
  const versions = Array.from({ length: Math.min(latest, MAX_LISTED) }, (_, age) => {
    return [age === 0 ? "" : `${latest - age}`, `Version ${latest - age}`] as const;
  });
  const edit = (page: Playbook): void => {
    askForPlaybook(product, version ? { ...page, version: latest } : page);
    setVersion("");
  };
  return (
    <Loaded query={query} failure="This playbook cannot be shown">
      {(page) => (
        <article className="card stack" aria-label={path}>
          <div className="row">
            <Select label="Version" options={versions} value={version} onChange={setVersion} />
            <span className="facts grow">
              <Ago time={page.updated_at * 1000} /> {page.user_id && `· ${page.user_id}`}
            </span>
            <Button action={() => edit(page)}>Edit</Button>
          </div>
          <Markdown text={page.content || "This page is empty."} />
        </article>
      )}
    </Loaded>
  );
}
