// An HTTP server on loopback, where a webhook's receiver or a trace collector would be. It records what it is sent.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

/** `answer(request)` gives the status, and may wait. */
export async function startReceiver() {
  const server = createServer(async (incoming, response) => {
    const body = await text(incoming).catch(() => undefined);
    if (body === undefined) return;
    const request = { path: incoming.url, headers: incoming.headers, body, json: JSON.parse(body || "{}") };
    receiver.requests.push(request);
    response.writeHead(await receiver.answer(request), { location: "/moved" }).end("{}");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const receiver = {
    url: `http://127.0.0.1:${server.address().port}`,
    requests: [],
    answer: (_request) => 200,
    stop: () => server.close().closeAllConnections(),
  };
  return receiver;
}
