import type { ServerResponse } from "node:http";
import type { FastifyReply } from "fastify";
import type { Gateway } from "../context.js";
import { problemOf } from "../http-errors.js";
import type { Following, StreamEvent } from "./follow.js";

/** Runs `close` once the client has gone, which it may have done already. */
export function onDisconnect(response: ServerResponse, close: () => void): void {
  if (response.destroyed) close();
  else response.once("close", close);
}

function frame(event: StreamEvent): string {
  const id = event.event_index === undefined ? "" : `id: ${event.event_index}\n`;
  // JSON may hold these raw, and Python's clients take each for the end of a line.
  const data = JSON.stringify(event).replace(
    /[\u0085\u2028\u2029]/g,
    (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  return `event: ${event.event}\ndata: ${data}\n${id}\n`;
}

function begin(reply: FastifyReply): ServerResponse {
  reply.headers({
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
  });
  const response = reply.hijack().raw;
  for (const [name, value] of Object.entries(reply.getHeaders())) response.setHeader(name, value ?? "");
  response.flushHeaders();
  return response;
}

export function sendOneEvent(reply: FastifyReply, event: StreamEvent): void {
  begin(reply).end(frame(event));
}

/** Sends events as fast as the client reads them. Its leaving ends the stream and nothing else. */
export async function sendEvents(gateway: Gateway, reply: FastifyReply, { feed, events }: Following): Promise<void> {
  const { heartbeat_seconds, stalled_reader_seconds } = gateway.settings.gateway;
  const response = begin(reply);
  onDisconnect(response, () => feed.close());
  const heartbeat = setInterval(() => {
    if (!response.writableNeedDrain) response.write(": keepalive\n\n");
  }, heartbeat_seconds * 1000);
  try {
    for await (const event of events) {
      if (response.destroyed) break;
      if (!response.write(frame(event))) await drained(response, stalled_reader_seconds * 1000);
    }
  } catch (error) {
    const { detail, code } = problemOf(error, gateway.log);
    response.write(frame({ event: "error", error: detail, code }));
  } finally {
    clearInterval(heartbeat);
    feed.close();
    response.end();
  }
}

function drained(response: ServerResponse, limitMs: number): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => response.destroy(), limitMs);
    const finish = (): void => {
      clearTimeout(timer);
      response.off("drain", finish).off("close", finish);
      resolve();
    };
    response.on("drain", finish).on("close", finish);
  });
}
