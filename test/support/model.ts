// The scripted model behind a real HTTP server, where the vendors would be. It records what it is sent.

import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { answerFromScript } from "../../shared/scripted-model/scripted-model.js";
import { answerAsBedrock, MADE_UP_AWS } from "./bedrock.js";

export const MADE_UP_KEYS = { anthropic: "made-up-anthropic-key-5f1c", openai: "made-up-openai-key-9d2e" };

export async function startModel() {
  const requests = [];
  const rules = new Set();
  const server = createServer(async (incoming, response) => {
    const body = await buffer(incoming).catch(() => undefined);
    if (!body) return;
    const request = { path: incoming.url, headers: incoming.headers, body, text: body.toString() };
    requests.push(request);
    let answer: unknown;
    for (const rule of rules) answer ??= await rule(request);
    answer ??= request.path.startsWith("/model/") ? await answerAsBedrock(request) : answerFromScript(request);
    const { status, headers, body: parts } = answer;
    response.writeHead(status, headers);
    try {
      for await (const part of parts) response.write(part);
      response.end();
    } catch {
      response.destroy();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const base_url = `http://127.0.0.1:${server.address().port}`;
  return {
    requests,
    settings: {
      anthropic: { base_url, api_key: MADE_UP_KEYS.anthropic },
      openai: { base_url, api_key: MADE_UP_KEYS.openai },
    },
    /** A route on which the same server is Bedrock. */
    bedrockRoute: (changes = {}) => ({ base_url, bedrock: { ...MADE_UP_AWS, ...changes } }),
    requestsWith: (text) => requests.filter((request) => request.text.includes(text)),
    /** `rule(request)` may wait, and may return `{status, headers, body}` in the script's place. Returns how to remove it. */
    intercept: (rule) => {
      rules.add(rule);
      return () => rules.delete(rule);
    },
    stop: () => {
      server.closeAllConnections();
      server.close();
    },
  };
}

export function rejection(message) {
  const body = JSON.stringify({ type: "error", error: { type: "invalid_request_error", message } });
  return { status: 400, headers: { "content-type": "application/json" }, body: [body] };
}
