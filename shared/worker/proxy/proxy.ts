/** The far end of a computer's tunnel. It adds the real key, counts what is used, and serves only a running turn. */
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import type { Lease, TurnPlan } from "../../../schemas/internal.js";
import { MiB } from "../../../schemas/limits.js";
import type { Settings } from "../../../schemas/settings/index.js";
import { InFlight } from "../../async.js";
import { describeError, TurnFailure } from "../../errors.js";
import type { Log } from "../../service.js";
import type { OutputSender } from "../output-sender.js";
import { type ModelRoute, modelRoute, type Vendor } from "./model-route.js";
import { UsageMeter } from "./usage-meter.js";

const MAX_REQUEST_BYTES = 32 * MiB;
const MODEL_PATH =
  /^\/(?:(anthropic)(\/v1\/messages(?:\/count_tokens)?)|(openai)(\/v1\/responses(?:\/compact)?))(\?[\w=&-]*)?$/;
const KEY_VARIABLES = { anthropic: "ANTHROPIC_API_KEY", openai: "OPENAI_API_KEY" } as const;

/** What the proxy may know of a turn, and do to it. */
export interface TurnContext {
  readonly lease: Lease;
  readonly output: Pick<OutputSender, "add" | "addUsage" | "readSpend">;
  interrupt(reason: TurnFailure): void;
}

export interface TurnEgress {
  accept(tunnel: Duplex): void;
  /** Cuts every connection, and resolves once their usage has been counted. */
  close(): Promise<void>;
}

interface OpenTurn extends TurnContext {
  readonly calls: InFlight;
}

export class EgressProxy {
  private readonly server: Server;
  private readonly turns = new WeakMap<object, OpenTurn>();
  private readonly routes: Record<Vendor, ModelRoute | undefined>;

  private constructor(
    private readonly settings: Settings,
    private readonly log: Log,
  ) {
    this.routes = {
      anthropic: modelRoute(settings.models, "anthropic"),
      openai: modelRoute(settings.models, "openai"),
    };
    // It never listens: its only connections are tunnels.
    this.server = createServer((request, response) => {
      const turn = this.turns.get(request.socket) as OpenTurn;
      // A stopped harness would otherwise wake up holding a connection that was closed behind it.
      response.setHeader("connection", "close");
      turn.calls.add(
        this.forward(turn, request, response).catch((error) => this.refuse(response, 502, describeError(error))),
      );
    });
  }

  static async start(settings: Settings, log: Log): Promise<EgressProxy> {
    return new EgressProxy(settings, log);
  }

  describeModel({ agent, as_script }: TurnPlan): { model: string; model_provider: string } {
    if (as_script || agent.harness === "shell") return { model: "", model_provider: "" };
    const vendor = agent.harness === "claude" ? "anthropic" : "openai";
    return { model: agent.model ?? "", model_provider: this.settings.models.scripted ? "scripted" : vendor };
  }

  openTurn(context: TurnContext): TurnEgress {
    const turn = { ...context, calls: new InFlight() };
    const tunnels = new Set<Duplex>();
    return {
      accept: (tunnel) => {
        tunnels.add(tunnel.on("close", () => tunnels.delete(tunnel)));
        this.turns.set(tunnel, turn);
        this.server.emit("connection", tunnel);
      },
      close: () => {
        for (const tunnel of tunnels) tunnel.destroy();
        return turn.calls.idle();
      },
    };
  }

  async close(): Promise<void> {}

  private async forward(turn: OpenTurn, request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [vendor, path, query = ""] =
      MODEL_PATH.exec(request.url ?? "")
        ?.slice(1)
        .filter(Boolean) ?? [];
    if (request.method !== "POST" || !path) return this.refuse(response, 403, "Turnkeep forwards model calls only.");
    const route = this.routes[vendor as Vendor];
    if (!route) {
      const message = `This worker has no key for ${vendor}. Set ${KEY_VARIABLES[vendor as Vendor]} for it.`;
      turn.interrupt(new TurnFailure("model_not_configured", message));
      return this.refuse(response, 401, message);
    }
    const hangUp = new AbortController();
    response.on("close", () => hangUp.abort());
    const parts: Buffer[] = [];
    let size = 0;
    for await (const part of request as AsyncIterable<Buffer>) {
      size += part.length;
      if (size > MAX_REQUEST_BYTES)
        return this.refuse(response, 413, `A model request may have ${MAX_REQUEST_BYTES / MiB} MiB.`);
      parts.push(part);
    }

    const answer = await route(
      { path: path + query, headers: request.headers, body: Buffer.concat(parts) },
      hangUp.signal,
    );
    const headers = Object.entries(answer.headers).filter(([name]) =>
      /^(content-type|retry-after|(x-)?request-id|x-should-retry)$/.test(name),
    );
    response.writeHead(answer.status, Object.fromEntries(headers));
    const meter = new UsageMeter(vendor as Vendor);
    try {
      for await (const bytes of answer.body) {
        meter.push(bytes);
        if (!response.write(bytes)) await once(response, "drain", { signal: hangUp.signal });
      }
      response.end();
    } finally {
      turn.output.addUsage(meter.finish());
    }
  }

  private refuse(response: ServerResponse, status: number, message: string): void {
    this.log.debug({ status, reason: message }, "refused a request from a computer");
    if (response.headersSent) response.destroy();
    else
      response
        .writeHead(status, { "content-type": "application/json" })
        .end(JSON.stringify({ type: "error", error: { type: "api_error", message } }));
  }
}
