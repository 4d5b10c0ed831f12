/** An agent reads the board, proposes Tasks and keeps a Product's status. */
import { z } from "zod";
import { NewTask, type PageInfo, PagePath, type Product, type Task, TaskState } from "../../../schemas/company.js";
import type { Page } from "../../../schemas/http/common.js";
import { Id } from "../../../schemas/ids.js";
import { preview } from "../../../shared/base/text.js";
import { at } from "../../../shared/client/requests.js";
import { STATUS_PAGE } from "../company/playbooks.js";
import { page, tool } from "./tool.js";

const offeredTo = ["client", "company"] as const;

function lineOf({ id, title, state, failed, cost }: Task): object {
  return { id, title, state, failed, cost };
}

export const companyTools = [
  tool({
    name: "read_board",
    description:
      "Reads the company's board. With no id it lists the Products; with a product_id, that Product's Projects, " +
      "playbooks and Tasks; with a task_id, all about that Task.",
    offeredTo,
    onlyReads: true,
    input: {
      product_id: Id.optional(),
      task_id: Id.optional(),
      state: TaskState.optional().describe("Only such Tasks."),
      page,
    },
    run: async (routes, { product_id, task_id, state, page }) => {
      if (task_id) return { ...(await routes.get<Task>(at`/company/tasks/${task_id}`)), transitions: undefined };
      if (!product_id) {
        const { data, meta } = await routes.get<Page<Product>>(at`/company/products?page=${page}`);
        const products = data.map(({ id, name, purpose, counts }) => ({
          id,
          name,
          purpose: preview(purpose ?? ""),
          counts,
        }));
        return { products, pages: meta.total_pages };
      }
      const playbooks = await routes.get<Page<PageInfo>>(at`/company/products/${product_id}/wiki`);
      const projects = await routes.get<Page<{ id: string; name: string; state: string }>>(
        at`/company/projects?product_id=${product_id}`,
      );
      const tasks = await routes.get<Page<Task>>(
        at`/company/tasks?product_id=${product_id}&state=${state}&limit=50&page=${page}`,
      );
      return {
        playbooks: playbooks.data.map(({ path }) => path),
        projects: projects.data.map(({ id, name, state }) => ({ id, name, state })),
        tasks: tasks.data.map(lineOf),
        pages: tasks.meta.total_pages,
      };
    },
  }),
  tool({
    name: "read_playbook",
    description: "Reads a Markdown page of a Product, such as brief.md or status.md, with its version.",
    offeredTo,
    onlyReads: true,
    input: {
      product_id: Id.optional().describe("Leave out for the company's own pages."),
      path: z.string().optional().describe("Leave out to list them."),
    },
    run: (routes, { product_id, path }) => {
      const wiki = product_id ? at`/company/products/${product_id}/wiki` : "/company/wiki";
      return routes.get(path ? wiki + at`/${PagePath.parse(path)}` : wiki);
    },
  }),
  tool({
    name: "propose_task",
    description:
      "Puts a Task into a Product's backlog, for a person to accept. Write a brief that an agent could work from alone. " +
      "If the Product has had a Task with this title or dedupe_key, you get that one.",
    offeredTo,
    input: { ...NewTask.shape, evidence: z.string().optional().describe("Why it is worth doing.") },
    run: async (routes, task) => lineOf(await routes.send("POST", "/company/tasks", task)),
  }),
  tool({
    name: "write_status",
    description: `Replaces a Product's ${STATUS_PAGE}. Read it first, and give the version that you read.`,
    offeredTo,
    input: { product_id: Id, content: z.string(), expected_version: z.number().int() },
    run: async (routes, { product_id, ...page }) => {
      const { version } = await routes.send<PageInfo>(
        "PUT",
        at`/company/products/${product_id}/wiki/${STATUS_PAGE}`,
        page,
      );
      return { version };
    },
  }),
  tool({
    name: "start_task",
    description: "Starts a Task that a person has accepted. Starting it twice gives the same run.",
    offeredTo: ["client"],
    input: { task_id: Id },
    run: (routes, { task_id }) => routes.send("POST", at`/company/tasks/${task_id}/runs`),
  }),
];
