/** Calls to a forge's API: its paging, its rate limits and its errors. */
import type { IncomingHttpHeaders } from "node:http";
import { LRUCache } from "lru-cache";
import { MiB } from "../../schemas/limits.js";
import { describeError } from "../base/errors.js";
import { fingerprint } from "../base/hash.js";
import type { Outbound } from "../outbound/outbound.js";

export const REQUEST_MS = 20_000;
const MAX_ANSWER_BYTES = 16 * MiB;
const MAX_PAGES = 60;
/** Room for what a runner writes after the step that failed. */
const MAX_LOG_CHARS = 256_000;
/** GitHub asks for a minute if it names no time. */
const DEFAULT_WAIT_MS = 60_000;
const MAX_WAIT_MS = 3_600_000;

export class ForgeError extends Error {
  constructor(
    message: string,
    /** Zero if no answer came. */
    readonly status: number,
    /** Set if a rate limit has been reached. */
    readonly waitMs?: number,
  ) {
    super(message);
  }

  get mayPass(): boolean {
    return this.status === 0 || this.status >= 500 || this.waitMs !== undefined;
  }
}

/** For `catch`: these statuses are an answer, and stand for undefined. */
export function unless(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof ForgeError && statuses.includes(error.status) && !error.mayPass) return undefined;
    throw error;
  };
}

export interface ApiOptions {
  readonly url: string;
  readonly ca: string | undefined;
  readonly outbound: Outbound;
  readonly signal: AbortSignal;
  /** With the credential. */
  headers(): Promise<Record<string, string>>;
}

interface Answer {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly text: string;
}

type Query = Record<string, string | number | boolean>;

/** Both are by credential, and shared by all of a process's calls. GitHub does not count a read that finds no change. */
const unchanged = new LRUCache<string, Answer>({
  maxSize: 32 * MiB,
  sizeCalculation: ({ text }) => text.length + 2048,
});
const limitedUntil = new LRUCache<string, number>({ max: 10_000 });

export class Api {
  constructor(private readonly options: ApiOptions) {}

  async get<Body>(path: string, query: Query = {}): Promise<Body> {
    return this.parse(await this.call("GET", path, query));
  }

  async send<Body>(method: "POST" | "PATCH" | "PUT", path: string, body: object): Promise<Body> {
    return this.parse(await this.call(method, path, {}, body));
  }

  /** Undefined if the answer has no such header. */
  async header(path: string, name: string): Promise<string | undefined> {
    return (await this.call("GET", path, {})).headers[name]?.toString();
  }

  /**
   * Every page of a list, which `field` names if it is inside an object. Pages are asked for by number, so that no
   * link leads the credential elsewhere. Some lists do not say that there is more, and end only with an empty page.
   */
  async list<Item>(path: string, query: Query, how: { field?: string; untilEmpty?: boolean } = {}): Promise<Item[]> {
    const all: Item[] = [];
    for (let page = 1; page <= MAX_PAGES; page++) {
      const answer = await this.call("GET", path, { ...query, page });
      const body = this.parse<Record<string, unknown> | null>(answer);
      const items = ((how.field ? body?.[how.field] : body) ?? []) as Item[];
      all.push(...items);
      const hasMore = /rel="next"/.test(`${answer.headers.link}`) || Boolean(answer.headers["x-next-page"]);
      if (how.untilEmpty ? items.length === 0 : !hasMore) return all;
    }
    throw new ForgeError(`${path} has over ${MAX_PAGES} pages, which is more than Turnkeep reads.`, 413);
  }

  /** The end of a log. If the forge sends us elsewhere for it, the credential stays behind. */
  async tail(path: string): Promise<string> {
    let answer = await this.exchange("GET", new URL(this.options.url + path), await this.options.headers());
    const { location } = answer.headers;
    if (location) answer = await this.exchange("GET", new URL(location, this.options.url), {});
    return answer.status === 200 ? answer.text.slice(-MAX_LOG_CHARS).toWellFormed() : "";
  }

  private async call(method: string, path: string, query: Query, body?: object): Promise<Answer> {
    const url = new URL(this.options.url + path);
    for (const [name, value] of Object.entries(query)) url.searchParams.set(name, String(value));
    const own = await this.options.headers();
    const credential = fingerprint([url.origin, own]);
    const waitMs = (limitedUntil.get(credential) ?? 0) - Date.now();
    if (waitMs > 0) throw rateLimited(url, waitMs);

    const key = `${credential} ${url}`;
    const known = method === "GET" ? unchanged.get(key) : undefined;
    const headers = { ...own, ...(known && { "if-none-match": `${known.headers.etag}` }) };
    const answer = await this.exchange(method, url, headers, body);
    const { status } = answer;
    const pauseMs = pauseAskedBy(answer);
    if (pauseMs !== undefined) limitedUntil.set(credential, Date.now() + pauseMs);
    if (status === 304 && known) return known;
    if (status === 200 && method === "GET" && answer.headers.etag) unchanged.set(key, answer);
    if (status < 300) return answer;
    if (pauseMs !== undefined && (status === 403 || status === 429)) throw rateLimited(url, pauseMs);
    const secret = own.authorization?.split(" ").at(-1);
    const reason = reasonIn(secret ? answer.text.replaceAll(secret, "***") : answer.text);
    throw new ForgeError(`${url.host} answered ${status} to ${method} ${url.pathname}: ${reason}`, status);
  }

  private async exchange(method: string, url: URL, given: Record<string, string>, body?: object): Promise<Answer> {
    const { outbound, ca } = this.options;
    const headers = { "user-agent": "turnkeep", ...(body && { "content-type": "application/json" }), ...given };
    const request = new AbortController();
    const abort = (): void => request.abort(this.options.signal.reason);
    this.options.signal.throwIfAborted();
    this.options.signal.addEventListener("abort", abort);
    const timer = setTimeout(() => request.abort(new Error("It did not answer in time.")), REQUEST_MS);
    try {
      const sent = { url, method, headers, ca, body: Buffer.from(body ? JSON.stringify(body) : "") };
      const response = await outbound.send(sent, request.signal);
      let text = "";
      // Only a log is so long, and of that the end is wanted.
      for await (const part of response.setEncoding("utf8"))
        text = (text.length > MAX_ANSWER_BYTES ? text.slice(-MAX_LOG_CHARS) : text) + part;
      return { status: response.statusCode ?? 0, headers: response.headers, text };
    } catch (error) {
      this.options.signal.throwIfAborted();
      throw new ForgeError(`Cannot reach ${url.host}: ${describeError(error)}`, 0);
    } finally {
      clearTimeout(timer);
      this.options.signal.removeEventListener("abort", abort);
    }
  }

  private parse<Body>({ text }: Answer): Body {
    try {
      return JSON.parse(text || "null");
    } catch {
      throw new ForgeError(
        `${this.options.url} did not answer with JSON. Check the upstream's forge and api_url.`,
        406,
      );
    }
  }
}

function rateLimited({ host }: URL, waitMs: number): ForgeError {
  return new ForgeError(`The rate limit of ${host} has been reached, for ${Math.ceil(waitMs / 1000)} s.`, 429, waitMs);
}

/** The answer that uses up the last call also asks for a pause. */
function pauseAskedBy({ status, headers, text }: Answer): number | undefined {
  const bounded = (ms: number): number => Math.min(Math.max(ms || DEFAULT_WAIT_MS, 1000), MAX_WAIT_MS);
  if (headers["retry-after"] && status >= 400) return bounded(Number(headers["retry-after"]) * 1000);
  if ((headers["x-ratelimit-remaining"] ?? headers["ratelimit-remaining"]) === "0") {
    const resetAt = Number(headers["x-ratelimit-reset"] ?? headers["ratelimit-reset"]) * 1000;
    return bounded(resetAt - (Date.parse(headers.date ?? "") || Date.now()));
  }
  return status === 429 || (status === 403 && /rate limit/i.test(text)) ? DEFAULT_WAIT_MS : undefined;
}

function reasonIn(text: string): string {
  try {
    const { message, error, errors } = JSON.parse(text);
    const details = Array.isArray(errors) ? errors.map((each) => each.message ?? each) : [];
    const parts = [message ?? error, ...details].flat();
    return parts
      .map((part) => (typeof part === "string" ? part : JSON.stringify(part)))
      .join(" ")
      .slice(0, 500);
  } catch {
    return text.slice(0, 200);
  }
}
