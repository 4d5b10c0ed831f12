import type {
  Attention,
  NewTask,
  Product,
  RecordsQuery,
  Task,
  TaskEdit,
  TaskMove,
  TaskRun,
} from "../../schemas/company.js";
import type { ShownPullRequest } from "../../schemas/forge.js";
import type { Page } from "../../schemas/http/common.js";
import { sleep } from "../base/async.js";
import type { Http } from "./http.js";
import { at, paramsOf, withJson } from "./requests.js";

export type { Attention, NewTask, Product, Task, TaskEdit, TaskMove, TaskRun };

const POLL_MS = 500;

type ListOptions = Partial<RecordsQuery>;

/** Company's Products and Tasks. The rest of it is at `client.http`. */
export class Company {
  constructor(private readonly http: Http) {}

  /** With a `repository`, the Product's Tasks start from a clone of it. */
  async createProduct({
    repository,
    ...fields
  }: {
    name: string;
    purpose?: string;
    repository?: string;
  }): Promise<Product> {
    const product = await this.send<Product>("POST", "products", fields);
    if (repository) await this.send("POST", "sources", { product_id: product.id, reference: repository });
    return product;
  }

  products(options: ListOptions = {}): Promise<Page<Product>> {
    return this.http.json(`/company/products?${paramsOf(options)}`);
  }

  tasks(options: ListOptions = {}): Promise<Page<Task>> {
    return this.http.json(`/company/tasks?${paramsOf(options)}`);
  }

  attention(product_id?: string): Promise<Attention> {
    return this.http.json(`/company/attention?${paramsOf({ product_id })}`);
  }

  task(id: string): Promise<Task & { pull_request: ShownPullRequest | null }> {
    return this.http.json(at`/company/tasks/${id}`);
  }

  propose(task: NewTask): Promise<Task> {
    return this.send("POST", "tasks", task);
  }

  edit(id: string, changes: TaskEdit): Promise<Task> {
    return this.send("PATCH", at`tasks/${id}`, changes);
  }

  move(id: string, move: TaskMove): Promise<Task> {
    return this.send("POST", at`tasks/${id}/transitions`, move);
  }

  /** Without `attempt`, a Task that has been started gives its run again. */
  start(id: string, attempt?: number): Promise<TaskRun> {
    return this.send("POST", at`tasks/${id}/runs`, { attempt });
  }

  cancelRun(run_id: string): Promise<TaskRun> {
    return this.send("POST", at`runs/${run_id}/cancel`, {});
  }

  /** What the Task has changed, as a git patch. */
  diff(id: string): Promise<Response> {
    return this.http.request(at`/company/tasks/${id}/diff`);
  }

  /** Resolves once the Task's run has ended or waits for a person. */
  async settled(id: string, { signal = new AbortController().signal }: { signal?: AbortSignal } = {}): Promise<Task> {
    for (; ; await sleep(POLL_MS, signal)) {
      signal.throwIfAborted();
      const task = await this.http.insist(() => this.task(id), signal);
      if (task.last_run?.status !== "PENDING" && task.last_run?.status !== "RUNNING") return task;
    }
  }

  private send<Body>(method: string, path: string, body: object): Promise<Body> {
    return this.http.json(`/company/${path}`, withJson(method, body));
  }
}
