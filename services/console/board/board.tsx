/** The company's board: its Tasks, Projects, playbooks and decisions, of one product or of all. */
import { Archive, Plus } from "lucide-react";
import type { ReactNode } from "react";
import type { Product } from "../../../schemas/company.js";
import type { Page } from "../../../schemas/http/common.js";
import { go, hrefOf, type Place, usePlace } from "../data/place.js";
import { Bar } from "../frame/bar.js";
import { Button } from "../ui/button.js";
import { Select } from "../ui/form.js";
import { Empty, Loaded } from "../ui/states.js";
import { askForDecision, Decisions } from "./decisions.js";
import { askForPlaybook, Playbooks } from "./playbooks.js";
import { AboutProduct, askForProduct } from "./products.js";
import { askForProject, Projects } from "./projects.js";
import { MAX_LISTED, useRecords } from "./records.js";
import { TaskPage } from "./task.js";
import { askForTask } from "./task-form.js";
import { Tasks } from "./tasks.js";

interface Tab {
  readonly name: string;
  readonly noun: string;
  readonly View: (props: { place: Place; products: readonly Product[] }) => ReactNode;
  readonly askForNew: (products: readonly Product[], place: Place) => void;
  /** Its records belong to a product, and can be archived. */
  readonly isOfProducts?: boolean;
}

const TASKS: Tab = { name: "Tasks", noun: "task", View: Tasks, askForNew: askForTask, isOfProducts: true };
const TABS: readonly Tab[] = [
  TASKS,
  { name: "Projects", noun: "project", View: Projects, askForNew: askForProject, isOfProducts: true },
  { name: "Playbooks", noun: "playbook", View: Playbooks, askForNew: (_, { product }) => askForPlaybook(product) },
  { name: "Decisions", noun: "decision", View: Decisions, askForNew: askForDecision },
];

export default function Board(): ReactNode {
  const place = usePlace();
  return place.task ? <TaskPage key={place.task} id={place.task} /> : <Overview place={place} />;
}

function Overview({ place }: { place: Place }): ReactNode {
  const { view, tab, product, archived } = place;
  const products = useRecords<Page<Product>>("products", { limit: MAX_LISTED, include_deleted: true });
  const all = products.data?.data ?? [];
  const open = all.filter(({ deleted_at }) => deleted_at === null);
  const chosen = all.find(({ id }) => id === product);
  const options = all
    .filter((one) => archived || one === chosen || open.includes(one))
    .map(({ id, name, deleted_at }) => [id, deleted_at === null ? name : `${name} (archived)`] as const);
  const { noun, View, askForNew, isOfProducts } = TABS.find((one) => one.noun === tab) ?? TASKS;
  return (
    <>
      <Bar title="Board">
        <nav className="tabs" aria-label="Views">
          {TABS.map((one) => (
            <a
              key={one.noun}
              href={hrefOf({ view, tab: one.noun, product, archived })}
              aria-current={one.noun === noun ? "page" : undefined}
            >
              {one.name}
            </a>
          ))}
        </nav>
      </Bar>
      <div className="toolbar">
        <Select
          label="Product"
          className="picker"
          options={[["", "The whole company"], ...options]}
          value={product ?? ""}
          onChange={(id) => go({ view, tab, product: id, archived })}
        />
        <Button className="quiet icon" label="New product" action={() => askForProduct()}>
          <Plus />
        </Button>
        <span className="grow" />
        {isOfProducts && (
          <Button
            label="Show archived"
            aria-pressed={Boolean(archived)}
            action={() => go({ ...place, archived: archived ? undefined : "true" })}
          >
            <Archive /> <span className="wide-only">Show archived</span>
          </Button>
        )}
        <Button className="primary" disabled={isOfProducts && open.length === 0} action={() => askForNew(open, place)}>
          New {noun}
        </Button>
      </div>
      <div className={isOfProducts ? "page stack" : "page stack reading"}>
        {chosen && isOfProducts && <AboutProduct product={chosen} />}
        <Loaded query={products} failure="The board cannot be shown">
          {() =>
            isOfProducts && options.length === 0 ? (
              <Empty title="No products yet" action={<Button action={() => askForProduct()}>Add a product</Button>}>
                Tasks and projects belong to a product, which may have a repository.
              </Empty>
            ) : (
              <View place={place} products={all} />
            )
          }
        </Loaded>
      </div>
    </>
  );
}
