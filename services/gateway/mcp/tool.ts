import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Http } from "../../../shared/client/http.js";
import { paramsOf } from "../../../shared/client/requests.js";

/** Who is offered a tool: a client of `/mcp`, or an agent by its `turnkeep_tools`. */
export type Audience = "client" | "company" | "platform";

/** One call's way to the routes, with its caller's rights. */
export class Routes {
  constructor(
    private readonly http: Http,
    readonly signal: AbortSignal,
    /** Makes a start safe to repeat. A manager's turn that goes on may make its last call again. */
    private readonly idempotencyKey: string | undefined,
  ) {}

  newId(): string {
    return this.idempotencyKey ?? randomUUID();
  }

  get<Body>(path: string): Promise<Body> {
    return this.http.json(path, { signal: this.signal });
  }

  send<Body>(method: string, path: string, body: object = {}): Promise<Body> {
    return this.write(method, path, new Blob([JSON.stringify(body)], { type: "application/json" }));
  }

  postForm<Body>(path: string, fields: object): Promise<Body> {
    return this.write("POST", path, paramsOf(fields));
  }

  private write<Body>(method: string, path: string, body: Blob | URLSearchParams): Promise<Body> {
    const headers = this.idempotencyKey ? { "idempotency-key": this.idempotencyKey } : undefined;
    return this.http.json(path, { method, headers, body, signal: this.signal });
  }

  /** Reads little more than `chars`, and hangs up. */
  async getText(path: string, chars: number): Promise<string> {
    const { body } = await this.http.request(path, { signal: this.signal });
    let text = "";
    for await (const part of body?.pipeThrough(new TextDecoderStream()) ?? []) {
      text += part;
      if (text.length > chars) break;
    }
    return text;
  }
}

export interface Tool<Input extends z.ZodRawShape = z.ZodRawShape> {
  readonly name: string;
  readonly description: string;
  readonly offeredTo: readonly Audience[];
  readonly onlyReads?: boolean;
  readonly input: Input;
  /** Text, or what is shown as JSON. */
  run(routes: Routes, input: z.infer<z.ZodObject<Input>>): Promise<unknown>;
}

export function tool<Input extends z.ZodRawShape>(definition: Tool<Input>): Tool {
  return definition as Tool;
}

export const page = z.number().int().positive().default(1);
